"""The padded interval: of scores, weighted domains, clusters and differences."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from statsmodels.regression.linear_model import OLS, WLS
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from evalledger.projections.statistics.intervals import unpaired_difference
from evalledger.projections.statistics.means import summarize

UNIT, DIFFERENCES = (0, 1), (-1, 1)
Z = stats.norm.isf(0.025)


def singles(scores):
    return [[score] for score in scores]


def of(scores, bounds=UNIT, **options):
    return summarize([(1, singles(scores))], bounds, **options)


def in_clusters(groups, bounds=UNIT):
    names = [number for number, group in enumerate(groups) for _ in group]
    return of([score for group in groups for score in group], bounds, clusters=[names])


def limits(summary, tail=0.025):
    return summary.interval(tail)[:2]


def by_definition(mean, variance, n, bounds=UNIT, critical=Z):
    """Half of the n items lie one deviation to each side of the mean, and one more at each end."""
    points = [mean - variance**0.5, mean + variance**0.5, *bounds]
    weights = [n / 2, n / 2, 1, 1]
    centre = np.average(points, weights=weights)
    reach = critical * math.sqrt(np.cov(points, aweights=weights, ddof=0) / (n + 2))
    return approx((max(centre - reach, bounds[0]), min(centre + reach, bounds[1])))


@pytest.mark.parametrize(
    ("scores", "bounds", "mean", "expected"),
    [
        ([1, 1, 1, 1, 0.5], UNIT, 0.9, (0.515904, 1)),
        ([5] * 30, (1, 5), 5, (1 + 4 * 0.908466, 5)),
        ([-1] * 3 + [0] * 7, DIFFERENCES, -0.3, (-0.586714, 0.086714)),
        ([0] * 100, DIFFERENCES, 0, (-0.027175, 0.027175)),
        ([1] * 8 + [0] * 2, UNIT, 0.8, (0.490162, 0.943318)),
    ],
)
def test_worked_examples(scores, bounds, mean, expected):
    found = of(scores, bounds).estimate()
    assert (found.value, found.n) == (approx(mean), len(scores))
    assert (found.low, found.high) == approx(expected, abs=5e-7 * (bounds[1] - bounds[0]))


@pytest.mark.parametrize("tail", [0.025, 0.0025])
@pytest.mark.parametrize(("passes", "n"), [(8, 10), (0, 7), (30, 30), (1, 1)])
def test_passes_and_failures_get_wilsons_interval_at_any_confidence(passes, n, tail):
    expected = proportion_confint(passes, n, alpha=2 * tail, method="wilson")
    assert limits(of([1] * passes + [0] * (n - passes)), tail) == approx(expected)


def test_a_checklist_of_all_or_nothing_items_is_pass_fail_on_its_own_scale():
    scores, wilson = [100] * 8 + [0] * 2, proportion_confint(8, 10, method="wilson")
    assert limits(of(scores, (0, 100), all_or_nothing=True)) == approx(100 * np.array(wilson))
    assert limits(of(scores, (0, 100))) == by_definition(80, 1600, 10, (0, 100))
    assert "padded" in of([100, 50, 0], (0, 100), all_or_nothing=True).method


def test_always_padded_gives_up_wilsons_interval():
    found = of([1] * 30).always_padded()
    assert limits(found) == approx((0.908466, 1), abs=5e-7)
    assert found.method == "mean of items, padded interval"


def test_paired_passes_and_failures_get_bonett_and_prices_interval():
    """The example of `ci.prop.ps` in Bonett's R package statpsych."""
    found = of([1] * 26 + [-1] * 4 + [0] * 18, DIFFERENCES)
    assert limits(found) == approx((0.2548067, 0.6251933), abs=1e-7)


def test_ones_on_a_wider_scale_are_its_lowest_grade_and_not_passes():
    assert limits(of([1, 1, 1], (1, 10))) == by_definition(1, 0, 3, (1, 10))


@pytest.mark.parametrize("bounds", [(3, 9), (0, 3)])
def test_a_mean_at_an_end_of_the_scale_lies_on_it(bounds):
    assert limits(of([2, 4], bounds)) == by_definition(3, 1, 2, bounds)


def test_repeats_are_averaged_and_do_not_count_as_trials():
    found = summarize([(1, [[1] * 5] * 4 + [[0] * 5] * 5 + [[1, 0]])])
    assert limits(found) == by_definition(0.45, np.var([1] * 4 + [0] * 5 + [0.5]), 10)


def test_only_a_mean_without_a_range_is_marked_unscaled():
    assert of([1, 2, 4], None).estimate().unscaled
    assert not any(each.estimate().unscaled for each in (of([1, 0], None), of([0.5]), of([], None)))


# Weighted domains


def test_weighted_domains_count_as_kishs_number_of_items():
    a, b = [3, 5, 9, 4], [7, 8, 6, 8, 7, 9]
    n = 1 / (0.75**2 / 4 + 0.25**2 / 6)
    squared_error = (0.75 * stats.sem(a)) ** 2 + (0.25 * stats.sem(b)) ** 2
    found = summarize([(3, singles(a)), (1, singles(b))], (1, 10))
    assert limits(found) == by_definition(0.75 * 5.25 + 0.25 * 7.5, n * squared_error, n, (1, 10))
    assert found.method == "weighted mean of domains, padded interval"


def test_a_domain_of_one_item_gets_the_largest_variance_on_the_scale():
    others = [3, 4, 4, 5] * 5
    n, squared_error = 1 / (0.01 + 0.81 / 20), 0.01 * 2**2 + (0.9 * stats.sem(others)) ** 2
    found = summarize([(1, [[2]]), (9, singles(others))], (1, 5))
    assert limits(found) == by_definition(3.8, n * squared_error, n, (1, 5))


@pytest.mark.parametrize("repeats", [1, 20])
@pytest.mark.parametrize("top", [1, 100])
def test_a_small_domain_that_passes_whole_does_not_pass_for_certain(repeats, top):
    small, large = [[top] * repeats] * 5, [[top] * repeats] * 40 + [[0] * repeats] * 60
    found = summarize([(1, small), (1, large)], (0, top))
    n = 1 / (0.25 / 5 + 0.25 / 100)
    assert limits(found) == by_definition(0.7 * top, 0.7 * 0.3 * top**2, n, (0, top))


def test_weighted_passes_keep_their_own_standard_error_where_it_is_the_larger():
    a, b = [1, 0, 1, 0], [1, 0] * 10
    n, squared_error = 1 / (0.25 / 4 + 0.25 / 20), (stats.sem(a) ** 2 + stats.sem(b) ** 2) / 4
    found = summarize([(1, singles(a)), (1, singles(b))])
    assert limits(found) == by_definition(0.5, n * squared_error, n)


# Clusters


def clustered_variance(scores, names, weights=None):
    """For clusters of equal weight, statsmodels' correction G/(G - 1) is Bell and McCaffrey's."""
    ones = np.ones(len(scores))
    model = OLS(scores, ones) if weights is None else WLS(scores, ones, weights)
    return model.fit(cov_type="cluster", cov_kwds={"groups": names}).cov_params().item()


def test_the_worked_example_of_clusters():
    groups = [[*map(int, group)] for group in ("1111", "1110", "0001", "1111", "0010")]
    variance = clustered_variance(np.ravel(groups), np.arange(20) // 4)
    found = in_clusters(groups)
    assert (found.mean, found.n, found.clusters) == (0.65, 20, approx(5))
    assert (variance, found.effective_n) == approx((0.02875, 7.913043))
    assert 0.65 * 0.35 / found.effective_n == approx(variance)
    assert limits(found) == approx((0.232848, 0.919115), abs=5e-7)
    assert found.method == "mean of items, Wilson interval over 5 clusters"


def test_clusters_that_all_pass_count_once_each():
    assert limits(in_clusters([[1] * 10] * 5)) == approx((0.393433, 1), abs=5e-7)


def test_clusters_never_count_for_more_than_their_items():
    assert in_clusters([[0, 1]] * 6).effective_n == 12
    assert in_clusters([[0, 1]] * 5 + [[1, 1]]).effective_n == 12


@pytest.mark.parametrize("bounds", [DIFFERENCES, None])
def test_uneven_clusters_get_the_variance_of_a_regression_with_leverages(bounds):
    groups = [[0.9, 0.8, 0.9, 0.7, 1], [-0.2], [0.1, 0.3], [0.5, 0.4, 0.6], [0, 0.1, 0.1, -0.1]]
    scores = np.concatenate(groups)
    variance = 0
    for group in groups:
        values, vectors = np.linalg.eigh(np.eye(len(group)) - 1 / 15)
        adjusted = vectors / np.sqrt(values) @ vectors.T @ (np.array(group) - scores.mean())
        variance += (adjusted.sum() / 15) ** 2
    t = stats.t.isf(0.025, 15**2 / sum(len(group) ** 2 for group in groups) - 1)
    if bounds:
        expected = by_definition(scores.mean(), scores.var(), scores.var() / variance, bounds, t)
    else:
        expected = approx(scores.mean() + t * math.sqrt(variance) * np.array([-1, 1]))
    assert limits(in_clusters(groups, bounds)) == expected


def test_a_cluster_can_span_weighted_domains():
    rng = np.random.RandomState(1)
    names, weights = np.tile(np.arange(8), 3), np.repeat([3 / 8, 1 / 16, 1 / 16], 8)
    scores = 0.7 * rng.rand(8)[names] + 0.3 * rng.rand(24)
    strata = [(3, singles(scores[:8])), (1, singles(scores[8:]))]
    found = summarize(strata, UNIT, [names[:8], names[8:]])
    mean, variance = np.average(scores, weights=weights), np.cov(scores, aweights=weights, ddof=0)
    n = variance / clustered_variance(scores, names, weights)
    assert limits(found) == by_definition(mean, variance, n, UNIT, stats.t.isf(0.025, 7))


def test_one_large_cluster_leaves_one_degree_of_freedom():
    assert in_clusters([[1, 0] * 10, [1]]).df == 1


def test_one_cluster_gives_no_interval_and_neither_do_equal_scores_without_a_scale():
    assert "one cluster" in in_clusters([[1, 0, 1]]).interval().reason
    assert "do not vary" in in_clusters([[0.1] * 3] * 3, None).interval().reason


def test_items_that_share_no_cluster_are_independent():
    scores = [0.2, 0.9, 0.4, 1]
    assert of(scores, clusters=[["a", "b", None, None]]) == of(scores)
    assert of(scores, clusters=[["a", "a", None, None]]).clusters == approx(16 / 6)


# Unpaired differences


@pytest.mark.parametrize(("a", "m", "b", "n"), [(80, 100, 21, 30), (10, 10, 7, 10), (9, 9, 40, 40)])
def test_unpaired_passes_and_failures_get_agresti_and_caffos_interval(a, m, b, n):
    found = unpaired_difference(of([1] * a + [0] * (m - a)), of([1] * b + [0] * (n - b)))
    assert (found.mean, found.n) == (approx(b / n - a / m), min(m, n))
    assert limits(found) == approx(confint_proportions_2indep(b, n, a, m, method="agresti-caffo"))


def test_unpaired_scores_without_a_scale_get_welchs_interval():
    a, b = [3, 5, 9, 4], [7, 8, 6, 8, 7, 9]
    found = unpaired_difference(of(a, None), of(b, None))
    assert limits(found) == approx(stats.ttest_ind(b, a, equal_var=False).confidence_interval())
    assert "Welch" in found.method


def test_an_unpaired_difference_has_no_more_than_its_sides_have():
    flat, varied, nothing = of([3, 3], None), of([1, 5], None), of([], None)
    for a, b in ((flat, varied), (varied, flat)):
        assert unpaired_difference(a, b).interval() == (None, None, flat.reason)
    for a, b in ((nothing, varied), (varied, nothing)):
        found = unpaired_difference(a, b)
        assert (found.mean, found.n, found.reason) == (None, 0, nothing.reason)
    few, many = in_clusters([[1, 0]] * 3), in_clusters([[1, 0]] * 20)
    assert unpaired_difference(many, few).clusters == approx(3)
    assert unpaired_difference(few, few).df == approx(4)


# Properties


def domains_of(scores):
    """Each domain's weight, and each of its items' repeats and cluster."""
    alone, named = (
        st.lists(st.tuples(st.floats(0.01, 9), st.lists(item, max_size=6)), max_size=3)
        for clusters in (st.none(), st.sampled_from([None, "a", "b", "c"]))
        for item in [st.tuples(st.lists(scores, max_size=3), clusters)]
    )
    return alone | named


SHARES = domains_of(st.integers(0, 20).map(lambda n: n / 20)) | domains_of(st.sampled_from(UNIT))


def over(domains, bounds=UNIT, scale=lambda score: score):
    strata = [(w, [[*map(scale, scores)] for scores, _ in items]) for w, items in domains]
    names = [[name for _, name in items] for _, items in domains]
    return summarize(strata, bounds, names, all_or_nothing=True)


@given(SHARES | domains_of(st.floats(0, 1)), st.sampled_from([UNIT, (-2, 3), None]))
def test_order_changes_nothing(domains, bounds):
    def shuffled(values):
        return random.Random(1).sample(values, len(values))

    mixed = [(w, shuffled([(shuffled(s), name) for s, name in items])) for w, items in domains]
    found = over(domains, bounds).estimate()
    assert over(shuffled(mixed), bounds).estimate() == found
    assert found.reason or (found.low <= found.value <= found.high and found.low < found.high)


@given(SHARES, SHARES)
def test_on_a_scale_there_is_an_interval_that_holds_the_mean_and_stays_in_range(first, second):
    a, b = over(first), over(second)
    for found, lowest in ((a, 0), (unpaired_difference(a, b), -1)):
        low, high, reason = found.interval()
        if reason:
            assert reason.startswith(("nothing was measured", "one cluster"))
        else:
            assert lowest <= low <= found.mean <= high <= 1 and low < high
            wider = found.interval(0.001)
            assert wider.low <= low and high <= wider.high


@given(SHARES, st.sampled_from([(0, 100), (1, 4), (-3, 6), (1, -1)]))
def test_a_change_of_scale_carries_the_interval_with_it(domains, change):
    def scale(score):
        return change[0] + change[1] * score

    before, after = over(domains), over(domains, tuple(sorted(map(scale, UNIT))), scale)
    assert after.reason == before.reason
    if not before.reason:
        assert limits(after) == approx(sorted(map(scale, limits(before))), abs=1e-9)


@given(SHARES, SHARES)
def test_swapping_the_sides_mirrors_an_unpaired_difference(first, second):
    a, b = over(first), over(second)
    low, high = limits(unpaired_difference(a, b))
    assert limits(unpaired_difference(b, a)) == approx((high and -high, low and -low))
