"""Method 1's interval, which old publications are verified with. It must never change."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, stats

from evalledger.projections.statistics.superseded import weighted_mean


def mean_of_items(items, bounds=None):
    return weighted_mean([(1, items)], bounds=bounds)


def singles(scores):
    return [[score] for score in scores]


def limits(estimate):
    return estimate.low, estimate.high


def score_test_limits(p, n, critical):
    """Wilson's interval by its definition: the rates that the score test does not reject."""

    def excess(rate):
        return abs(p - rate) - critical * math.sqrt(rate * (1 - rate) / n)

    return optimize.brentq(excess, 0, p), optimize.brentq(excess, p, 1)


def test_repeats_are_averaged_first_and_do_not_add_to_n():
    found = mean_of_items([[2, 4, 6], [9], [], [5, 7]])
    assert (found.value, found.n) == (approx(19 / 3), 3)
    assert limits(found) == approx(tuple(stats.ttest_1samp([4, 9, 6], 0).confidence_interval()))


def test_the_interval_is_clipped_to_the_scale():
    assert limits(mean_of_items(singles([9, 9, 3]), bounds=(1, 10))) == (1, 10)


@pytest.mark.parametrize(
    ("items", "value"),
    [
        ([], None),
        ([[]], None),
        ([[7, 8]], 7.5),
        ([[1, 0]], 0.5),
        (singles([0.1] * 3), 0.1),
        ([[0.1, 0.2], [0.15], [0.3, 0.0]], 0.15),
        ([[0.1, 0.2, -0.3], [0.0]], 0),
    ],
)
def test_too_little_data_gives_a_reason_and_no_interval(items, value):
    found = mean_of_items(items)
    assert (found.value, *limits(found)) == (approx(value), None, None)
    assert found.reason


@pytest.mark.parametrize(("hits", "n"), [(0, 10), (3, 20), (20, 20), (1, 1)])
def test_pass_fail_scores_get_wilsons_interval(hits, n):
    found = mean_of_items(singles([True] * hits + [False] * (n - hits)))
    assert limits(found) == approx(tuple(stats.binomtest(hits, n).proportion_ci(method="wilson")))
    assert (found.value, found.n) == (hits / n, n)


def test_ones_on_a_wider_scale_are_not_a_rate():
    assert mean_of_items(singles([1, 1, 1]), bounds=(1, 10)).low is None


def test_repeats_shrink_the_effective_n():
    items = [[1] * 5] * 4 + [[0] * 5] * 6
    # SE² = 0.24 / 9, so the effective n is 9 and not 50.
    assert limits(mean_of_items(items)) == approx(score_test_limits(0.4, 9, stats.t.ppf(0.975, 9)))
    t = stats.t.ppf(0.975, 5)
    assert limits(mean_of_items([[0] * 5] * 6)) == approx((0, t**2 / (6 + t**2)))
    assert limits(mean_of_items([[1] * 5] * 6)) == approx((6 / (6 + t**2), 1))
    assert limits(mean_of_items([[0, 1]] * 6)) == approx(score_test_limits(0.5, 12, t))


def test_two_domains_get_welchs_standard_error_and_degrees_of_freedom():
    a, b = np.array([3.0, 5, 9, 4]), np.array([7.0, 8, 6, 8, 7, 9])
    found = weighted_mean([(3, singles(a)), (1, singles(b))])
    welch = stats.ttest_ind(0.75 * a, -0.25 * b, equal_var=False).confidence_interval()
    assert (found.value, found.n) == (approx(0.75 * 5.25 + 0.25 * 7.5), 10)
    assert limits(found) == approx(tuple(welch))


def test_a_domain_of_one_item_leaves_the_value_without_an_interval():
    found = weighted_mean([(1, [[2]]), (1, singles([5, 7]))])
    assert (found.value, found.low) == (4, None)
    assert "one item" in found.reason


def test_an_unmeasured_domain_is_owned_up_to():
    found = weighted_mean([(1, []), (0, [[9]]), (2, singles([5, 7]))])
    assert (found.value, found.n) == (6, 2)
    assert "1 of 2 domains" in found.method


def test_unequal_weights_shrink_the_n_of_a_rate():
    found = weighted_mean([(1, singles([1] * 2)), (1, singles([1] * 8))])
    n = 1 / (0.25 / 2 + 0.25 / 8)
    assert limits(found) == approx((n / (n + stats.norm.ppf(0.975) ** 2), 1))


@pytest.mark.parametrize("strata", [[(1, [[math.nan]])], [(1, [[math.inf]])], [(-1, [[1]])]])
def test_impossible_numbers_are_refused(strata):
    with pytest.raises(ValueError, match="weight"):
        weighted_mean(strata)


def strata_of(scores):
    items = st.lists(st.lists(scores, max_size=3), max_size=6)
    return st.lists(st.tuples(st.floats(0.01, 9), items), max_size=3)


@given(strata_of(st.floats(-9, 9)) | strata_of(st.booleans()))
def test_order_changes_nothing_and_an_interval_has_width(strata):
    def shuffled(values):
        return random.Random(1).sample(values, len(values))

    found = weighted_mean(strata)
    mixed = shuffled([(w, shuffled([shuffled(i) for i in items])) for w, items in strata])
    assert weighted_mean(mixed) == found
    assert found.reason or (found.low <= found.value <= found.high and found.low < found.high)


@pytest.mark.parametrize("first", [[1] * 5, [1, 1, 1, 1, 0]])
def test_repeats_that_never_differ_do_not_narrow_a_weighted_rate(first):
    found = weighted_mean([(3, [[score] * 20 for score in first]), (1, [[0] * 20] * 4)])
    n = 1 / (0.75**2 / 5 + 0.25**2 / 4)
    expected = score_test_limits(0.75 * sum(first) / 5, n, stats.t.ppf(0.975, n - 1))
    assert limits(found) == approx(expected)


def test_a_weighted_rate_that_rests_on_under_two_items_has_one_degree_of_freedom():
    found = weighted_mean([(9, [[0, 0]]), (1, [[0], [0]])])
    n, t = 1 / (0.81 + 0.01 / 2), stats.t.ppf(0.975, 1)
    assert limits(found) == approx((0, t**2 / (n + t**2)))


@pytest.mark.parametrize("scores", [[-3, -2, 1], [-1, 0, 1], [1e-20, 3e-20, 4e-20]])
def test_negative_and_tiny_scores_get_the_t_interval(scores):
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert limits(mean_of_items(singles(scores))) == approx(tuple(expected), abs=0, rel=1e-9)


@pytest.mark.parametrize("bounds", [(3, 9), (0, 3)])
def test_a_mean_at_an_end_of_the_scale_lies_on_it(bounds):
    assert limits(mean_of_items([[2], [4]], bounds=bounds)) == bounds


def test_hundreds_of_measured_domains_leave_nothing_to_own_up_to():
    assert weighted_mean([(1, [[2]])] * 300).method.endswith("t interval")


def test_the_largest_score_is_1e100():
    assert mean_of_items([[1e100], [-1e100]]).high == approx(stats.t.ppf(0.975, 1) * 1e100)


def triple(found):
    return found.value, found.low, found.high


def wilson(p, n, z):
    """The two rates from which p is z standard errors away."""
    return p, *sorted(np.roots([1 + z * z / n, -2 * p - z * z / n, p * p]))


def test_repeated_passes_and_failures_get_wilsons_interval_on_the_effective_n():
    items = [[1, 1, 1], [0, 0], [1, 0, 1, 1], [1, 1], [0, 0, 1]]
    t, means = stats.t.isf(0.025, 4), [*map(np.mean, items)]
    p = np.mean(means)
    assert triple(mean_of_items(items)) == approx(wilson(p, p * (1 - p) / stats.sem(means) ** 2, t))
    alike = [[0, 1], [0, 1, 1, 0], [1, 0], [0, 1], [1, 0]]
    assert triple(mean_of_items(alike)) == approx(wilson(0.5, 25 / 2.25, t))


@pytest.mark.parametrize(("second", "variance"), [([[1]], 0.25), ([[1], [0], [1]], 1 / 9)])
def test_weighted_passes_and_failures(second, variance):
    first = [[0], [1], [0], [0], [0], [1]]
    p = 0.7 / 3 + 0.3 * np.mean(second)
    by_variance = p * (1 - p) / (0.49 * 2 / 45 + 0.09 * variance)
    n = min(by_variance, 1 / (0.49 / 6 + 0.09 / len(second)))
    found = weighted_mean([(7, first), (3, second)])
    assert triple(found) == approx(wilson(p, n, stats.norm.isf(0.025)))


def test_weighted_passes_and_failures_with_repeats():
    first, second = [[1, 0, 0], [1, 1], [0, 0, 1, 1], [0, 1], [1, 1, 0]], [[0, 1, 0, 0], [1, 1]]
    a, b = ([*map(np.mean, items)] for items in (first, second))
    p, items = 0.4 * np.mean(a) + 0.6 * np.mean(b), 1 / (0.16 / 5 + 0.36 / 2)
    n = p * (1 - p) / ((0.4 * stats.sem(a)) ** 2 + (0.6 * stats.sem(b)) ** 2)
    found = weighted_mean([(2, first), (3, second)])
    assert triple(found) == approx(wilson(p, n, stats.t.isf(0.025, items - 1)))


@pytest.mark.parametrize(
    ("domains", "method", "flat", "lone"),
    [
        (1, "mean of items, t interval", "so their sampling", "one item is too few"),
        (2, "weighted mean of domains, stratified t interval", "any domain", "a domain has only"),
    ],
)
def test_a_mean_says_whether_it_is_over_domains(domains, method, flat, lone):
    found = weighted_mean([(1, [[3], [3]])] * domains)
    assert found.method == method and flat in found.reason
    assert lone in weighted_mean([(1, [[3]])] * domains).reason


def test_bounds_say_whether_scores_are_a_rate_and_where_a_mean_can_lie():
    assert "Wilson" in mean_of_items([[0], [1], [1]], bounds=(0, 1)).method
    assert "t interval" in mean_of_items([[0], [1], [1]], bounds=(-1, 1)).method
    for bounds in ((0, 2), (5, 9)):
        assert "outside the bounds" in mean_of_items([[3], [4]], bounds=bounds).reason
