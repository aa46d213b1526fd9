import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from evalledger.ledger.application import Ledger
from evalledger.ledger.database import open_database
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import FORMAT, RunFinished
from evalledger.ledger.streams import Stream

NEWER = {
    "head": "UPDATE head SET format = format + 1",
    "first leaf": "DROP TRIGGER events_no_update; UPDATE events SET leaf = CAST(replace(leaf, "
    f"""'"format":{FORMAT}', '"novel":1,"format":{FORMAT + 1}') AS BLOB)""",
}
FOREIGN = {
    "tables": "CREATE TABLE notes (text); INSERT INTO notes VALUES ('mine')",
    "its own events": "CREATE TABLE events (id, title)",
    "its own head": "CREATE TABLE head (format, size); INSERT INTO head VALUES (1, 1)",
    "only a view": "CREATE VIEW answer AS SELECT 42",
}


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def assert_refused_untouched(lab, message):
    before = lab.ledger.read_bytes()
    for command in ("verify", "log", "scores", "demo"):
        assert message in lab(command, status=2).output
    with pytest.raises(BadInput, match=message):
        Ledger(lab.ledger)
    assert lab.ledger.read_bytes() == before
    assert list(lab.folder.glob("ledger.db*")) == [lab.ledger]


@pytest.mark.parametrize("script", NEWER.values(), ids=NEWER)
def test_a_ledger_from_a_newer_release_is_refused(lab, script):
    Ledger(lab.ledger).close()
    execute(lab.ledger, script)
    assert_refused_untouched(lab, "from a newer release")


def test_an_open_writer_stops_once_a_newer_release_has_written(ledger, location):
    execute(location, NEWER["head"])
    stream = Stream("s")
    stream.record(RunFinished())
    with pytest.raises(BadInput, match="from a newer release"):
        ledger.commit(stream)


@pytest.mark.parametrize("script", FOREIGN.values(), ids=FOREIGN)
def test_another_programs_database_is_refused(lab, script):
    execute(lab.ledger, script)
    assert_refused_untouched(lab, "is not a ledger")


@pytest.mark.parametrize("text", ["x", "a,b\n", "item,score\n" * 500], ids=len)
def test_another_kind_of_file_is_refused(lab, text):
    lab.ledger.write_text(text)
    assert_refused_untouched(lab, "is not a ledger")


# Root may write anywhere. The rehearsal imports what `nobody` might not be allowed to read.
UNPRIVILEGED = """
import os, sys
from evalledger.ledger import BadInput
from evalledger.ledger.application import Ledger
from evalledger.ledger.snapshot import open_snapshot
from evalledger.projections.audit import audit

def verify(path):
    with open_snapshot(path) as snapshot:
        found = audit(snapshot)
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


@pytest.mark.both_databases
def test_tables_without_a_first_event_are_no_ledger_yet(lab):
    open_database(lab.ledger, write=True).close()
    for command in ("verify", "scores"):
        assert "There is no ledger" in lab(command, status=2).output
    Ledger(lab.ledger).close()
    lab("verify")
