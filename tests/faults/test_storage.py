"""A disk that fills, and a database server that goes away."""

import random
import shutil
from contextlib import contextmanager
from itertools import count
from threading import Event

import psycopg
import pytest

from faults.jobs import JOBS, Job
from support.lab import Lab, panel

pytestmark = pytest.mark.both_databases

KIB = 1024


@contextmanager
def filled(disk, room):
    ballast = disk / "ballast"
    ballast.write_bytes(bytes(max(0, shutil.disk_usage(disk).free - room)))
    try:
        yield
    finally:
        ballast.unlink()


def rooms(name):
    """None at all, too little to open a ledger, and enough to get part of the way."""
    draw = random.Random(name)
    return [0, draw.randrange(4, 32) * KIB, *(k * KIB for k in draw.sample(range(36, 200), 2))]


def require_stopped(children):
    for child in children:
        assert child.status in (0, 3), child.output
        assert child.status == 0 or "Stopped: " in child.output
    assert sum(child.status == 3 for child in children) >= len(children) / 2


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.sqlite_only
def test_a_full_disk_under_sqlite(lab, endpoint, small_disk, name):
    lab.ledger = small_disk / "ledger.db"
    job, children = Job(name, lab, endpoint), []
    for room in rooms(name):
        job.reset()
        with filled(small_disk, room):
            children.append(job.start().wait())
        job.recover(children[-1])
    require_stopped(children)
    assert all("space" in child.output for child in children if child.status)


@pytest.mark.sqlite_only
def test_an_erasure_without_room_to_scrub_says_that_the_text_remains(lab, endpoint, small_disk):
    lab.ledger = small_disk / "ledger.db"
    job = Job("erase", lab, endpoint)
    job.reset()
    # Enough for the journal's index and one commit, but not for a second copy of the file.
    with filled(small_disk, lab.ledger.stat().st_size + 16 * KIB):
        child = job.start().wait()
    assert child.status == 3
    assert "the text is still in the file" in child.output
    assert job.recover(child) == "after the last commit"


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.sqlite_only
def test_a_limit_on_the_size_of_files(lab, endpoint, name):
    job = Job(name, lab, endpoint)
    job.reset()
    child = job.start(file_limit=(40 if name in ("restate", "erase") else 150) * KIB).wait()
    require_stopped([child])
    job.recover(child)


@pytest.mark.parametrize("name", ["bundle", "export", "copy"])
def test_a_full_disk_under_what_is_written_out(lab, endpoint, small_disk, name):
    lab("run", lab.study(endpoint.url))
    with filled(small_disk, 4 * KIB):
        said = lab(name, small_disk / "out", status=3 if name == "copy" else 2).output
    assert "space" in said
    lab(name, small_disk / "out")


@pytest.fixture
def served(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path, server.url)


@pytest.mark.parametrize("name", JOBS)
def test_a_full_disk_under_postgresql(served, endpoint, server, name):
    lab = served
    job = Job(name, lab, endpoint)
    job.reset()
    with psycopg.connect(server.url, autocommit=True) as connection:
        if name in ("restate", "erase"):
            # These write so little that they would fit into pages that the tables already have.
            _use_up_the_log(connection)
        with filled(server.folder, 160 * KIB if name in ("run", "import") else 0):
            child = job.start().wait()
    require_stopped([child])
    server.stop()
    server.start()
    job.recover(child)


def _use_up_the_log(connection):
    """Leaves the write-ahead log near the end of its last file, so the next needs new space."""
    spare = "SELECT max(name) > pg_walfile_name(pg_current_wal_insert_lsn()) FROM pg_ls_waldir()"
    write = "SELECT pg_logical_emit_message(true, 'filler', repeat('x', %s))"
    offset = "SELECT file_offset FROM pg_walfile_name_offset(pg_current_wal_insert_lsn())"
    while True:
        left = 2**20 - connection.execute(offset).fetchone()[0]
        if left < 600 and not connection.execute(f"{spare} WHERE name ~ '^0'").fetchone()[0]:
            return
        connection.execute(write, [max(left // 2, 50)])


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_postgresql_restarts_in_the_middle_of_a_run(served, endpoint, server, mode):
    """`immediate` is a crash, after which the server recovers from its write-ahead log."""
    lab = served
    job, calls = Job("run", lab, endpoint), count(1)
    fatal = random.Random(mode).randint(2, 12)

    def restarting(request):
        if next(calls) == fatal:
            server.stop(mode)
            server.start()
            restarted.set()
        return panel(request)

    job.reset()
    endpoint.handler, restarted = restarting, Event()
    child = job.start().wait()
    assert restarted.wait(60)
    # It goes on unless it had something to write while the server was away.
    assert child.status == 0 or (child.status == 3 and "--resume" in child.output), child.output
    assert job.recover(child) == ("in the work" if child.status else "after the last commit")
