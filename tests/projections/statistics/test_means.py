"""Means without a scale, passes and failures, and rates. test_intervals.py has the rest."""

import math
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from evalledger.projections.statistics import mean_of_items, rate, weighted_mean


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


@pytest.mark.parametrize(
    ("items", "value"),
    [
        ([], None),
        ([[]], None),
        ([[7, 8]], 7.5),
        (singles([0.1] * 3), 0.1),
        ([[0.1, 0.2], [0.15], [0.3, 0.0]], 0.15),
        ([[0.1, 0.2, -0.3], [0.0]], 0),
    ],
)
def test_without_a_scale_too_little_data_gives_a_reason_and_no_interval(items, value):
    found = mean_of_items(items)
    assert (found.value, *limits(found)) == (approx(value), None, None)
    assert found.reason


@pytest.mark.parametrize("estimator", [mean_of_items, rate])
@pytest.mark.parametrize(("hits", "n"), [(0, 10), (3, 20), (20, 20), (1, 1)])
def test_pass_fail_scores_get_wilsons_interval(estimator, hits, n):
    found = estimator(singles([True] * hits + [False] * (n - hits)))
    assert limits(found) == approx(tuple(stats.binomtest(hits, n).proportion_ci(method="wilson")))
    assert (found.value, found.n) == (hits / n, n)


def test_a_rate_of_none_or_all_has_that_limit_exactly():
    assert {(rate([[False]] * n).low, rate([[True]] * n).high) for n in range(1, 70)} == {(0, 1)}


def test_repeats_shrink_the_effective_n_of_a_rate():
    items = [[1] * 5] * 4 + [[0] * 5] * 6
    # SE² = 0.24 / 9, so the effective n is 9 and not 50.
    assert limits(rate(items)) == approx(score_test_limits(0.4, 9, stats.t.ppf(0.975, 9)))
    t = stats.t.ppf(0.975, 5)
    assert limits(rate([[0] * 5] * 6)) == approx((0, t**2 / (6 + t**2)))
    assert limits(rate([[1] * 5] * 6)) == approx((6 / (6 + t**2), 1))
    assert limits(rate([[0, 1]] * 6)) == approx(score_test_limits(0.5, 12, t))


def test_a_rate_pools_episodes():
    found = rate([[True, True, True], [False], []])
    assert (found.value, found.n) == (0.75, 4)
    assert rate([]).value is None
    assert (rate([[True, False]]).value, rate([[True, False]]).low) == (0.5, None)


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


@pytest.mark.parametrize("strata", [[(1, [[math.nan]])], [(1, [[math.inf]])], [(-1, [[1]])]])
def test_impossible_numbers_are_refused(strata):
    with pytest.raises(ValueError, match="weight"):
        weighted_mean(strata)


def test_scipy_is_not_loaded_at_import():
    code = "import sys, evalledger.projections.statistics; print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("scores", [[-3, -2, 1], [-1, 0, 1], [1e-20, 3e-20, 4e-20]])
def test_negative_and_tiny_scores_get_the_t_interval(scores):
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert limits(mean_of_items(singles(scores))) == approx(tuple(expected), abs=0, rel=1e-9)


def test_hundreds_of_measured_domains_leave_nothing_to_own_up_to():
    assert weighted_mean([(1, [[2]])] * 300).method.endswith("t interval")


def test_the_largest_score_is_1e100():
    assert mean_of_items([[1e100], [-1e100]]).high == approx(stats.t.ppf(0.975, 1) * 1e100)
