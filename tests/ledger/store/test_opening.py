import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import RunFinished
from evalledger.ledger.events.since import FORMAT
from evalledger.ledger.format.streams import Stream
from evalledger.ledger.store.connect import open_database
from support.databases import query, stored
from support.forgery import rewrite

pytestmark = pytest.mark.both_databases

SAME_NAMES = [
    "CREATE TABLE events (id int, title text)",
    "CREATE TABLE head (format int, size int); INSERT INTO head VALUES (1, 1)",
]
OTHER_NAMES = [
    "CREATE TABLE notes (text); INSERT INTO notes VALUES ('mine')",
    "CREATE VIEW answer AS SELECT 42",
]
NEWER_HEAD = f"UPDATE head SET format = {FORMAT + 1}"


def assert_refused_untouched(lab, message):
    before = stored(lab.ledger)
    for command in ("verify", "log", "scores", "demo"):
        assert message in lab(command, status=2).output
    with pytest.raises(BadInput, match=message):
        Ledger(lab.ledger)
    assert stored(lab.ledger) == before
    assert not list(lab.folder.glob("ledger.db-*"))


@pytest.mark.parametrize("place", ["head", "first leaf"])
def test_a_ledger_from_a_newer_release_is_refused(lab, place):
    Ledger(lab.ledger).close()
    if place == "head":
        query(lab.ledger, NEWER_HEAD)
    else:
        rewrite(
            lab.ledger, "ledger.created", lambda data, _: data.update(novel=1, format=FORMAT + 1)
        )
    assert_refused_untouched(lab, "from a newer release")


def test_an_open_writer_stops_once_a_newer_release_has_written(ledger, location):
    query(location, NEWER_HEAD)
    stream = Stream("s")
    stream.record(RunFinished())
    with pytest.raises(BadInput, match="from a newer release"):
        ledger.commit(stream)


def prepare(location, script):
    for statement in script.split(";"):
        query(location, statement)


@pytest.mark.parametrize("script", SAME_NAMES)
def test_another_programs_tables_of_our_names_are_refused(lab, script):
    prepare(lab.ledger, script)
    assert_refused_untouched(lab, "is not a ledger")


@pytest.mark.sqlite_only
@pytest.mark.parametrize("script", OTHER_NAMES)
def test_another_programs_file_is_refused(lab, script):
    prepare(lab.ledger, script)
    assert_refused_untouched(lab, "is not a ledger")


@pytest.mark.parametrize("text", ["x", "a,b\n", "item,score\n" * 500], ids=len)
@pytest.mark.sqlite_only
def test_another_kind_of_file_is_refused(lab, text):
    lab.ledger.write_text(text)
    assert_refused_untouched(lab, "is not a ledger")


# Root may write anywhere. The rehearsal imports what `nobody` might not be allowed to read.
UNPRIVILEGED = """
import os, sys
from evalledger.ledger import BadInput
from evalledger.ledger.application import Ledger
from evalledger.ledger.open import open_snapshot
from evalledger.projections.audit.verify import check_integrity

def verify(path):
    with open_snapshot(path) as snapshot:
        found = check_integrity(snapshot)
    return found.record.size, found.faults

Ledger(sys.argv[1]).close()
verify(sys.argv[1])
if os.getuid() == 0:
    os.setgroups([]), os.setgid(65534), os.setuid(65534)
print(verify(sys.argv[2]))
try:
    Ledger(sys.argv[2]).close()
except BadInput as error:
    print(error)
"""


@pytest.mark.parametrize(("file", "folder"), [(0o444, 0o555), (0o444, 0o777), (0o666, 0o555)])
def test_a_read_only_ledger_is_read_without_litter_and_refuses_writers(tmp_path, file, folder):
    # Only its owner may enter tmp_path.
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "ledger.db")
        Ledger(path).close()
        path.chmod(file)
        path.parent.chmod(folder)
        command = [sys.executable, "-c", UNPRIVILEGED, tmp_path / "rehearsal.db", path]
        output = subprocess.check_output(command, text=True, cwd=os.sep)
        assert output.startswith("(1, ())\n")
        assert "permissions" in output
        assert list(path.parent.iterdir()) == [path]


def test_tables_without_a_first_event_are_no_ledger_yet(lab):
    open_database(lab.ledger, write=True).close()
    for command in ("verify", "scores"):
        assert "There is no ledger" in lab(command, status=2).output
    Ledger(lab.ledger).close()
    lab("verify")
