"""Workers find a record sound only if one process does, and the same first fault is named."""

import pytest

from evalledger.ledger import parallel_verify
from evalledger.ledger.open import open_snapshot
from evalledger.projections.audit.verify import check_integrity
from support.databases import tamper, unguarded
from support.forgery import rehash, rewrite

ROWS = "".join(f"q{n},Question {n},Reply {n},{n % 2}\n" for n in range(20))


@pytest.fixture
def recorded(lab):
    lab("import", lab.write("t.csv", f"item,prompt,response,score\n{ROWS}"))
    return lab


def verified(location):
    with open_snapshot(location) as snapshot:
        return check_integrity(snapshot, checks=()).record


def use_workers(monkeypatch):
    monkeypatch.setattr(parallel_verify, "PARALLEL_EVENTS", 1)
    monkeypatch.setattr(parallel_verify, "_BATCH_ROWS", 7)
    monkeypatch.setattr(parallel_verify.os, "cpu_count", lambda: 2)
    # One worker has only the first episode, and so no earlier time to compare its own with.
    monkeypatch.setattr(parallel_verify, "hash", lambda id: id.endswith("/0"), raising=False)


@pytest.mark.both_databases
def test_workers_alone_verify_a_sound_record(recorded, monkeypatch):
    recorded("erase", "--item", "q3", "--subject", "t", "--reason", "asked")
    recorded("bundle", bundle := recorded.folder / "b.zip", "--disclose", "public")
    alone = [verified(recorded.ledger), verified(bundle)]
    assert alone[0].erased and alone[1].withheld and not alone[0].faults
    use_workers(monkeypatch)
    monkeypatch.delattr(parallel_verify, "verify_record")
    assert [verified(recorded.ledger), verified(bundle)] == alone


def edited(edit):
    def change(location):
        with unguarded(location) as sql:
            # The first event of an episode, so that its own stream has nothing earlier.
            query = "SELECT position, leaf FROM events WHERE type = 'prompt.sent' ORDER BY 1"
            (position, leaf), *_ = sql(query)
            sql("UPDATE events SET leaf = ? WHERE position = ?", edit(leaf), position)
            if edit(leaf)[-1:] != b" ":
                rehash(sql)

    return change


DAMAGE = {
    "hash in the tree": edited(lambda leaf: leaf + b" "),
    "dated before": edited(lambda leaf: leaf.replace(b'"2', b'"1', 1)),
    "is dated": edited(lambda leaf: leaf[:-1] + b',"time":"1999-01-01T00:00:00.000000Z"}'),
    "recorded length": lambda at: rewrite(at, "episode.finished", lambda d, _: d.update(length=1)),
    "is missing": lambda at: tamper(at, "DELETE FROM content WHERE position > 40"),
    "next row": lambda at: tamper(
        at, "UPDATE events SET position = 900 WHERE type = 'run.finished'"
    ),
    "need format 2": lambda at: tamper(at, "UPDATE head SET format = 1"),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_the_first_fault_is_the_one_that_one_process_names(recorded, monkeypatch, fault):
    DAMAGE[fault](recorded.ledger)
    alone = verified(recorded.ledger)
    assert fault in alone.faults[0].message
    use_workers(monkeypatch)
    assert verified(recorded.ledger) == alone


def test_a_worker_that_cannot_start_loses_only_time(recorded, monkeypatch):
    alone = verified(recorded.ledger)
    use_workers(monkeypatch)
    monkeypatch.setattr(parallel_verify.sys, "executable", str(recorded.folder / "absent"))
    assert verified(recorded.ledger) == alone


@pytest.mark.parametrize("workers", [False, True])
def test_of_several_faults_the_earliest_is_named(recorded, monkeypatch, workers):
    """Each fault here is found by a later check than the one that follows it in the ledger."""
    first = rewrite(recorded.ledger, "episode.finished", lambda data, _: data.update(length=1))
    tamper(recorded.ledger, f"UPDATE events SET seq = 90 WHERE position = {first + 1}")
    with unguarded(recorded.ledger) as sql:
        sql("UPDATE events SET leaf = ? WHERE position = ?", b"{}", first + 2)
    if workers:
        use_workers(monkeypatch)
    assert str(verified(recorded.ledger).faults[0]).startswith(f"position {first}: the recorded")
