import numpy as np
import pytest
from scipy import stats

from evalledger.projections.statistics.change import (
    Change,
    between_items,
    continuity,
    holm,
    last_digit,
    smallest_gap,
)


def test_the_run_test_is_students_with_one_new_run():
    baseline, new = [4.0, 5.5, 6.0], 11.0
    expected = stats.ttest_ind([new], baseline)
    change = Change(new - np.mean(baseline), np.std(baseline, ddof=1), 3)
    assert change.p == pytest.approx(expected.pvalue)
    assert change.delta + change.reach() == pytest.approx(expected.confidence_interval().high)


def test_the_item_test_is_the_paired_one_and_the_larger_p_counts():
    differences = np.array([9.0, 0, 0, 1, 0])
    items = between_items(differences, np.full(5, 0.2))
    assert Change(2, 0.01, 3, items).p == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)
    assert Change(2, 50, 3, items).p == Change(2, 50, 3).p


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.9]) == [1, 1]


@pytest.mark.parametrize(
    ("delta", "noise", "verdict"),
    [(6, 0.1, "drift"), (2, 0.1, "stable"), (5, 0.1, "inconclusive"), (6, 2, "inconclusive")],
)
def test_a_verdict_needs_both_the_test_and_the_margin(delta, noise, verdict):
    change = Change(delta, noise, 3)
    assert change.verdict(change.p, margin=5) == verdict


def test_the_detectable_change_is_found_four_times_in_five():
    random, size = np.random.RandomState(1), Change(0, 1, 3).detectable(margin=0)
    baseline, new = random.normal(0, 1, (20000, 3)), random.normal(size, 1, 20000)
    t = (new - baseline.mean(1)) / (baseline.std(1, ddof=1) * (4 / 3) ** 0.5)
    assert np.mean(abs(t) > stats.t.ppf(0.98, 2)) == pytest.approx(0.8, abs=0.01)


def test_the_runs_wanted_are_the_fewest_that_detect_the_margin():
    wanted = Change(0, 1, 3).runs_wanted(margin=4)
    assert Change(0, 1, wanted).detectable(0) <= 4 < Change(0, 1, wanted - 1).detectable(0)
    assert Change(0, 0.01, 3).runs_wanted(margin=0.04) == wanted
    assert Change(0, 0.1, 3).runs_wanted(margin=4) == 3


def test_resolution():
    assert smallest_gap(np.array([0.1 + 0.2, 0.3, 0.8])) == pytest.approx(0.5)
    assert smallest_gap(np.array([0.0, 3, 4, 4.5, 9])) == 0.5
    assert smallest_gap(np.array([1.0, 2])) == 1
    assert smallest_gap(np.zeros(3)) is None
    assert [last_digit(np.array(s)) for s in ([0.0, 50], [0.7, 2], [0.1 + 0.2])] == [1, 0.1, 0.1]


def test_continuity_follows_the_shape_and_not_the_level():
    assert continuity([1, 5, 9], [3, 7, 11], 0.5) == pytest.approx(1)
    assert continuity([1, 5, 9], [9, 5, 1], 0) == pytest.approx(-1)
    assert continuity([5, 5.01], [5.01, 5], 0.5) > 0.99
    for profile in np.random.RandomState(1).rand(20, 3).tolist():
        assert 1 - 1e-12 < continuity(profile, profile, 0) <= 1
    assert continuity([1], [1], 0.5) is None


@pytest.mark.parametrize(("runs", "tests"), [(2, 1), (2, 20), (2, 10_000), (3, 10_000)])
def test_the_detectable_change_of_a_short_baseline_among_many_domains(runs, tests):
    """Power is the chance that the estimated noise is small enough, over the new run's error."""
    size = Change(0, 1, runs).detectable(0, tests) / (1 + 1 / runs) ** 0.5
    errors = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    ratios = (size + errors) / stats.t.isf(0.02 / tests, runs - 1)
    assert stats.chi2.cdf((runs - 1) * ratios**2, runs - 1).mean() == pytest.approx(0.8, abs=1e-5)
