"""A second command beside one that is still working."""

import threading
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

from evalledger.ledger.application import Ledger
from faults.processes import Child
from support.databases import query
from support.endpoint import Response
from support.lab import panel, said
from support.pooler import new_database, pgbouncer

pytestmark = pytest.mark.both_databases

BAD_KEY = Response(401, {"error": {"message": "Incorrect API key"}})
ADVISORY = (
    "SELECT pid FROM pg_locks JOIN pg_database ON oid = database "
    "WHERE locktype = 'advisory' AND datname = current_database()"
)


@contextmanager
def live(lab, endpoint, *words):
    """The command waits in its first call until the block ends. Every other call is answered."""
    first, reached, release = threading.Lock(), threading.Event(), threading.Event()

    def handler(request):
        if first.acquire(blocking=False):
            reached.set()
            release.wait(120)
        return panel(request)

    endpoint.handler = handler
    child = Child(lab, words)
    try:
        assert reached.wait(60)
        yield child
    finally:
        release.set()


def require_refused(lab, endpoint, *words):
    before = lab.events(), len(endpoint.requests)
    assert "Another process is already working on run" in lab(*words, status=2).stderr
    assert (lab.events(), len(endpoint.requests)) == before


def losing_one_grade(request):
    return Response(500) if request.model == "jw" and "worth 5" in said(request) else panel(request)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_resume_is_refused_and_a_new_run_is_not(lab, endpoint):
    study = lab.study(endpoint.url, concurrency=1)
    with live(lab, endpoint, "run", study) as first:
        require_refused(lab, endpoint, "run", study, "--resume")
        lab("run", study)
    assert first.wait().status == 0, first.output
    assert ([row["measured"] for row in lab.table("scores")], len(endpoint.requests)) == (
        [3, 3],
        30,
    )
    assert not list(lab.folder.glob("ledger.db-*"))


@pytest.mark.sqlite_only
def test_a_resume_takes_the_runs_that_are_free(lab, endpoint):
    study = lab.study(endpoint.url, subjects={"one": "Central", "two": "Central"}, concurrency=1)
    endpoint.handler = lambda _: BAD_KEY
    lab("run", study, status=3)
    with live(lab, endpoint, "run", study, "--resume", "--subject", "one") as first:
        assert "left to another process" in lab("run", study, "--resume").stderr
        assert {row["subject"]: row["state"] == "finished" for row in lab.table("runs")} == {
            "one": False,
            "two": True,
        }
    assert first.wait().status == 0, first.output


@pytest.mark.sqlite_only
def test_the_lock_on_a_file_dies_with_its_process(lab, endpoint):
    study = lab.study(endpoint.url, concurrency=1)
    with live(lab, endpoint, "run", study) as first:
        first.kill_now()
        lab("run", study, "--resume")
    assert (lab.score()["measured"], list(lab.folder.glob("ledger.db-*"))) == (3, [])


def test_a_live_judge_keeps_out_another_and_a_resume(lab, endpoint):
    study = lab.study(endpoint.url, concurrency=1)
    endpoint.handler = losing_one_grade
    lab("run", study)
    with live(lab, endpoint, "judge", study) as first:
        require_refused(lab, endpoint, "judge", study)
        require_refused(lab, endpoint, "run", study, "--resume")
    assert (first.wait().status, lab.score()["measured"]) == (0, 3), first.output


@pytest.mark.sqlite_only
def test_a_live_resume_keeps_out_a_judge(lab, endpoint):
    study = lab.study(endpoint.url, concurrency=1)
    endpoint.handler = losing_one_grade
    lab("run", study)
    with live(lab, endpoint, "run", study, "--resume") as first:
        require_refused(lab, endpoint, "judge", study)
    assert (first.wait().status, lab.score()["measured"]) == (0, 3), first.output


@pytest.mark.sqlite_only
@pytest.mark.parametrize("pooled", [False, True])
def test_the_lock_on_a_server_outlasts_time_outs_but_not_its_process(
    lab, endpoint, postgres_url, pooled
):
    study = lab.study(endpoint.url, concurrency=1)
    limits = {"idle_session_timeout": "1s", "idle_in_transaction_session_timeout": "1s"}
    with ExitStack() as stack:
        lab.ledger = direct = stack.enter_context(new_database(postgres_url, **limits))
        if pooled:
            pooler = pgbouncer(direct, idle_transaction_timeout=2, client_idle_timeout=2)
            lab.ledger = stack.enter_context(pooler)
        with live(lab, endpoint, "run", study) as first:
            holder = query(direct, ADVISORY)
            time.sleep(2.5 if pooled else 1.5)
            assert query(direct, ADVISORY) == holder
            require_refused(lab, endpoint, "run", study, "--resume")
            # A lock whose connection is cut is taken again.
            query(direct, "SELECT pg_terminate_backend(?)", holder[0][0])
            eventually(lambda: query(direct, ADVISORY) not in ([], holder))
            require_refused(lab, endpoint, "run", study, "--resume")
            first.kill_now()
            eventually(lambda: not query(direct, ADVISORY))
            lab("run", study, "--resume")
        assert lab.score()["measured"] == 3


def test_locks_also_part_the_threads_of_one_process(lab):
    with closing(Ledger(lab.ledger)) as ledger, closing(ledger.database.locks()) as second:
        # All ledgers of one PostgreSQL database share its advisory locks.
        key = int(ledger.id[:15], 16)
        with closing(ledger.database.locks()) as first:
            assert [first.take(key), second.take(key), second.take(key + 1)] == [True, False, True]
        assert second.take(key)
