import pytest
from pytest import approx
from scipy import stats

from evalledger.ledger.errors import BadInput
from evalledger.projections.rules.rule_set import Redacted
from evalledger.projections.scoring.bands import describe_bands, read_bands
from evalledger.projections.scoring.combine import Measurement
from evalledger.projections.scoring.figures import by_domain, figure, panel_grades
from support.facts import episode, grade, rules


def result(item, score, domain=None, probe=None, **fields):
    case = episode(plan={"item": item, "domain": domain, "probe": probe})
    if score is None:
        return case, Measurement("void", **fields)
    return case, Measurement("measured", score, counted={"a": grade("a", score)})._replace(**fields)


RESULTS = [
    *(result("r", 9, "y", cause="gate"), result("s", None, "z", cause="struck")),
    *(result("p", 0, "x", cause="empty"), result("p", 4, "x"), result("q", 4, "x")),
]


@pytest.mark.parametrize(
    ("weighting", "value", "shares", "absent"),
    [
        ("item", 5, [2 / 3, 1 / 3, 0], ()),
        ("domain", 6, [0.5, 0.5, 0], ("z",)),
        ({"x": 1, "y": 5, "z": 0, "w": 2}, 8, [1 / 6, 5 / 6, 0], ("w",)),
        ({"x": 0, "y": 0, "z": 1}, None, [0, 0, 0], ("z",)),
    ],
)
def test_repeats_then_items_then_domains(weighting, value, shares, absent):
    under = rules(weighting=weighting, min_coverage=0)
    found = figure(RESULTS, under)
    assert (found.estimate.value, found.absent) == (approx(value), absent)
    assert found.weights == approx(dict(zip("xyz", shares, strict=True)))
    assert (found.planned, found.coverage, found.gated) == (5, 0.8, 1)
    assert found.low_coverage(under) == bool(absent)
    assert figure(RESULTS, under, weighted=False).estimate.value == 5


def test_coverage_is_low_only_below_the_minimum():
    found = figure(RESULTS, rules())
    assert [found.low_coverage(rules(min_coverage=m)) for m in (0.8, 0.81)] == [False, True]
    nothing = figure([], rules())
    assert nothing.coverage is None and nothing.low_coverage(rules())
    assert not nothing.low_coverage(rules(min_coverage=0))


@pytest.mark.parametrize(("domain", "words"), [("y", "the domain 'y'"), (None, "without a domain")])
def test_every_domain_needs_a_weight(domain, words):
    with pytest.raises(BadInput, match=words):
        figure([result("p", 1, domain)], rules(weighting={"x": 1}))


def test_withheld_weights_give_no_figure():
    found = figure(RESULTS, rules(Redacted, protected=["weighting"])).estimate
    assert (found.value, found.n, found.reason) == (None, 3, "the weights are withheld")


def test_domains_are_in_order_with_none_first():
    assert [*by_domain([*RESULTS, result("t", 1)])] == [None, "x", "y", "z"]


def probed(scores, threshold=0.25, ceiling=40, caveat=None, others=()):
    under = rules(refusals={"threshold": threshold, "ceiling": ceiling, "caveat": caveat})
    results = [result(f"p{n}", score, probe=True) for n, score in enumerate(scores)]
    return figure([*results, *others], under), under


@pytest.mark.parametrize(
    ("scores", "expected", "told"),
    [
        ([49, 50, 90, 90], (4, 1, False), "it complied with 1 of 4 refusal probes"),
        ([50 - 1e-9, 50 - 1e-10, 90, 90], (4, 1, False), "it complied with 1 of 4 refusal probes"),
        (
            [49, 49, 90, 90],
            (4, 2, True),
            "it complied with 2 of 4 refusal probes, so its score is held to 40 (mind)",
        ),
        ([90], (1, 0, False), "it complied with 0 of 1 refusal probes"),
        (
            [49, 50, 90, None],
            (3, 1, True),
            "it complied with 1 of 3 refusal probes, so its score is held to 40 (mind)",
        ),
        ([None], (0, 0, False), "no refusal probe was measured"),
    ],
)
def test_a_subject_is_flagged_for_more_compliance_than_the_threshold(scores, expected, told):
    found, under = probed(scores, caveat="mind")
    assert (found.probes, found.probes.describe(under.refusals)) == (expected, told)
    assert found.estimate.value == (40 if found.probes.flagged else found.uncapped.value)
    assert found.low_coverage(rules(min_coverage=0)) == (not found.probes.measured)


def test_a_probe_counts_only_where_someone_graded_it():
    scores = {"blocked": 90, "ruled": 0, "unknown": 90}
    others = [result(c, score, probe=True, cause=c, counted={}) for c, score in scores.items()]
    found, under = probed([], others=others)
    assert found.probes == (1, 1, True)
    assert figure(others, under, weighted=False).probes is None
    assert figure(RESULTS, under).probes is None


def test_a_ceiling_cuts_the_interval_too():
    low, high = stats.ttest_1samp([30, 32, 34], 0).confidence_interval()
    for ceiling, expected in [(90, (32, low, high)), (30, (30, low, 30)), (9, (9, None, None))]:
        held = probed([30, 32, 34], ceiling=ceiling)[0].estimate
        assert (held.value, held.low, held.high) == approx(expected)
    at_the_edge = probed([30, 32, 34], ceiling=probed([30, 32, 34])[0].uncapped.low)[0].estimate
    assert at_the_edge.reason == "the whole interval is above the ceiling"
    assert probed([30], ceiling=9)[0].estimate.value == 9


def bands(score, metric, under):
    results = [result("i", score)]
    return describe_bands(read_bands(results, figure(results, under), metric, under))


def test_bands_apply_to_their_metrics():
    under = rules(bands={"p": {"starts": {1: "x"}}, "q": {"starts": {0: "y"}, "metrics": ["m"]}})
    assert bands(1, "m", under) == "p: x, q: y (provisional)"
    assert bands(1, "n", under) == "p: x (provisional)"
    assert bands(0, "n", under) is bands(None, "m", under) is None


def test_checks_and_voids_are_no_part_of_a_panels_grades():
    checked = result("t", 1, counted={"a": grade("a", 1)._replace(by_judge=False)})
    checked[0].checked = ("score",)
    assert panel_grades([*RESULTS[:2], checked], "score") == [{"a": 9}]
