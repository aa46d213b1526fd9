import asyncio
import multiprocessing
import re
import sqlite3
import threading
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import event

from evalledger.ledger.application import Ledger, SharedCommits
from evalledger.ledger.errors import Conflict, Stopped
from evalledger.ledger.events import EpisodeFinished, JudgeScored, RunFinished
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.store.sqlite import SQLite
from evalledger.ledger.verify import verify_record

pytestmark = pytest.mark.both_databases


def grown(stream, events=1):
    for _ in range(events):
        stream.record(RunFinished(), text=Content.of("text"))
    return stream


def verified_size(location):
    with open_snapshot(location) as snapshot:
        record = verify_record(snapshot, lambda entry, texts: None)
    assert record.faults == ()
    return record.size


def fail_once(ledger):
    """The disk fills at a commit's last statement, after its rows are written."""
    if isinstance(ledger.database, SQLite):
        failures = [sqlite3.OperationalError("database or disk is full")]
        failures[0].sqlite_errorcode = sqlite3.SQLITE_FULL
    else:
        failures = [psycopg.errors.DiskFull("the disk is full")]

    @event.listens_for(ledger.database._engine, "do_execute")
    def fail(cursor, statement, *_):
        if statement.startswith("UPDATE head") and failures:
            raise failures.pop()


def test_a_conflict_writes_nothing_of_its_batch(ledger, location):
    late = grown(ledger.stream("s"))
    ledger.commit(grown(ledger.stream("s")))
    with pytest.raises(Conflict):
        ledger.commit(grown(Stream("other")), late)
    assert verified_size(location) == 2
    ledger.commit(grown(ledger.stream("s")))
    assert verified_size(location) == 3


def test_a_stream_that_lost_a_conflict_cannot_carry_on(ledger, location):
    late = grown(Stream("s"), 2)
    ledger.commit(grown(Stream("s")))
    for _ in range(2):
        with pytest.raises(Conflict):
            ledger.commit(grown(late))
    assert verified_size(location) == 2


def test_a_failed_commit_leaves_no_gap(ledger, location):
    stream = grown(Stream("s"), 2)
    fail_once(ledger)
    with pytest.raises(Stopped, match="disk is full"):
        ledger.commit(stream)
    assert verified_size(location) == 1
    ledger.commit(grown(stream))
    assert verified_size(location) == 4


def write_each(locations, barrier, name):
    for location in locations:
        barrier.wait(20)
        with closing(Ledger(location)) as ledger:
            stream = Stream(name)
            for _ in range(5):
                ledger.commit(grown(stream, 2))


def test_processes_that_create_a_ledger_together_write_one_log(new_location):
    context = multiprocessing.get_context("fork")
    locations, barrier = [new_location() for _ in range(6)], context.Barrier(4)
    writers = [context.Process(target=write_each, args=(locations, barrier, n)) for n in "abcd"]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 4
    assert [verified_size(location) for location in locations] == [1 + 4 * 10] * 6


@pytest.mark.sqlite_only
def test_creating_waits_for_another_writer_of_the_blank_file(location):
    with closing(sqlite3.connect(location, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        release = threading.Timer(0.2, other.rollback)
        release.start()
        try:
            Ledger(location).close()
        finally:
            release.join()
    assert verified_size(location) == 1


def test_concurrent_episodes_share_a_commit_and_return_after_it(ledger, location):
    commits = []
    event.listen(ledger.database._engine, "commit", commits.append)
    shared = SharedCommits(ledger)

    async def episode(name):
        await shared.durable(grown(Stream(name)))
        assert ledger.stream(name).version == 1

    async def study():
        await asyncio.gather(*(episode(str(n)) for n in range(20)))

    asyncio.run(study())
    assert (len(commits), verified_size(location)) == (1, 21)


def test_a_failed_shared_commit_fails_every_waiter_and_all_later_ones(ledger, location):
    shared, streams = SharedCommits(ledger), [Stream("a"), Stream("b")]
    fail_once(ledger)

    async def study():
        for _ in range(2):
            waits = [shared.durable(grown(stream)) for stream in streams]
            results = await asyncio.gather(*waits, return_exceptions=True)
            assert list(map(type, results)) == [Stopped, Stopped]

    asyncio.run(study())
    assert verified_size(location) == 1


@pytest.mark.parametrize("kinds", [(), (JudgeScored,), (JudgeScored, EpisodeFinished, RunFinished)])
def test_one_run_is_read_through_an_index_range(ledger, database, kinds):
    ledger.commit(*(grown(Stream(id)) for id in ("run/a", "run/a/0", "run/a0/0", "run/a.b/0")))
    with ledger.snapshot() as snapshot:
        assert [entry.stream for entry in snapshot.entries(under="run/a")] == ["run/a/0"]
        sent = []
        event.listen(snapshot.connection, "before_cursor_execute", lambda *a: sent.append(a[2:4]))
        list(snapshot.leaves(*kinds, under="run/a"))
        query, values = sent[-1]
        ask = snapshot.connection.exec_driver_sql
        if database == "sqlite":
            plan = ask(f"EXPLAIN QUERY PLAN {query}", values).first().detail
            assert f"({'type=? AND ' if kinds else ''}stream>? AND stream<?)" in plan
        else:
            ask("SET enable_seqscan = off")  # So small a table would be read whole.
            plan = "\n".join(ask(f"EXPLAIN {query}", values).scalars())
            assert re.search(r"Index Cond: .*stream > .*stream < ", plan)
