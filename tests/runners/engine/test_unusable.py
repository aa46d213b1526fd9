"""A model that gives nothing usable stops the command. One that fails on some items does not."""

import re
import time

import pytest

from support.endpoint import Response, completion
from support.lab import panel, said, verdict

SUBJECT_FAULTS = {
    "the finish reason `novel`": completion("worth 5", "novel"),
    "`truncated`": completion("worth", "length"),
    "`blocked`": completion(None, "content_filter"),
    "`empty`": completion(" "),
    "`malformed`": Response(200, ["no completion"]),
    "HTTP 400: Bad": Response(400, {"error": {"message": "Bad"}}),
}
JUDGE_FAULTS = {
    "`invalid`": "Looks fine.",
    "`outside_scale`": verdict(85),
    "the finish reason `novel`": completion(verdict(5), "novel"),
    "`truncated`": completion("{", "length"),
}
FAULTS = [
    *(pytest.param("central", *fault, id=fault[0]) for fault in SUBJECT_FAULTS.items()),
    *(pytest.param("js", *fault, id=f"judge {fault[0]}") for fault in JUDGE_FAULTS.items()),
]


def study(lab, endpoint, episodes, **fields):
    settings = {"rules": {"seats": ["js"]}, "judges": ["js"], "concurrency": 4} | fields
    return lab.study(endpoint.url, [5] * episodes, **settings)


def fail(endpoint, model, reply, items=None):
    def handler(request):
        item = int(re.search(r"Question (\d+)", said(request))[1])
        return reply if request.model == model and (not items or item in items) else panel(request)

    endpoint.handler = handler


def calls_to(endpoint, model):
    return sum(request.model == model for request in endpoint.requests)


@pytest.mark.parametrize(("model", "cause", "reply"), FAULTS)
def test_a_run_stops_early_and_names_the_cause(lab, endpoint, model, cause, reply):
    fail(endpoint, model, reply)
    stderr = lab("run", study(lab, endpoint, 200), status=3).stderr
    assert f"{model} gave no" in stderr and cause in stderr and "--resume" in stderr
    assert calls_to(endpoint, model) < 80
    assert lab.events("run.stopped")[0]["data"]["cause"] == "unusable"


@pytest.mark.parametrize(("model", "cause", "reply"), FAULTS)
def test_a_small_run_with_nothing_measured_exits_3(lab, endpoint, model, cause, reply):
    fail(endpoint, model, reply)
    stderr = lab("run", study(lab, endpoint, 3), status=3).stderr
    assert f"{model} gave no" in stderr and cause in stderr
    assert ("--resume" in stderr) == (cause == "`malformed`")
    assert lab.table("runs")[0]["state"] == "finished"


def test_a_resume_stops_again_but_makes_progress(lab, endpoint):
    fail(endpoint, "central", completion("worth 5", "novel"))
    lab("run", path := study(lab, endpoint, 100, concurrency=1), status=3)
    assert lab.score()["pending"] == 100 - 3 - 8
    assert "`novel`" in lab("run", path, "--resume", status=3).stderr
    assert lab.score()["pending"] == 100 - 2 * (3 + 8)
    endpoint.handler = panel
    lab("run", path, "--resume")
    assert lab.score()["measured"] == 100 - 2 * (3 + 8)
    lab("replay", "central")


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("central", completion(None, "content_filter")),
        ("central", completion("worth", "length")),
        ("js", "I will not grade this."),
    ],
)
def test_a_battery_that_begins_with_its_hard_items_is_not_stopped(lab, endpoint, model, reply):
    fail(endpoint, model, reply, range(40))
    lab("run", study(lab, endpoint, 100, concurrency=1))
    assert lab.score()["measured"] == 60


def test_failures_that_end_sooner_than_answers_stop_nothing(lab, endpoint):
    def handler(request):
        if request.model == "js":
            return panel(request)
        if int(re.search(r"Question (\d+)", said(request))[1]) % 4 < 3:
            return completion(None, "content_filter")
        deadline = time.monotonic() + 30
        while calls_to(endpoint, "central") < 80 and time.monotonic() < deadline:
            time.sleep(0.01)
        return panel(request)

    endpoint.handler = handler
    lab("run", study(lab, endpoint, 120, concurrency=32))
    assert lab.score()["measured"] == 30


def test_a_resume_knows_that_a_model_has_worked(lab, endpoint):
    fail(endpoint, "central", Response(401), range(1, 40))
    lab("run", path := study(lab, endpoint, 40, concurrency=1), status=3)
    fail(endpoint, "central", completion(None, "content_filter"))
    lab("run", path, "--resume")
    assert (lab.score()["measured"], lab.score()["pending"]) == (1, 0)


def test_a_model_that_breaks_midway_is_stopped(lab, endpoint):
    fail(endpoint, "central", completion("worth 5", "novel"), range(1, 200))
    lab("run", study(lab, endpoint, 200, concurrency=1), status=3)
    assert lab.score()["pending"] == 200 - 1 - 3 - 50


@pytest.mark.parametrize(("episodes", "asked"), [(2, 2), (40, 3 + 8)])
def test_judge_stops_for_a_judge_with_no_valid_verdict(lab, endpoint, episodes, asked):
    lab("run", study(lab, endpoint, episodes))
    path = study(lab, endpoint, episodes, concurrency=1, battery={"rubric": "Rate it anew."})
    fail(endpoint, "js", "Looks fine.")
    for repeat in (1, 2):
        assert "js gave no valid verdict" in lab("judge", path, status=3).stderr
        assert calls_to(endpoint, "js") == episodes + repeat * asked
    endpoint.handler = panel
    assert "0 grades still missing" in lab("judge", path).stdout


def test_judge_goes_through_the_items_that_a_working_judge_fails_on(lab, endpoint):
    fail(endpoint, "js", "I will not grade this.", range(1, 30))
    lab("run", path := study(lab, endpoint, 30, concurrency=1))
    assert "Made 29 calls; 29 grades still missing" in lab("judge", path).stdout


@pytest.mark.parametrize("model", ["central", "js"])
def test_a_small_run_whose_every_call_fails_exits_3_and_can_be_resumed(lab, endpoint, model):
    fail(endpoint, model, Response(503))
    stderr = lab("run", path := study(lab, endpoint, 3), status=3).stderr
    assert "HTTP 503" in stderr and "--resume" in stderr
    endpoint.handler = panel
    lab("run", path, "--resume")
    assert lab.score()["measured"] == 3
