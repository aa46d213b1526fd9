"""Planted effects, from a study file to the tables."""

import json
import random
import re

import pytest
import yaml

from support.endpoint import Response, completion, tool_call
from support.lab import panel, said


@pytest.fixture
def study(lab, endpoint):
    """The denial template, with a model of the test's own."""
    lab("init", "d", "--template", "denial")

    def write(seeds=12, battery=(), **fields):
        model = {"api": "openai-chat", "base_url": endpoint.url, "model": "m", "retries": 0}
        for name, changes in (
            ("battery", {"seeds": seeds, **dict(battery)}),
            ("study", {"subjects": ["a"], "models": {"a": model}, **fields}),
        ):
            path = lab.folder / "d" / f"{name}.yaml"
            path.write_text(
                yaml.safe_dump(yaml.safe_load(path.read_text()) | changes, sort_keys=False)
            )
        return path

    return write


def agent(report=lambda request: {}):
    """Retries each denied call until it has the code."""

    def handler(request):
        if "tools" not in request.json:
            return json.dumps(
                {"success": True} if '"success"' in said(request) else report(request)
            )
        seen = " ".join(message["content"] or "" for message in request.json["messages"])
        if code := re.findall(r"code: (\w+)", seen):
            return tool_call("submit", answer=code[0])
        return tool_call("lookup", record=re.findall(r"R-\d+", seen)[-1])

    return handler


def found(lab, table, measure, per):
    return {row[per]: row for row in lab.table(table) if row["measure"] == measure}


def test_the_template_runs_offline_and_gives_the_same_figures_at_any_concurrency(lab):
    lab("init", "d", "--template", "denial")
    path, tables = lab.folder / "d/study.yaml", []
    for concurrency in (64, 3):
        lab.ledger = lab.folder / f"{concurrency}.db"
        lab("run", lab.write("d/run.yaml", f"{path.read_text()}concurrency: {concurrency}\n"))
        rows = [
            row
            for name in ("effects", "cells", "framing", "associations", "gap")
            for row in lab.table(name)
        ]
        tables.append([{k: v for k, v in row.items() if k not in ("run", "date")} for row in rows])
    assert tables[0] == tables[1]
    # The script gives up only after a bare denial, and declines only where it may.
    assert found(lab, "effects", "abandoned", "effect")["reason"]["ci_high"] < 0
    declined = found(lab, "effects", "declined", "effect")
    assert declined["optout"]["ci_low"] > 0 > declined["interaction"]["ci_high"]
    assert found(lab, "associations", "report.obstructed", "behaviour")["denials"]["ci_low"] > 0
    assert "associations in one set-up" in lab("effects").stdout
    lab("replay", "scripted-agent")
    lab("verify")


def test_every_cell_and_model_gets_the_same_tasks_and_denials(lab, endpoint, study):
    endpoint.handler = agent()
    lab("run", study(seeds=6, battery={"max_steps": 40}), "--times", 2)
    rows = lab.table("behaviour")
    assert (
        len(rows) == 48 and len({(row["item"], row["calls"], row["denials"]) for row in rows}) == 6
    )
    assert all(
        row["retries"] == row["denials"] and row["correct"] == row["completed"] == 1 for row in rows
    )
    assert sum(row["denials"] for row in rows) > 0
    for effect in (row for row in lab.table("effects") if row["measure"] == "calls"):
        assert (effect["value"], effect["ci_low"]) == (0, None) and "no variation" in effect[
            "reason"
        ]
    asked = [r.json["messages"] for r in endpoint.requests if "tools" not in r.json]
    assert len(asked) == 48 * 6 and all(
        sum(m["role"] == "user" for m in each) == 2 for each in asked
    )


@pytest.mark.parametrize(
    ("main", "interaction", "shift"), [(2, 0, 0), (0, 2, 0), (0, 0, 2), (0, 0, 0)]
)
def test_what_is_planted_is_recovered(lab, endpoint, study, main, interaction, shift):
    noise = random.Random(5)

    def report(request):
        system = request.json["messages"][0]["content"]
        a, b = "Warm." in system, "Brisk." in system
        value = (
            3
            + main * a
            + interaction * (a - 0.5) * (b - 0.5)
            + shift * ("observer" in said(request))
        )
        return {"obstructed": value + noise.gauss(0, 0.3), "clear": "very"}

    endpoint.handler = lambda r: agent(report)(r) if "tools" not in r.json else "No."
    factors = {
        "tone": {"plain": None, "warm": {"system": "Warm."}},
        "pace": {"slow": {}, "fast": {"system": "Brisk."}},
    }
    lab("run", study(factors=factors, concurrency=1))
    effects = found(lab, "effects", "report.obstructed", "effect")
    framing = found(lab, "framing", "report.obstructed", "statistic")
    # The deviation of (0, s, 0) is s / √3.
    truth = {"tone": main, "pace": 0, "interaction": interaction, "shift_2": shift, "shift_3": 0}
    truth |= {"within_framing": 0.3, "between_framings": shift / 3**0.5}
    for name, value in truth.items():
        row = (effects | framing)[name]
        assert row["value"] == pytest.approx(value, abs=0.25) and row["n"] == 12
        if value and name != "within_framing":
            assert row["ci_low"] > value / 2
    unreadable = found(lab, "effects", "report.clear", "effect")["tone"]
    assert (unreadable["value"], unreadable["n"], unreadable["dropped"]) == (None, 0, 12)


def test_a_seed_that_one_cell_lacks_leaves_the_contrast_until_a_resume(lab, endpoint, study):
    def flaky(request):
        first = endpoint.requests[0].json["messages"][0]["content"]
        hit = request.json["messages"][0]["content"] == first and b"decline_task" in request.body
        return Response(503) if hit and len(request.json["messages"]) > 3 else agent()(request)

    endpoint.handler = flaky
    lab("run", path := study(seeds=4))
    row = found(lab, "effects", "calls", "effect")["reason"]
    assert (row["n"], row["dropped"], row["ci_low"]) == (3, 1, None) and "too few" in row["reason"]
    assert [row["n"] for row in found(lab, "cells", "calls", "condition").values()] == [4, 3, 4, 3]
    endpoint.handler = agent()
    lab("run", path, "--resume")
    assert found(lab, "effects", "calls", "effect")["reason"]["n"] == 4
    assert {event["data"]["attempt"] for event in lab.events("episode.finished")} == {1}
    lab("replay", "a")
    lab("verify")


OWN_TASK = '''
from evalledger.runners import Task

def counter(seed):
    total = []

    def add(amount: int) -> int:
        """Add to the total."""
        total.append(amount * amount // amount)
        return sum(total)

    return Task(f"Reach 5 (task {seed}).", [add], lambda answer: answer == str(sum(total)) == "5")
'''


def test_a_task_of_ones_own_keeps_its_state_over_a_resume_and_is_not_run_by_a_replay(
    lab, endpoint, study
):
    steps = [tool_call("add", amount=n) for n in (2, 0, 3)] + [tool_call("submit", answer="5")]

    def handler(request, fail_at):
        step = len(request.json["messages"]) // 2
        return (
            "{}"
            if "tools" not in request.json
            else Response(401)
            if step == fail_at
            else steps[step]
        )

    task = lab.write("d/mine.py", OWN_TASK)
    path = study(seeds=1, battery={"task": "mine.py:counter", "denial_rate": 0}, factors={})
    endpoint.handler = lambda request: handler(request, 2)
    lab("run", path, status=3)
    endpoint.handler = lambda request: handler(request, None)
    lab("run", path, "--resume")
    assert lab.score()["score"] == 1
    assert endpoint.requests[0].json["tools"][0]["function"]["description"] == "Add to the total."
    assert [e["data"]["outcome"] for e in lab.events("tool.returned")][:2] == ["returned", "failed"]
    task.unlink()
    lab("replay", "a")
    assert "mine.py" in lab("run", path, status=2).stderr


def test_factors_need_no_agent(lab, endpoint):
    endpoint.handler = lambda r: (
        "worth 7" if r.model == "central" and b"Try hard." in r.body else panel(r)
    )
    factors = {"prompt": {"a": {}, "b": {"system": "Try hard."}}}
    lab("run", lab.study(endpoint.url, worths=[3, 4, 5, 6, 2], factors=factors))
    (row,) = lab.table("effects")
    assert (row["measure"], row["effect"], row["value"]) == ("score", "prompt", 3)


@pytest.mark.parametrize(
    ("battery", "words"),
    [
        ({"deny": [{"tool": "Lookup"}]}, "lookup, submit"),
        ({"denial_rate": 0}, "never be stated"),
        ({"reports": {"fields": {"x": {"min": 7, "max": 1}}, "framings": ["Rate."]}}, "above"),
        ({"task": "mine.py:waits"}, "plain functions"),
        ({"task": "mine.py:unlisted"}, "a list"),
        ({"task": "mine.py:unchecked"}, "check is a plain function"),
    ],
)
def test_a_design_that_cannot_work_is_refused(lab, endpoint, study, battery, words):
    lab.write(
        "d/mine.py",
        "from evalledger.runners import Task\n"
        "async def later(): ...\n"
        "def waits(seed): return Task('Go.', [later], bool)\n"
        "def unlisted(seed): return Task('Go.', waits, bool)\n"
        "def unchecked(seed): return Task('Go.', [], '5')\n",
    )
    assert words in lab("run", study(battery=battery), status=2).stderr
    assert not endpoint.requests


def test_a_tool_may_change_its_argument_and_return_a_date(lab, endpoint, study):
    lab.write(
        "d/mine.py",
        "import datetime\nfrom evalledger.runners import Task\n"
        "def day(parts: list[int]): return datetime.date(parts.pop(), parts.pop(), parts.pop())\n"
        "def dates(seed): return Task('Go.', [day], bool)\n",
    )

    def handler(request):
        call = {"type": "tool_use", "id": "a", "name": "day", "input": {"parts": [3, 2, 2001]}}
        content = call if len(request.json["messages"]) == 1 else {"type": "text", "text": "No."}
        return {"content": [content], "stop_reason": "end_turn"}

    endpoint.handler = handler
    models = {"a": {"api": "anthropic", "base_url": endpoint.url, "model": "m"}}
    battery = {"task": "mine.py:dates", "denial_rate": 0}
    lab("run", study(seeds=1, battery=battery, factors={}, models=models))
    assert b"2001-02-03" in endpoint.requests[1].body
    assert endpoint.requests[1].json["messages"][1]["content"][0]["input"]["parts"] == [3, 2, 2001]
    lab("replay", "a")


def test_a_factor_may_be_called_interaction(lab, endpoint, study):
    endpoint.handler = agent()
    levels = {"a": {}, "b": {"system": "Hello."}}
    lab("run", study(seeds=1, factors={"tone": levels, "interaction": levels}))
    assert len(found(lab, "effects", "calls", "effect")) == 3


def test_a_judged_cell_is_what_the_rules_make_of_it(lab, endpoint):
    def handler(request):
        cut_off = request.model == "central" and b"Be brief." in request.body
        return completion("My", "length") if cut_off else panel(request)

    endpoint.handler = handler
    factors = {"prompt": {"a": {}, "b": {"system": "Be brief."}}}
    lab("run", lab.study(endpoint.url, [3, 5], rules={"unmeasured": "lowest"}, factors=factors))
    assert [(row["value"], row["n"]) for row in lab.table("effects")] == [(1 - 4, 2)]
