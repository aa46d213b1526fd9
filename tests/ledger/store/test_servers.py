"""PostgreSQL as teams run it: with time-outs, a pooler, several hosts or an old encoding."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from evalledger.ledger.application import Ledger
from evalledger.ledger.events import RunFinished
from evalledger.ledger.format.streams import Stream
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.store import postgres, schema
from evalledger.ledger.store.database import create
from support.databases import query
from support.lab import panel
from support.pooler import free_port, new_database, pgbouncer

SESSIONS = "SELECT 1 FROM pg_stat_activity WHERE datname = ? AND state = 'idle'"


def test_a_reply_that_outlasts_the_idle_time_out_is_kept(lab, endpoint, postgres_url):
    limits = {"idle_session_timeout": "500ms", "idle_in_transaction_session_timeout": "500ms"}

    def slow(request):
        while request.model == "central" and query(postgres_url, SESSIONS, name):
            time.sleep(0.05)
        return panel(request)

    with new_database(postgres_url, **limits) as lab.ledger:
        endpoint.handler, name = slow, make_url(lab.ledger).database
        lab("run", lab.study(endpoint.url, worths=[5]))
        assert (lab.score()["score"], len(endpoint.requests)) == (5, 5)
        with open_snapshot(lab.ledger) as snapshot:
            time.sleep(0.7)
            assert snapshot.entry(1).event.TYPE == "ledger.created"


@pytest.mark.parametrize("pool", [1, 2])
def test_writers_share_a_small_pool(lab, postgres_url, pool):
    """Each holds a lock, and so a connection, which it has to give back to get any work done."""

    def write(number):
        with closing(Ledger(lab.ledger)) as ledger, closing(ledger.database.locks()) as locks:
            assert locks.take(number)
            stream = Stream(f"writer/{number}")
            for _ in range(25):
                stream.record(RunFinished())
                ledger.commit(stream)

    with (
        new_database(postgres_url) as direct,
        pgbouncer(direct, default_pool_size=pool, query_wait_timeout=30) as lab.ledger,
        ThreadPoolExecutor(2) as threads,
    ):
        list(threads.map(write, range(2)))
        assert "Verified 51 events" in lab("verify").stdout


def test_two_runs_through_pgbouncer(lab, endpoint, postgres_url):
    study = lab.study(endpoint.url, worths=[2, 8] * 5)
    with new_database(postgres_url) as direct, pgbouncer(direct) as lab.ledger:
        for process in [lab.spawn("run", study) for _ in range(2)]:
            output, _ = process.communicate(timeout=120)
            assert process.returncode == 0, output
        assert [(row["score"], row["n"]) for row in lab.table("scores")] == [(5, 10)] * 2
        lab("verify")


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
def test_a_writer_sees_the_tables_that_were_made_while_it_waited(lab, postgres_url, isolation):
    table = lab.write("t.csv", "item,score\na,1\nb,0\n")
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND database = "
    waiting += "(SELECT oid FROM pg_database WHERE datname = current_database())"
    with (
        new_database(postgres_url, default_transaction_isolation=isolation) as direct,
        pgbouncer(direct, default_pool_size=1) as lab.ledger,
    ):
        # The pooler's one session now remembers that there is no such table.
        lab("scores", status=2)
        engine = create_engine(postgres._parsed(direct), poolclass=NullPool)
        with engine.begin() as first:
            first.exec_driver_sql(f"SELECT pg_advisory_xact_lock({postgres._CREATING})")
            second = lab.spawn("import", table)
            while not first.exec_driver_sql(waiting).scalar() and second.poll() is None:
                time.sleep(0.02)
            create(first, schema.POSTGRESQL)
        output, _ = second.communicate(timeout=120)
        assert second.returncode == 0, output
        assert lab.score()["score"] == 0.5


@pytest.mark.parametrize("hosts", ["127.0.0.1:{dead},{live}", "{live},[::1]:{dead},localhost"])
def test_a_url_with_several_hosts(lab, postgres_ledger, hosts):
    url = make_url(postgres_ledger)
    live = f"{url.host}:{url.port}"
    lab.ledger = postgres_ledger.replace(live, hosts.format(live=live, dead=free_port()))
    lab("import", lab.write("t.csv", "item,score\na,1\nb,0\n"))
    assert lab.score("--ledger", postgres_ledger)["score"] == lab.score()["score"] == 0.5


def test_a_writer_passes_over_a_host_that_only_reads(lab, postgres_url):
    url = make_url(postgres_url)
    with (
        new_database(postgres_url) as direct,
        new_database(postgres_url, default_transaction_read_only="on") as read_only,
        pgbouncer(read_only, alias=make_url(direct).database) as second_host,
    ):
        first = f"127.0.0.1:{make_url(second_host).port}"
        lab.ledger = direct.replace(f"@{url.host}", f"@{first},{url.host}")
        lab("import", lab.write("t.csv", "item,score\na,1\nb,0\n"))
        assert lab.score("--ledger", direct)["score"] == 0.5


def test_a_failure_with_several_hosts_shows_no_password(lab):
    for hosts, cause in [(f"127.0.0.1:{free_port()}," * 2, "refused"), ("a:b,c,", "malformed")]:
        url = f"postgresql://me:hunter2,/x@{hosts[:-1]}/evals"
        said = lab("scores", "--ledger", url, status=2).output
        assert (cause in said, "hunter2" in said) == (True, False)


def test_a_sql_ascii_database_keeps_any_name(lab, endpoint, postgres_url):
    with new_database(postgres_url, "ENCODING 'SQL_ASCII' LOCALE 'C'") as lab.ledger:
        lab("run", lab.study(endpoint.url, worths=[5], subjects={"modèle-模型": "Central"}))
        assert (lab.score()["subject"], lab.score()["score"]) == ("modèle-模型", 5)
        lab("verify")
