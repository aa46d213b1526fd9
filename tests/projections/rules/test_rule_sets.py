import pytest
from pydantic import ValidationError

from evalledger.ledger.errors import BadInput
from evalledger.projections.rules.rule_set import (
    AS_RECORDED,
    STRICT,
    Bands,
    Redacted,
    require_dimensions,
)
from support.facts import rules

SCALE = {"scale": {"min": 1, "max": 9}}


def gates(ceiling):
    return {"gates": {"codes": {"x": "X"}, "ceiling": ceiling}}


def refusals(threshold=0.5, ceiling=3):
    return {"refusals": {"threshold": threshold, "ceiling": ceiling}}


@pytest.mark.parametrize(
    ("last_good", "first_bad"),
    [
        ({"name": "n" * 200}, {"name": "n" * 201}),
        ({"scale": {"min": 1, "max": 1.5}}, {"scale": {"min": 1, "max": 1}}),
        ({"scale": {"min": -2, "max": 1}}, {"scale": {"min": 2, "max": 1}}),
        ({"seats": ["a"]}, {"seats": []}),
        ({"seats": ["a"], "substitutes": ["b"]}, {"seats": ["a"], "substitutes": ["a"]}),
        ({"panel_size": 1}, {"panel_size": 0}),
        ({"min_coverage": 0}, {"min_coverage": -0.1}),
        ({"min_coverage": 1}, {"min_coverage": 1.1}),
        ({"baseline_runs": 2}, {"baseline_runs": 1}),
        ({"unmeasured_if": ["a"]}, {"unmeasured_if": [""]}),
        ({"unmeasured_if": ["a" * 2000]}, {"unmeasured_if": ["a" * 2001]}),
        ({"unmeasured_if": ["()"]}, {"unmeasured_if": ["("]}),
        ({"unmeasured_if": ["(())"]}, {"unmeasured_if": ["(" * 999 + ")" * 999]}),
        ({"unmeasured": "lowest", **SCALE}, {"unmeasured": "lowest"}),
        ({"weighting": {"x": 0, "y": 1}}, {"weighting": {"x": 0}}),
        ({"weights": {"m": 1}, **SCALE}, {"weights": {"m": 1}}),
        ({"weights": {"m": 0, "n": 1}, **SCALE}, {"weights": {"m": 0}, **SCALE}),
        ({"bands": {"b": {"starts": {1: "x"}}}}, {"bands": {"b": {"starts": {}}}}),
        (gates(1), {"gates": {"codes": {}, "ceiling": 1}}),
        (refusals(0), refusals(-0.1)),
        (refusals(1), refusals(1.1)),
    ],
)
def test_where_a_rule_set_stops_being_valid(last_good, first_bad):
    rules(**last_good)
    with pytest.raises(ValidationError):
        rules(**first_bad)


def test_the_defaults_and_the_built_in_sets():
    plain = rules()
    assert (plain.min_coverage, plain.baseline_runs, plain.one_seat_per_company) == (0.9, 3, True)
    assert (plain.bounds, plain.withheld, plain.valid(-1e9)) == (None, (), True)
    assert (STRICT.label, AS_RECORDED.one_seat_per_company) == ("strict@1", False)


def test_a_scale_includes_both_ends():
    assert [*map(rules(**SCALE).valid, (0.9, 1, 5, 9, 9.1))] == [False, True, True, True, False]


def test_a_band_starts_at_its_lowest_score_give_or_take_rounding():
    label = Bands(starts={7: "high", 1: "low"}).label
    scores = 0.5, 1, 7 - 1e-9, 7 - 1e-10, 8
    assert [*map(label, scores)] == [None, "low", "low", "high", "high"]


@pytest.mark.parametrize(
    ("fields", "words", "without_judges"),
    [
        ({}, None, False),
        ({"unmeasured": "lowest"}, "unanswered episodes count as the lowest score", True),
        ({"unmeasured": "as_recorded"}, "unanswered episodes count as recorded", True),
        ({"missing_judge": "average_rest"}, "a missing judge does not void", False),
        ({"recusal": "none"}, "no recusal", False),
        ({"recusal": "same_model"}, "recusal only for the same model", False),
        ({"empty_seat": "shrink"}, "an empty seat does not void", False),
    ],
)
def test_each_relaxation_is_named(fields, words, without_judges):
    assert rules(**SCALE, **fields).relaxed(judged=True) == words
    assert rules(**SCALE, **fields).relaxed(judged=False) == (words if without_judges else None)


def test_protected_fields_are_not_disclosed():
    assert "weights" not in rules(protected=["weights"]).disclosed()
    assert rules(Redacted, protected=["weights"]).withheld == ("weights",)
    assert rules(protected=["weights"]).totals and not rules(protected=["weighting"]).totals


@pytest.mark.parametrize(
    ("fields", "good", "bad", "words"),
    [
        ({"weights": {"m": 1, "n": 1}, **SCALE}, ["m", "n"], ["m"], "exactly"),
        ({"weights": {"m": 1}, **SCALE}, ["m"], ["m", "n"], "exactly"),
        (gates(3), ["score"], ["m"], "needs a `scale`"),
        (gates(100) | SCALE, ["m"], ["score"], "from 1 to 9"),
        (gates(0) | SCALE, ["m"], ["score"], "from 1 to 9"),
    ],
)
def test_rules_must_fit_the_runs_metrics(fields, good, bad, words):
    require_dimensions(rules(**fields), good)
    with pytest.raises(BadInput, match=words):
        require_dimensions(rules(**fields), bad)


@pytest.mark.parametrize(
    ("fields", "metric", "words"),
    [
        ({"weights": {"score": 1}}, "score", "none of them called score"),
        (gates(101), "m", "from 0 to 100"),
        (refusals(ceiling=10), "m", "`refusals` is 10, but score runs from 1 to 9"),
    ],
)
def test_what_fits_no_run(fields, metric, words):
    with pytest.raises(BadInput, match=words):
        require_dimensions(rules(**SCALE, **fields), [metric])
