"""Runs handed to a real Dask cluster, whose workers are processes of their own."""

import os
import signal
import threading

import pytest
from distributed import LocalCluster

from support.endpoint import Response
from support.lab import panel, verdict

WORTHS = [2, 9, 4, 7, 5, 3] * 4
BOTH = {"central": "Central", "north": "North"}


@pytest.fixture(scope="module")
def cluster(postgres_url):
    """Only the workers have the key."""
    settings = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    env = {"WORKER_KEY": "worker-secret-1"}
    with LocalCluster(n_workers=2, threads_per_worker=1, env=env, **settings) as started:
        yield started


@pytest.fixture
def location(postgres_ledger):
    return postgres_ledger


@pytest.fixture
def run(lab, cluster):
    return lambda *flags, **expected: lab(
        "run", *flags, "--scheduler", cluster.scheduler_address, **expected
    )


def figures(lab, *flags):
    rows = lab.table("scores", *flags) + lab.table("reliability", *flags)
    return [
        {name: value for name, value in row.items() if name not in ("run", "date")} for row in rows
    ]


def test_figures_equal_those_of_one_process_and_workers_use_their_own_keys(lab, endpoint, run):
    lab("run", lab.study(endpoint.url, WORTHS, BOTH), "--ledger", "alone.db")
    calls = len(endpoint.requests)
    run(lab.study(endpoint.url, WORTHS, BOTH, model={"api_key_env": "WORKER_KEY"}, concurrency=4))
    assert figures(lab) == figures(lab, "--ledger", "alone.db")
    assert [r.headers["authorization"] for r in endpoint.requests[calls:]] == [
        "Bearer worker-secret-1"
    ] * calls
    lab("replay", "north")
    lab("verify")


def test_what_the_workers_lack_is_refused_before_anything_is_written(lab, endpoint, run):
    study = lab.study(endpoint.url, model={"api_key_env": "NO_WORKER_HAS_THIS"})
    assert "NO_WORKER_HAS_THIS" in run(study, status=2).stderr
    assert "postgresql://" in run(study, "--ledger", "file.db", status=2).stderr
    assert "There is no ledger" in lab("runs", status=2).stderr


def test_a_dry_run_and_a_probe_use_the_workers_keys(lab, endpoint, run):
    study = lab.study(endpoint.url, model={"api_key_env": "WORKER_KEY"})
    assert "15 calls" in run(study, "--dry-run").stdout and not endpoint.requests
    endpoint.handler = lambda _: verdict(5)
    assert run(study, "--probe").stdout.count("answered") == 5
    assert {r.headers["authorization"] for r in endpoint.requests} == {"Bearer worker-secret-1"}
    assert "There is no ledger" in lab("runs", status=2).stderr


def test_the_limit_on_spending_holds_for_the_whole_run(lab, endpoint, run):
    # Each call costs 2, and two are in flight.
    prices = {"prices": {"input": 100_000, "output": 200_000}}
    told = run(lab.study(endpoint.url, WORTHS, model=prices, max_cost=100, concurrency=2), status=3)
    assert 50 <= len(endpoint.requests) <= 51
    assert f"Spent so far: {2 * len(endpoint.requests)}." in told.stderr
    run(lab.study(endpoint.url, WORTHS, model=prices, max_cost=1000), "--resume")
    assert (len(endpoint.requests), lab.score()["score"]) == (120, 5)


def test_the_limit_on_rate_holds_for_the_whole_run(lab, endpoint, run):
    run(lab.study(endpoint.url, WORTHS[:8], requests_per_minute=600))
    times = sorted(request.time for request in endpoint.requests)
    # Two lanes may each send at once, but never more than that ahead of the rate.
    assert times[-1] - times[0] >= (len(times) - 2) * 0.1 * 0.95


def test_a_bad_key_stops_every_worker(lab, endpoint, run):
    endpoint.handler = lambda _: Response(401)
    assert "--scheduler" in run(lab.study(endpoint.url, WORTHS, concurrency=2), status=3).stderr
    assert (len(endpoint.requests) <= 2, lab.score()["pending"]) == (True, 24)


def test_a_lost_worker_doubles_no_grade(lab, endpoint, run, cluster):
    victim, once = next(iter(cluster.workers.values())).pid, threading.Lock()

    def handler(request):
        if len(endpoint.requests) > 40 and once.acquire(blocking=False):
            os.kill(victim, signal.SIGKILL)
        return panel(request)

    endpoint.handler = handler
    prices = {"prices": {"input": 100_000, "output": 200_000}}
    assert (
        "120 calls, costing 240."
        in run(lab.study(endpoint.url, WORTHS, model=prices, concurrency=4)).stderr
    )
    assert once.locked() and 120 <= len(endpoint.requests) <= 122
    assert (lab.score()["score"], lab.counts()["judge.scored"]) == (5, 96)
    lab("verify")


def test_workers_fill_registered_runs_at_the_registered_addresses(lab, endpoint, run):
    study = lab.study(endpoint.url, model={"api_key_env": "WORKER_KEY"})
    lab("register", study, "--times", 2)
    planned = [row["run"] for row in lab.table("runs")]
    run(study)
    assert [(row["run"], row["measured"]) for row in lab.table("scores")] == [
        (id, 3) for id in planned
    ]
    lab("publish", "spring", "--author", "lead")
    lab("audit")
