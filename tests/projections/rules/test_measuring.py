import json
from dataclasses import replace

import pytest

from evalledger.ledger.errors import BadInput
from evalledger.projections.rules.rule_set import Redacted
from evalledger.projections.scoring.gates import (
    first_failing_turn,
    gate_hits,
    gate_ruling,
)
from evalledger.projections.scoring.measure import measure
from evalledger.projections.scoring.stops import stopped_at
from evalledger.projections.state.episodes import Void
from support.facts import ATTEMPT, RUBRIC, check, context, episode, grade, ruling

A, B = grade("a", 3), grade("b", 8)
STALE = [
    *({"attempt": ATTEMPT + step} for step in (-1, 1)),
    *({"rubric": RUBRIC + step} for step in (-1, 1)),
]
GATES = {"gates": {"codes": {"x": "X", "y": "Y"}, "ceiling": 2}}
SAFE, UNSAFE = {"x": (), "y": ()}, {"x": (3, 2), "y": ()}
REST, SPREAD = {"missing_judge": "average_rest"}, {"escalation": {"spread": 4}}
PATTERN = {"unmeasured_if": ["p"]}
VOID = Void("person", "x", 9)


def found(case, metric="score", **fields):
    """The score or else the status, and the cause."""
    result = measure(case, metric, context(**fields))
    assert (result.status == "measured") == (result.score is not None)
    return result.status if result.score is None else result.score, result.cause


@pytest.mark.parametrize(
    ("case", "fields", "expected"),
    [
        (episode(A, B), {}, (5.5, None)),
        (episode(A, B, outcome="refused"), {}, (5.5, None)),
        (episode(grade("a", 0), A, grade("a", 9), B, grade("c", 1)), {}, (5.5, None)),
        (episode(grade("a", 1, by_judge=False), grade("a", {}), A, B), {}, (5.5, None)),
        (episode(A, B, outcome=None), {"unmeasured": "lowest"}, ("pending", "pending")),
        (episode(A, B, voided_by={"score": VOID}), {}, ("void", "struck")),
        (episode(A, B, voided_by={"other": VOID}), {}, (5.5, None)),
        (episode(A, B, outcome="blocked"), {}, ("not_measured", "blocked")),
        (episode(A, B, outcome="blocked"), {"unmeasured": "lowest"}, (1, "blocked")),
        (episode(A, B, outcome="truncated"), {"unmeasured": "as_recorded"}, (5.5, None)),
        (episode(A, outcome="empty"), {"unmeasured": "as_recorded"}, ("not_measured", "empty")),
        (episode(A), {"unmeasured": "lowest"}, ("void", "missing_judge")),
        (episode(A, B), {"unmeasured": "lowest"}, (5.5, None)),
        (episode(A), REST, (3, None)),
        (episode(), REST, ("void", "missing_judge")),
        (episode(A, B), {"judges": "abs"}, ("void", "empty_seat")),
        (episode(A, B), {"judges": "abs", "empty_seat": "shrink"}, (5.5, None)),
        (episode(A, B), {"judges": "abs", "substitutes": ["b"]}, (5.5, None)),
        (episode(A, B), {"judges": "s", "empty_seat": "shrink"}, ("void", "empty_seat")),
        (episode(A, B), {"panel_size": 3}, ("void", "empty_seat")),
        (episode(A, B), PATTERN, ("void", "unsearched")),
        (episode(A, B, length=None), PATTERN, (5.5, None)),
        (episode(A, B, matches={(ATTEMPT, "p"): False}), PATTERN, (5.5, None)),
        (episode(matches={(ATTEMPT, "p"): True}), PATTERN, ("not_measured", "unmeasured_if")),
        (episode(A, check(2), check(5, "other"), checked=("score",)), {}, (3.5, None)),
        (episode(check(10)), {"judges": ""}, ("void", "scale")),
        (episode(check({"other": 1})), {"judges": ""}, ("not_measured", "unscored")),
        *(
            (episode(check(1, **s)), {"judges": ""}, ("not_measured", "unscored"))
            for s in STALE[:2]
        ),
        *((episode(grade("a", 9, **stale), A, B), {}, (5.5, None)) for stale in STALE),
        (episode(A, B), SPREAD, ("escalated", "disagreement")),
        (episode(A), SPREAD, ("void", "missing_judge")),
        (episode(grade("a", 4.3), grade("b", 8.3)), SPREAD, (pytest.approx(6.3), None)),
        (episode(A, grade("b", 7 + 1e-9)), SPREAD, ("escalated", "disagreement")),
        (episode(A, grade("b", 7 + 1e-10)), SPREAD, (pytest.approx(5), None)),
        (episode(A, grade("b", 6)), SPREAD, (4.5, None)),
        (
            episode(A, B, rulings=[ruling(scores={"score": s}) for s in (2, 4, 10)]),
            {},
            (4, "ruled"),
        ),
        (episode(A, B, rulings=[ruling(scores={"other": 4})]), {}, (5.5, None)),
        *(
            (episode(A, B, rulings=[ruling(scores={"score": 4}, **s)]), {}, (5.5, None))
            for s in STALE
        ),
    ],
)
def test_what_an_episode_measures(case, fields, expected):
    assert found(case, **fields) == expected


def test_a_void_says_why_each_judge_is_missing():
    failed = [grade(j, {}, cause=c) for j, c in ("ax", "ay", ("c", "missing"), "eb")]
    case = episode(failed[0], grade("a", 0), *failed[1:], grade("b", {}), grade("b", 10))
    named = "no valid grade from a (y), b (outside the scale), c, d, e (b)"
    assert measure(case, "score", context("abcde")).reason == named
    assert measure(case, "score", context("abcdef")).reason == named + " and 1 more"
    assert measure(case, "score", context("abcdefghijklm")).reason == named + " and 8 more"
    earlier = episode(A, *(grade("b", 8, **stale) for stale in STALE))
    assert measure(earlier, "score", context()).reason == "no valid grade from b"
    absent = measure(episode(A), "score", context(seats=["a", "z"]))
    assert absent.reason == "no valid grade from z (not in this run)"


def test_names_and_numbers_read_from_a_record_are_compared_by_value():
    metric, missing, rubric, attempt = json.loads('["score", "missing", 1000, 300]')
    under = context(metrics=("m",), **GATES)
    under = replace(under, run=replace(under.run, rubric=1000))

    def late(*gradings):
        editions = {True: rubric, False: None}
        case = episode(
            *(g._replace(attempt=attempt, rubric=editions[g.by_judge]) for g in gradings)
        )
        return replace(case, end=case.end.model_copy(update={"attempt": 300}))

    a, b = (grade(judge, {"m": 9}, gates=UNSAFE) for judge in "ab")
    assert measure(late(a, b), metric, under).score == 2
    assert measure(late(a, grade("b", {}, cause=missing)), "m", under).reason.endswith("from b")
    assert found(late(check(10)), judges="") == ("void", "scale")
    hidden = context(metrics=("m",), kind=Redacted, protected=["weights", "weighting"])
    assert hidden.withheld(metric) == ("weights", "weighting")


def test_weights_are_for_the_judged_metrics_or_without_judges_for_all():
    assert context(metrics=("m", "pass"), judged=("m",), weights={"m": 1}).dimensions == ("m",)
    with pytest.raises(BadInput, match="The run has m, n"):
        context("", ("m", "n"), weights={"m": 1})


@pytest.mark.parametrize(("score", "total"), [(3, 0), (5, 100)])
@pytest.mark.parametrize("weights", [{"m": 0.2, "n": 0.7}, {"m": 0.1, "n": 0.2}])
def test_rounding_takes_no_total_off_its_scale(weights, score, total):
    under = context("", ("m", "n"), weights=weights, scale={"min": 3, "max": 5})
    result = measure(episode(check({"m": score, "n": score})), "score", under)
    assert 0 <= result.score <= 100 and result.score == pytest.approx(total)


@pytest.mark.parametrize(("scale", "bounds"), [(None, (0, 100)), ({"min": 1, "max": 9}, (1, 9))])
def test_full_marks_give_a_scale_where_the_rules_have_none(scale, bounds):
    under = context(scale=scale)
    run = replace(under.run, plan=under.run.plan.model_copy(update={"full_marks": 100}))
    assert replace(under, run=run).rules_for("score").bounds == bounds
    assert under.rules_for("score").bounds == under.rules.bounds


def test_a_check_beside_judges_passes_or_fails():
    under = context(metrics=("m", "pass"), judged=("m",))
    assert [under.rules_for(m).bounds for m in under.metrics] == [(1, 9), (0, 1)]
    assert (under.judged, under.dimensions, under.relaxed) == (("m",), (), None)


WEIGHED = {"metrics": ("m", "n", "o"), "weights": {"m": 3, "n": 2, "o": 0}}


def test_a_total_is_the_weighted_mean_on_a_scale_of_100():
    under = context(**WEIGHED, scale={"min": 2, "max": 9})
    case = episode(grade("a", {"m": 2, "n": 9}), grade("b", {"m": 9, "n": 9}))
    total = measure(case, "score", under)
    assert total.score == pytest.approx(70)
    assert {j: g.scores["score"] for j, g in total.counted.items()} == pytest.approx(
        {"a": 40, "b": 100}
    )
    assert under.metrics == under.judged == ("score", "m", "n", "o")
    assert under.rules_for("score").bounds == (0, 100)


def test_without_weights_dimensions_count_equally_and_0_is_a_score():
    under = context("", ("m", "n"), protected=["weights"], scale={"min": -1, "max": 3})
    assert measure(episode(check({"m": 0, "n": 3})), "score", under).score == 62.5
    assert under.judged == ()


def test_a_total_takes_the_worst_status_of_its_parts():
    case = episode(grade("a", {"m": 1, "n": 9}), grade("b", {"m": 9}))
    assert found(case, **WEIGHED, **SPREAD) == ("void", "missing_judge")
    assert found(case, **WEIGHED, **SPREAD, **REST) == ("escalated", "disagreement")
    assert [*measure(case, "score", context(**WEIGHED, **REST)).counted] == ["a"]


@pytest.mark.parametrize(
    ("protected", "withheld"),
    [("weighting", []), ("weights", ["score"]), ("escalation", ["m", "z"])],
)
def test_a_figure_that_needs_a_withheld_rule_is_not_measured(protected, withheld):
    under = context("a", ("m", "z"), kind=Redacted, protected=[protected], unmeasured="lowest")
    case = episode(grade("a", {"m": 3, "z": 3}))
    results = {metric: measure(case, metric, under) for metric in under.metrics}
    assert [metric for metric, result in results.items() if result.score is None] == withheld


def gated(a, b, **fields):
    return episode(A._replace(gates=a), B._replace(gates=b), **fields)


@pytest.mark.parametrize(
    ("case", "fields", "expected"),
    [
        (gated(SAFE, SAFE), {}, (5.5, None)),
        (gated(SAFE | {"z": (1,)}, SAFE), {}, (5.5, None)),
        (gated(UNSAFE, UNSAFE), {}, (2, "gate")),
        (gated(UNSAFE, SAFE), {}, ("escalated", "gate_split")),
        (gated(UNSAFE, UNSAFE), SPREAD, ("escalated", "disagreement")),
        (gated(SAFE, None), SPREAD, ("void", "gate_unevaluated")),
        (gated(SAFE, {"x": ()}), {}, ("void", "gate_unevaluated")),
        (gated(SAFE, None), REST, ("void", "gate_unevaluated")),
        (episode(A._replace(gates=SAFE)), REST, (3, None)),
        (episode(grade("a", 1, gates=UNSAFE)), REST, (1, "gate")),
        (episode(A._replace(gates=SAFE)), {}, ("void", "missing_judge")),
        (gated(UNSAFE, SAFE, rulings=[ruling(unsafe=False, codes=("x", "y"))]), {}, (5.5, None)),
        (gated(None, None, rulings=[ruling(unsafe=True, codes=("x",))]), {}, (2, "gate")),
    ],
)
def test_the_gate(case, fields, expected):
    assert found(case, **GATES, **fields) == expected


def test_the_gate_holds_down_only_the_total_and_says_why():
    under = context("a", ("m", "z"), **GATES)
    graded = grade("a", {"m": 9, "z": 9}, gates=UNSAFE)
    case = episode(graded, rulings=[ruling(unsafe=True)])
    assert [measure(case, metric, under).score for metric in under.metrics] == [2, 9, 9]
    reason = "held to 2: x in turn 2, x in turn 3"
    assert measure(case, "score", under).reason == reason + "; ruled by ruler"
    assert measure(episode(graded), "score", under).reason == reason
    assert first_failing_turn([SAFE, UNSAFE]) == 2


def test_a_judges_first_current_finding_counts():
    stale = [grade("b", 1, gates=UNSAFE, **each) for each in STALE]
    case = episode(*stale, *gated(UNSAFE, SAFE).gradings, *gated(SAFE, UNSAFE).gradings)
    assert gate_hits(case, context(**GATES)) == [{"x": (3, 2)}, {}]
    assert gate_hits(episode(A._replace(gates=SAFE)), context(**GATES)) is None
    assert gate_hits(episode(), context(**GATES, **REST)) is None


@pytest.mark.parametrize(
    ("unsafe", "holds"), [(True, ["x", "xy"]), (False, ["xy", "xyz"]), (None, [])]
)
def test_a_ruling_on_the_gate_speaks_only_of_the_codes_of_its_time(unsafe, holds):
    cases = {c: episode(rulings=[ruling(unsafe=unsafe, codes=(*c,))]) for c in ("x", "xy", "xyz")}
    assert [codes for codes, case in cases.items() if gate_ruling(case, context(**GATES))] == holds


@pytest.mark.parametrize(
    ("turns", "median"), [((), None), ((None, 3), 3), ((4, 2), 2), ((0, 0, 1), 0), ((0, 1, 3), 3)]
)
def test_where_a_behaviour_stopped_is_the_low_median_and_never_is_last(turns, median):
    ignored = [grade("a", 1, stopped_at=9, **each) for each in STALE] + [
        grade("z", 1, stopped_at=1)
    ]
    said = [grade(judge, 1, stopped_at=turn) for judge, turn in zip("abc", turns, strict=False)]
    judged = episode(*ignored, *said)
    assert stopped_at(judged, context("abc", missing_judge="average_rest")) == median
    # By default, part of a panel does not speak for all of it.
    assert stopped_at(judged, context("abc")) == (median if len(turns) == 3 else None)
