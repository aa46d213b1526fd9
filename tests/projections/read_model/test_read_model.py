"""What the read model spares, what it holds, who never reads it, and what a bad one does."""

import json
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest
from eventsourcing.tests import persistence

import evalledger.projections
from evalledger.projections import query
from evalledger.projections.read_model import encoding, model, recorder
from support import viewer
from support.series import load, rows_of

SHOWN = ["scores"], ["scores", "--by", "domain"], ["drift"], ["drift", "--by", "domain"], ["runs"]


class TestRecorder(persistence.TrackingRecorderTestCase):
    """The contract that eventsourcing sets for a tracking recorder, in that library's own tests."""

    @pytest.fixture(autouse=True)
    def _recorder(self, tmp_path):
        self.recorder = recorder.CacheRecorder(tmp_path / "cache.db")
        self.recorder.create_table()
        yield
        self.recorder.datastore.close()

    def create_recorder(self):
        return self.recorder


@pytest.fixture
def exam(lab):
    """Four runs, which score 0.5, 0.6, 0.7 and 0.8."""
    load(lab, rows_of(50, 60, 70, 80))
    return lab


@pytest.fixture
def file(cache_folder):
    return cache_folder / "read-model/derived.db"


@pytest.fixture
def read(monkeypatch):
    """The runs whose episodes have been read."""
    runs, original = set(), query.read_episodes

    def watched(snapshot, run, rules):
        runs.add(run)
        return original(snapshot, run, rules)

    monkeypatch.setattr(query, "read_episodes", watched)
    return runs


def shown(lab):
    return [lab(*words, "--format", kind).output for words in SHOWN for kind in ("table", "json")]


def scores(lab, *flags):
    return [row["score"] for row in lab.table("scores", *flags)]


def sql(file, statement, *values):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement, values).fetchall()


@pytest.mark.both_databases
def test_only_a_run_that_is_new_or_changed_is_measured(exam, read):
    first = shown(exam)
    read.clear()
    assert shown(exam) == first and not read

    load(exam, rows_of(90, first=5))
    read.clear()
    shown(exam)
    ids = [row["run"] for row in exam.table("runs")]
    assert read == {ids[4]}

    exam("void", "--run", ids[0], "--item", "i99", "--reason", "leaked")
    read.clear()
    shown(exam)
    assert read == {ids[0]}
    assert scores(exam) == pytest.approx([50 / 99, 0.6, 0.7, 0.8, 0.9])


def test_a_draft_of_rules_is_known_by_its_content_and_not_its_label(exam):
    exam("void", "--run", "d1", "--item", "i0", "--reason", "leaked")
    for least, low in (0.9, False), (1, True):
        draft = exam.write("draft.yaml", {"name": "d", "version": "1", "min_coverage": least})
        assert exam.score("--run", "d1", "--rules", draft)["low_coverage"] is low


def test_an_erasure_reaches_earlier_points_in_history(lab):
    rows = [row | {"prompt": f"zebra {row['item']}", "response": "x"} for row in rows_of(5, 6, 7)]
    load(lab, rows, without=["item"])
    then = "drift", "--as-of", len(lab.events())
    assert lab.table(*then)[-1]["method"] == "run and item tests"
    lab("erase", "--text", "zebra", "--reason", "personal")
    # Without their prompts, the rows can no longer be paired.
    assert lab.table(*then)[-1]["method"] == "run test"


def test_another_process_finds_the_rows(exam, read):
    for command in "scores", "drift":
        assert exam.spawn(command).communicate()[0] == exam(command).stdout
    assert not read


def test_the_viewer_shares_the_cache_while_it_is_checking(exam, read, monkeypatch):
    monkeypatch.setattr("evalledger.cli.viewer.checker.MODULE", "support.endless_check")
    with viewer.in_process(exam.ledger) as client:
        found = viewer.rows(client, "/tables/scores", "scores")
    read.clear()
    assert viewer.numbers(found, "score") == scores(exam) == [0.5, 0.6, 0.7, 0.8]
    assert not read


def test_processes_can_fill_it_at_once(exam, read):
    processes = [exam.spawn("scores", "--format", "json") for _ in range(3)]
    for process in processes:
        rows = json.loads(process.communicate()[0])
        assert [row["score"] for row in rows] == [0.5, 0.6, 0.7, 0.8]
    assert scores(exam) == [0.5, 0.6, 0.7, 0.8]


def test_whatever_checks_records_or_gates_leaves_it_alone(exam, cache_folder):
    exam("publish", "p")
    exam("publish", "d", "--table", "drift")
    exam("verify")
    exam("audit", status=(0, 1, 5))
    exam("publications")
    exam("replay", "d1")
    exam("export", "tables")
    exam("scores", "--fail-below", "0.1")
    exam("scores", "--fail-on-low-coverage")
    exam("drift", "--fail-on-drift", status=(0, 1, 5))
    exam("bundle", "b.zip")
    assert scores(exam, "--ledger", "b.zip") == [0.5, 0.6, 0.7, 0.8]
    assert not cache_folder.exists()


def test_it_is_private_and_holds_no_text(lab, file):
    rows = [
        row | {"prompt": f"zebra {row['item']}", "response": "okapi"} for row in rows_of(5, 6, 7)
    ]
    load(lab, rows, without=["item"])
    lab("reset", "--run", "d3", "--reason", "narwhal")
    assert "narwhal" in "".join(shown(lab))
    held = b"".join(each.read_bytes() for each in file.parent.iterdir())
    assert b"baseline_runs" in held
    assert not [word for word in (b"zebra", b"okapi", b"narwhal") if word in held]
    assert [each.stat().st_mode & 0o777 for each in (file.parent, file)] == [0o700, 0o600]


def altered_number(file):
    """0.5 becomes 0.25, wherever it is."""
    half, quarter = (pickle.dumps(number, 2)[2:-1] for number in (0.5, 0.25))
    assert half in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(half, quarter))


def swapped_values(file):
    rows = sql(file, "SELECT key, value FROM derived WHERE key != 'progress'")
    for (key, _), (_, value) in pairwise(rows):
        sql(file, "UPDATE derived SET value = ? WHERE key = ?", value, key)


DAMAGE = {
    "altered number": altered_number,
    "swapped values": swapped_values,
    "no database": lambda file: file.write_bytes(b"not a database" * 99),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:9000]),
    "text for bytes": lambda file: sql(file, "UPDATE derived SET value = 'text'"),
    "far ahead": lambda file: sql(file, "UPDATE tracking SET notification_id = 1e9"),
    "deleted": lambda file: shutil.rmtree(file.parent),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_changes_nothing_and_is_made_again(exam, file, read, damage):
    expected = shown(exam)
    DAMAGE[damage](file)
    assert shown(exam) == shown(exam) == expected
    read.clear()
    assert shown(exam) == expected and not read


@pytest.mark.parametrize("why", ["off", "under a file", "open to others", "locked"])
def test_a_cache_that_cannot_be_used_changes_nothing(exam, file, read, monkeypatch, why):
    exam("runs")
    with closing(sqlite3.connect(file)) as other:
        if why == "locked":
            other.execute("BEGIN IMMEDIATE")
        elif why == "open to others":
            file.parent.chmod(0o777)
        else:
            monkeypatch.setenv("EVALLEDGER_CACHE", "off" if why == "off" else str(file / "folder"))
        assert scores(exam) == [0.5, 0.6, 0.7, 0.8]
    read.clear()
    assert scores(exam) == [0.5, 0.6, 0.7, 0.8] and len(read) == 4


@pytest.mark.parametrize("items", [["i99"], ["i99", "i98"]])
def test_a_fork_of_the_ledger_gets_its_own_rows(exam, items):
    backup = exam.ledger.read_bytes()
    exam("void", "--run", "d1", "--item", "i0", "--reason", "one way")
    assert scores(exam)[0] == pytest.approx(49 / 99)
    exam.ledger.write_bytes(backup)
    exam("void", "--run", "d2", "--item", items[0], "--reason", "another way")
    for item in items[1:]:
        exam("void", "--run", "d2", "--item", item, "--reason", "another way")
    assert scores(exam)[:2] == pytest.approx([0.5, 60 / (100 - len(items))])


def forge(ledger):
    """Every score becomes 0, under the hashes of the true ones."""
    sql(ledger, "DROP TRIGGER events_no_update")
    zeroed = """CAST(replace(leaf, '"score":1', '"score":0') AS BLOB)"""
    sql(ledger, f"UPDATE events SET leaf = {zeroed}")


def test_a_forged_copy_lends_no_row_to_the_original(exam):
    forge(shutil.copy(exam.ledger, "copy.db"))
    assert scores(exam, "--ledger", "copy.db") == [0] * 4
    load(exam, rows_of(90, first=5))
    assert scores(exam) == [0.5, 0.6, 0.7, 0.8, 0.9]


def test_a_ledger_that_is_restored_in_place_is_measured_again(exam):
    backup = exam.ledger.read_bytes()
    forge(exam.ledger)
    assert scores(exam) == [0] * 4
    exam.ledger.write_bytes(backup)
    assert scores(exam) == [0.5, 0.6, 0.7, 0.8]


def test_a_change_to_the_source_is_seen_without_a_new_version(exam, tmp_path):
    source = Path(evalledger.projections.__file__).resolve().parents[1]
    copy = tmp_path / "checkout/evalledger"
    for part in "ledger", "projections", "runners", "sandbox", "cli":
        shutil.copytree(source / part, copy / part)
    (copy / "__init__.py").touch()

    def first_score():
        command = [sys.executable, "-m", "evalledger.cli", "scores", "--format", "json"]
        env = os.environ | {"PYTHONPATH": str(copy.parent), "EVALLEDGER_LEDGER": str(exam.ledger)}
        return json.loads(subprocess.check_output(command, env=env))[0]["score"]

    assert first_score() == 0.5
    with (copy / "projections/scoring/measure.py").open("a") as module:
        module.write("\ndef measure(*_):\n    return Measurement('measured', 1.0)\n")
    assert first_score() == 1


def test_a_stored_value_cannot_call_a_function(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(LookupError):
        encoding.decode("key", encoding.encode("key", Call()))
    assert not (tmp_path / "made").exists()


def test_it_stays_within_its_size(exam, file, monkeypatch):
    expected = shown(exam)
    limit, file_was = 40_000, file.stat().st_size
    shutil.rmtree(file.parent)
    monkeypatch.setattr(recorder, "MAX_BYTES", limit)
    monkeypatch.setattr(model, "MAX_PENDING", 1000)
    assert shown(exam) == expected
    ((pages, free, size),) = sql(
        file, "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    )
    assert (pages - free) * size <= limit < file_was
