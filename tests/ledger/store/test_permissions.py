"""Who may read a ledger's file, and what a reader sees who may not write to it."""

import os
import stat
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from evalledger.ledger.application import Ledger
from evalledger.ledger.events import ModelDefined
from evalledger.ledger.format.streams import Stream


def modes(folder, pattern):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.glob(pattern)}


def test_a_new_ledger_and_its_copy_are_the_owners_alone(lab):
    before = os.umask(0)
    try:
        with closing(Ledger(lab.ledger)):
            names = ["ledger.db", "ledger.db-wal", "ledger.db-shm"]
            assert modes(lab.folder, "ledger.db*") == dict.fromkeys(names, 0o600)
        lab("copy", "copy.db")
    finally:
        os.umask(before)
    assert modes(lab.folder, "copy.db*") == {"copy.db": 0o600}


def test_a_ledger_that_was_shared_stays_so(lab):
    Ledger(lab.ledger).close()
    lab.ledger.chmod(0o660)
    with closing(Ledger(lab.ledger)) as ledger, closing(ledger.database.locks()) as locks:
        assert locks.take(1)
        assert list(modes(lab.folder, "ledger.db*").values()) == [0o660] * 4


def test_commits_and_checkpoints_reach_the_disk_on_macos(lab):
    with closing(Ledger(lab.ledger)) as ledger, ledger.database.writing() as connection:
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1


# Root may write anywhere. The rehearsal imports what `nobody` might not be allowed to read.
READER = """
import os, sys
from evalledger.ledger import BadInput
from evalledger.ledger.open import open_snapshot
from evalledger.projections.audit.verify import check_integrity

with open_snapshot(sys.argv[1]) as snapshot:
    check_integrity(snapshot)
os.setgroups([]), os.setgid(65534), os.setuid(65534)
while sys.stdin.readline():
    try:
        with open_snapshot(sys.argv[1]) as snapshot:
            print("open", flush=True)
            sys.stdin.readline()
            found = check_integrity(snapshot)
        print(found.record.size, found.faults, flush=True)
    except BadInput as error:
        print(error, flush=True)
"""


def append(path, name, events):
    with closing(Ledger(path)) as ledger:
        streams = [Stream(f"model/{name}-{number}") for number in range(events)]
        for stream in streams:
            stream.record(ModelDefined(api="scripted", model="m"))
        ledger.commit(*streams)


@contextmanager
def stranger(file_mode, folder_mode):
    """Gives a ledger of 301 events, and a function that moves another user's reading a step on."""
    with TemporaryDirectory() as name, TemporaryDirectory() as scratch:
        path = Path(name, "ledger.db")
        append(path, "first", 300)
        path.chmod(file_mode), path.parent.chmod(folder_mode), Path(scratch).chmod(0o777)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command, env = [sys.executable, "-c", READER, path], os.environ | {"TMPDIR": scratch}
        with subprocess.Popen(command, cwd=os.sep, env=env, **pipes) as reader:

            def step():
                print(file=reader.stdin, flush=True)
                return reader.stdout.readline().strip()

            yield path, step
        assert (reader.returncode, list(Path(scratch).iterdir())) == (0, [])


@pytest.mark.parametrize("folder", [0o755, 0o777])
def test_a_reader_who_may_not_write_is_not_disturbed_by_the_owner(folder, root_user):
    with stranger(0o644, folder) as (path, step):
        assert step() == "open"
        append(path, "second", 300)
        assert step() == "301 ()"
        assert [step(), step()] == ["open", "601 ()"]
        # And beside a writer who came first and leaves first.
        with closing(Ledger(path)):
            append(path, "third", 300)
            assert step() == "open"
            append(path, "fourth", 300)
        assert step() == "901 ()"
        assert [step(), step()] == ["open", "1201 ()"]
        assert {each.stat().st_uid for each in path.parent.iterdir()} == {0}


def test_another_user_is_told_how_to_get_access(root_user):
    with stranger(0o600, 0o755) as (_, step):
        assert "chmod" in step()
