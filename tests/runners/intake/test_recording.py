import hashlib
import re
import tracemalloc
from itertools import count

import pytest

from evalledger.ledger.application import Ledger
from evalledger.ledger.format.streams import run_stream
from evalledger.ledger.open import open_snapshot
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.runners.intake import write
from evalledger.runners.writer import run as run_writer

TABLE = "item,judge,score\n1,ann,4\n2,ann,0\n10,ann,3\n1,bob,6\n2,bob,2\n10,bob,3\n"
RESAVED = "Score;Judge;Item\n3;bob;10\n2,0;bob;2\n6;bob;1\n3;ann;10\n-0;ann;2\n4;ann;1\n4;ann;1\n"
OURS = RuleSet(name="ours", version="1", recusal="none")


@pytest.mark.both_databases
def test_the_same_data_twice_adds_nothing(desk):
    [first] = desk.load(TABLE)
    size = desk.size()
    [again] = desk.load(RESAVED, rules=OURS)
    assert (first.state, again.state, again.rules) == ("new", "present", "strict@1")
    assert (again.run, desk.size()) == (first.run, size)
    assert re.fullmatch("[a-z][a-z2-7]{9}", first.run)


@pytest.mark.parametrize("changed", [TABLE.replace(",6", ",7"), TABLE + "3,ann,1\n"])
def test_different_rows_need_another_run_name(desk, changed):
    desk.load(TABLE)
    assert "--set run=" in desk.refusal(changed)
    desk.load(changed, values={"run": "second"})
    assert desk.cells("runs", "label") == [(None,), ("second",)]


@pytest.mark.parametrize("role", ["battery", "version", "subject", "run", "time"])
def test_each_part_of_a_runs_identity_makes_another_run(desk, role):
    desk.load(TABLE)
    assert [run.state for run in desk.load(TABLE, values={role: "2026-03-04"})] == ["new"]


def test_one_run_in_two_files(desk):
    values = {"battery": "b", "subject": "s"}
    other = desk.file(TABLE.replace(",6", ",7"), "other.csv")
    assert "different rows" in desk.refusal(TABLE, other, values=values)
    assert len(desk.load(TABLE, desk.file(RESAVED, "same.csv"), values=values)) == 1


def test_a_rule_set_of_the_ledger_is_found_by_name_and_never_changes(desk):
    desk.load(TABLE, rules=OURS)
    assert desk.load(TABLE, rules="ours@1", values={"run": "b"})[0].rules == "ours@1"
    changed = OURS.model_copy(update={"missing_judge": "average_rest"})
    assert "new version" in desk.refusal(TABLE, rules=changed, values={"run": "c"})


def test_the_source_is_recorded_without_its_folder(desk):
    [run] = desk.load(TABLE)
    with open_snapshot(desk.ledger) as snapshot:
        stream = snapshot.stream(run_stream(run.run))
    source = stream.read(stream.at(1), "source")
    assert source["sha256"] == hashlib.sha256((desk.folder / "quiz.csv").read_bytes()).hexdigest()
    assert source["file"] == "quiz.csv"
    assert str(desk.folder) not in str(source)


# The ledger's first event and the rules; then the opening, two parts of the plan, three episodes
# and the closing event.
@pytest.mark.parametrize("commits", range(3, 9))
@pytest.mark.both_databases
def test_an_interrupted_import_counts_for_nothing_and_finishes(desk, monkeypatch, commits):
    monkeypatch.setattr(write, "BATCH_BYTES", 1)
    monkeypatch.setattr(run_writer, "EPISODES_PER_EVENT", 2)
    commit, made = Ledger.commit, count()

    def interrupted(self, *streams):
        if next(made) == commits:
            raise KeyboardInterrupt
        commit(self, *streams)

    monkeypatch.setattr(Ledger, "commit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        desk.load(TABLE)
    assert (desk.rows("scores"), desk.cells("runs", "state")) == ([], [("unfinished",)])
    assert [run.state for run in desk.load(RESAVED)] == ["finished"]
    assert desk.cells("measurements", "item", "score") == [("1", 5), ("2", 1), ("10", 3)]
    assert desk.size() == 2 + 2 + 2 + 3 * 3 + 1
    assert desk.faults() == ()


@pytest.mark.both_databases
def test_memory_does_not_grow_with_the_file(desk, monkeypatch):
    monkeypatch.setattr(write, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(run_writer, "EPISODES_PER_EVENT", 100)

    def peak(rows):
        # Longer than the sample in which the header is looked for.
        lines = (f"{n},{n % 7},{'x' * 1000}\n" for n in range(rows))
        path = desk.file("item,score,response\n" + "".join(lines), f"{rows}.csv")
        tracemalloc.start()
        try:
            desk.load(path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)
    assert peak(1200) * 1.2 > peak(4000)
