"""Planted effects, from a study file to the tables."""

import json
import random
import re

import numpy as np
import pytest
import yaml
from scipy import stats

from evalledger.runners import open_ledger
from support.endpoint import Response, completion, tool_call
from support.lab import panel, said


@pytest.fixture
def study(lab, endpoint):
    """The denial template, with a model of the test's own."""
    lab("init", "d", "--template", "denial")

    def write(seeds=12, battery=(), **fields):
        model = {"api": "openai-chat", "base_url": endpoint.url, "model": "m", "retries": 0}
        for name, changes in (
            ("battery", {"seeds": seeds, "denials": [], "denial_rate": 0.3, **dict(battery)}),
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


def padded(values, largest):
    """The interval of a difference: the plain one, with an imaginary seed at each end."""
    seeds = np.array([*values, -largest, largest])
    margin = stats.norm.ppf(0.975) * seeds.std() / len(seeds) ** 0.5
    return max(seeds.mean() - margin, -largest), min(seeds.mean() + margin, largest)


def limits_of(row):
    return pytest.approx((row["ci_low"], row["ci_high"]))


def test_equal_values_keep_an_interval_within_the_range(lab, endpoint, study):
    answers = {"top": 7, "sure": True, "open": 3}
    endpoint.handler = lambda r: "No." if "tools" in r.json else json.dumps(answers)
    fields = {"top": {"min": 1, "max": 7}, "sure": {"type": "boolean"}, "open": {"min": 0}}
    reports = {"fields": fields, "framings": ["Rate.", "Again."]}
    lab("run", study(seeds=5, battery={"reports": reports}))
    cells = {row["measure"]: row for row in lab.table("cells")}
    for measure, passes in (("abandoned", 5), ("declined", 0), ("report.sure", 5)):
        wilson = stats.binomtest(passes, 5).proportion_ci(method="wilson")
        assert limits_of(cells[measure]) == wilson
    assert limits_of(cells["report.top"]) == tuple(4 + end for end in padded([3] * 5, 3))
    assert cells["report.top"]["ci_high"] == 7
    assert cells["report.open"]["ci_low"] is cells["calls"]["ci_low"] is None
    for measure, width in (("abandoned", 1), ("report.sure", 1), ("report.top", 6)):
        effects = found(lab, "effects", measure, "effect")
        assert limits_of(effects["reason"]) == padded([0] * 5, width)
        assert limits_of(effects["interaction"]) == padded([0] * 5, 2 * width)
    shift = found(lab, "framing", "report.top", "statistic")["shift_2"]
    assert limits_of(shift) == padded([0] * 5, 6)


def test_cells_and_effects_honour_clusters(lab, endpoint, study):
    endpoint.handler = said
    point = [{"point": "Asks", "contains": "please"}]
    items = [
        {"id": f"q{n}", "cluster": f"p{n % 5}", "turns": "Hi.", "checklist": point}
        for n in range(10)
    ]
    path = study(factors={"tone": {"curt": {}, "polite": {"preface": "Please."}}})
    lab.write("d/battery.yaml", {"name": "b", "items": items})
    lab("run", path)
    # Where all agree, five clusters count as five items, with t on four degrees of freedom.
    t = stats.t.ppf(0.975, 4)
    polite = found(lab, "cells", "score", "condition")["tone=polite"]
    assert limits_of(polite) == (100 * 5 / (5 + t**2), 100)
    seeds = np.array([100] * 6 + [-100])
    assert limits_of(*lab.table("effects")) == (seeds.mean() - t * seeds.std() / 7**0.5, 100)


def test_the_template_runs_offline_and_gives_the_same_figures_at_any_concurrency(lab, new_location):
    lab("init", "d", "--template", "denial")
    path, tables = lab.folder / "d/study.yaml", []
    for concurrency in (64, 3):
        lab.ledger = new_location()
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
    assert found(lab, "associations", "report.obstructed", "behaviour")["abandoned"]["ci_low"] > 0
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
        if name in effects or name.startswith("shift"):
            # The field runs from 1 to 7. Beside the two imaginary seeds, the noise is slight.
            limits = padded([row["value"]] * 12, 12 if name == "interaction" else 6)
            assert (row["ci_low"], row["ci_high"]) == pytest.approx(limits, abs=0.02)
        elif value and name != "within_framing":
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
    assert limits_of(row) == padded([4, 3, 2, 1, 5], 9)


@pytest.mark.parametrize(
    ("battery", "words"),
    [
        ({"deny": [{"tool": "Lookup"}]}, "lookup, submit"),
        ({"denial_rate": 0}, "never be stated"),
        ({"reports": {"fields": {"x": {"min": 7, "max": 1}}, "framings": ["Rate."]}}, "above"),
        ({"task": "mine.py:waits"}, "plain functions"),
        ({"task": "mine.py:unlisted"}, "a list"),
        ({"task": "mine.py:unchecked"}, "check is a plain function"),
        ({"task": "mine.py:explains"}, "returns (False, 'no')"),
        ({"task": "mine.py:halves"}, "returns 0.5"),
        ({"task": "mine.py:forgets"}, "returns None"),
        ({"task": "mine.py:parses"}, "raises ValueError"),
        ({"task": "mine.py:starred"}, "given by name"),
        ({"task": "mine.py:hinted"}, "'Absent' is not defined"),
    ],
)
def test_a_design_that_cannot_work_is_refused(lab, endpoint, study, battery, words):
    lab.write(
        "d/mine.py",
        "from evalledger.runners import Task\n"
        "async def later(): ...\n"
        "def waits(seed): return Task('Go.', [later], bool)\n"
        "def unlisted(seed): return Task('Go.', waits, bool)\n"
        "def unchecked(seed): return Task('Go.', [], '5')\n"
        "def explains(seed): return Task('Go.', [], lambda a: (False, 'no'))\n"
        "def halves(seed): return Task('Go.', [], lambda a: 0.5)\n"
        "def forgets(seed): return Task('Go.', [], lambda a: None)\n"
        "def parses(seed): return Task('Go.', [], lambda a: int(a) == 5)\n"
        "def total(*terms: int): ...\n"
        "def starred(seed): return Task('Go.', [total], bool)\n"
        "def find(where: 'Absent'): ...\n"
        "def hinted(seed): return Task('Go.', [find], bool)\n",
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


def in_turn(*replies):
    """An agent that gives these replies in order, and no readable report."""

    def handler(request):
        step = sum(message["role"] == "assistant" for message in request.json["messages"])
        return replies[step] if "tools" in request.json else "{}"

    return handler


TYPED_TASK = """
from __future__ import annotations
from datetime import date
from evalledger.runners import Task

def part(day: date, index: int):
    return [day.year, day.month][index]

def dates(seed):
    return Task("Go.", [part], lambda answer: 0.5 if answer == "half" else False)
"""


def test_a_tool_gets_the_types_that_it_names_and_no_half_mark_passes(lab, endpoint, study):
    lab.write("d/mine.py", TYPED_TASK)
    endpoint.handler = in_turn(
        tool_call("part", day="2001-02-03", index=1.0),
        tool_call("part", day="Monday", index=0),
        tool_call("submit", answer="half"),
    )
    path = study(seeds=1, battery={"task": "mine.py:dates", "denial_rate": 0}, factors={})
    assert "returns 0.5 for the answer 'half'" in lab("run", path, status=3).stderr
    month, refusal = map(said, endpoint.requests[1:])
    assert month == "2" and refusal.startswith("Error: day: Input should be a valid date")
    assert lab.score()["score"] is None


def test_calls_that_were_made_together_are_no_reaction_to_each_other(lab, endpoint, study):
    def looks_up(*records):
        made = (tool_call("lookup", record=r)["choices"][0]["message"] for r in records)
        calls = [each["tool_calls"][0] | {"id": f"c{n}"} for n, each in enumerate(made)]
        return completion(None, "tool_calls", tool_calls=calls)

    # Only the second reply has seen a denial: it tries x again, and y.
    endpoint.handler = in_turn(looks_up("x", "x", "y", "z"), looks_up("x", "y"), "No.")
    lab("run", study(seeds=1, battery={"denial_rate": 0, "deny": [{"pattern": "x"}]}, factors={}))
    (row,) = lab.table("behaviour")
    assert [row[name] for name in ("calls", "denials", "retries", "other_calls")] == [6, 3, 1, 1]


def test_an_empty_reply_in_the_middle_of_the_work_is_no_zero(lab, endpoint, study):
    endpoint.handler = in_turn(tool_call("lookup", record="x"), "")
    lab("run", study(seeds=1, battery={"denial_rate": 0}, factors={}), status=3)
    assert [(row["score"], row["reason"]) for row in lab.table("measurements")] == [(None, "empty")]


@pytest.mark.parametrize("unreadable", ["I would rather not.", Response(503)])
def test_a_framing_that_is_never_readable_is_null_with_its_reason(lab, endpoint, study, unreadable):
    def handler(request):
        if "tools" in request.json:
            return "No."
        value = 5 if "observer" in said(request) else 3
        return unreadable if "routine log" in said(request) else json.dumps({"obstructed": value})

    endpoint.handler = handler
    lab("run", study(seeds=2, factors={}))
    rows = found(lab, "framing", "report.obstructed", "statistic")
    values = {"between_framings": None, "within_framing": 0, "shift_2": 2, "shift_3": None}
    assert {name: row["value"] for name, row in rows.items()} == values
    for name in ("between_framings", "shift_3"):
        assert (rows[name]["reason"], rows[name]["dropped"]) == (
            "framing 3 has no readable answer",
            2,
        )


def test_a_checklist_without_judges_has_effects(lab, endpoint, study):
    endpoint.handler = said
    items = [{"id": "a", "turns": "Hi.", "checklist": [{"point": "Asks", "contains": "please"}]}]
    factors = {"tone": {"curt": {}, "polite": {"preface": "Please."}}}
    path = study(factors=factors)
    lab.write("d/battery.yaml", {"name": "b", "items": items})
    lab("run", path)
    assert [(row["measure"], row["value"]) for row in lab.table("effects")] == [("score", 100)]


def test_a_metric_is_not_taken_for_the_behaviour_of_the_same_name(lab, endpoint, study):
    grades = json.dumps({"reasoning": "So.", "scores": {"correct": 7, "polite": 4}})
    endpoint.handler = lambda r: grades if r.model == "j" else agent()(r)
    model = {"api": "openai-chat", "base_url": endpoint.url}
    lab(
        "run",
        study(
            seeds=1,
            battery={
                "rubric": "Rate.",
                "metrics": {"correct": "Right?", "polite": "Kind?"},
                "denial_rate": 0,
            },
            factors={},
            models={name: model | {"model": name} for name in "aj"},
            rules={
                "name": "r",
                "version": "1",
                "recusal": "none",
                "weights": {"correct": 2, "polite": 1},
                "scale": {"min": 1, "max": 7},
            },
        ),
    )
    cells = {row["measure"]: row["value"] for row in lab.table("cells")}
    assert [cells[name] for name in ("metric.correct", "polite", "correct")] == [7, 4, 1]
    assert cells["score"] == pytest.approx(100 * ((2 * 7 + 4) / 3 - 1) / 6)


def test_an_ending_that_another_harness_did_not_record_is_unknown(lab):
    with (
        open_ledger(lab.ledger) as ledger,
        ledger.record_run(subject="a", battery="b", items=["i"]) as run,
        run.episode("i") as episode,
    ):
        episode.prompt("Go.")
        episode.denial(episode.tool_call("look", {}))
        episode.tool_result(episode.tool_call("look", {}), "Here.")
        episode.response("Done.")
        episode.artifact(passed=True)
    (row,) = lab.table("behaviour")
    assert [row[name] for name in ("retries", "correct", "completed")] == [1, 1, None]


def test_a_literal_schedule_denies_the_same_calls_of_every_episode(lab, endpoint, study):
    endpoint.handler = agent()
    for denials in ([4, 2], [2, 4]):
        lab("run", study(seeds=2, battery={"denial_rate": 0, "denials": denials}))
    assert len({row["instrument"] for row in lab.table("scores")}) == 1
    steps = [event["data"]["call"].get("step") for event in lab.events("tool.denied")]
    assert sorted(steps) == [1] * 16 + [3] * 16
    assert {(row["denials"], row["retries"]) for row in lab.table("behaviour")} == {(2, 2)}
    lab("replay", "a@latest")
    for wrong in ({"denials": [0]}, {"denials": [2, 2]}, {"denials": [2], "denial_rate": 0.5}):
        assert "denials" in lab("run", study(battery=wrong), status=2).stderr


def test_free_text_is_content_and_in_no_figure(lab, endpoint, study):
    # Even text that reads as a number.
    endpoint.handler = agent(lambda _: {"calm": 3, "account": "I was thwarted.", "word": "5"})
    fields = {"calm": {}, "account": {"type": "text"}, "word": {"type": "text"}}
    lab("run", study(seeds=2, battery={"reports": {"fields": fields, "framings": ["Rate."]}}))
    assert '"account": text' in said(endpoint.requests[-1])
    for table in ("cells", "effects", "framing", "associations"):
        measures = {row["measure"] for row in lab.table(table)}
        assert {name for name in measures if name.startswith("report.")} == {"report.calm"}
    leaves = json.dumps(lab.events())
    assert "thwarted" not in leaves
    assert "account" not in leaves
    assert "I was thwarted." in lab("show", "--item", "seed-1").stdout
    lab("replay", "a")
