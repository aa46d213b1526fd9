"""Rate limits, on a clock that moves only while a model is held back."""

import asyncio
from types import SimpleNamespace

import pytest

from evalledger.runners.providers.transport import throttle
from support.endpoint import Response
from support.lab import panel, said

SLOW_DOWN = Response(429, {"error": {"message": "Slow down"}})
RETRIES = {"retries": 3}


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    async def sleep(seconds):
        await asyncio.sleep(0.001)
        clock.now += seconds + 1e-9

    monkeypatch.setattr(throttle, "now", lambda: clock.now)
    monkeypatch.setattr(throttle, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(throttle, "_POLL_SECONDS", 1.0)
    return clock


def study(lab, endpoint, episodes, **fields):
    settings = {"rules": {"seats": ["js"]}, "judges": ["js"], "model": RETRIES} | fields
    return lab.study(endpoint.url, [5] * episodes, **settings)


@pytest.mark.parametrize(
    ("window", "refusal"),
    [
        (8, SLOW_DOWN),
        (60, SLOW_DOWN),
        (60, Response(429, b"Too Many Requests", {"Retry-After": "1"})),
        (60, Response(200, {"error": {"code": 429, "message": "Upstream"}})),
    ],
)
def test_a_limit_is_waited_out_and_loses_no_episode(lab, endpoint, clock, window, refusal):
    accepted = []

    def handler(request):
        if request.model == "central":
            if sum(clock.now - time < window for time in accepted) >= 10:
                return refusal
            accepted.append(clock.now)
        return panel(request)

    endpoint.handler = handler
    stderr = lab("run", study(lab, endpoint, 30)).stderr
    assert (lab.score()["measured"], len(accepted)) == (30, 30)
    assert "central is rate limited" in stderr and "js is" not in stderr
    lab("replay", "central")


def test_without_retries_nothing_is_sent_twice_but_the_rest_wait(lab, endpoint, clock):
    endpoint.handler = lambda request: SLOW_DOWN if clock.now < 8 else panel(request)
    lab("run", study(lab, endpoint, 30, concurrency=1, model={"retries": 0}))
    # Sent at 0, 0.25, 0.75, 1.75, 3.75 and 7.75 seconds.
    assert (lab.score()["measured"], lab.score()["not_measured"]) == (24, 6)


def test_a_limit_of_one_request_a_minute_loses_no_episode(lab, endpoint, clock):
    accepted = [-60]

    def handler(request):
        if request.model == "central":
            if clock.now - accepted[-1] < 60:
                return SLOW_DOWN
            accepted.append(clock.now)
        return panel(request)

    endpoint.handler = handler
    lab("run", study(lab, endpoint, 30))
    assert lab.score()["measured"] == 30


def test_the_whole_model_waits_and_not_each_call(lab, endpoint, clock):
    endpoint.handler = lambda request: SLOW_DOWN if clock.now < 60 else panel(request)
    lab("run", study(lab, endpoint, 16, concurrency=16))
    refused = [e for e in lab.events("response.received") if e["data"]["status"] == 429]
    # Sixteen calls that each doubled a wait of their own would be refused 8 times each.
    assert 16 < len(refused) < 64
    assert lab.score()["measured"] == 16


def test_a_limit_that_outlasts_two_minutes_stops_the_run(lab, endpoint, clock):
    endpoint.handler = lambda _: SLOW_DOWN
    path = study(lab, endpoint, 30)
    assert "a quota may be spent" in lab("run", path, status=3).stderr
    assert clock.now >= 120 and lab.score()["pending"] >= 29
    endpoint.handler = panel
    lab("run", path, "--resume")
    assert lab.score()["measured"] == 30


def test_a_quota_that_is_said_to_be_spent_is_not_waited_for(lab, endpoint, clock):
    endpoint.handler = lambda _: Response(429, {"error": {"type": "insufficient_quota"}})
    assert "quota or credit" in lab("run", study(lab, endpoint, 30), status=3).stderr
    assert clock.now == 0


@pytest.mark.parametrize("message", ["Slow down", "Request too large for tokens per min"])
def test_one_request_that_is_always_refused_holds_up_no_run(lab, endpoint, message):
    refusal = Response(429, {"error": {"message": message}})
    endpoint.handler = lambda r: refusal if "Question 0" in said(r) else panel(r)
    lab("run", study(lab, endpoint, 3, concurrency=1, model={"retries": 1}))
    assert (lab.score()["measured"], lab.score()["not_measured"]) == (2, 1)


def test_a_long_request_in_flight_is_no_spent_quota(clock):
    model = throttle.Throttle("north")
    with model.request():
        for clock.now in (0, 200, 400):
            model.refused(clock.now, None)
        assert model.overdue == 0
    model.refused(clock.now, None)
    assert model.overdue == 1
