"""The lifetime alarm's formulas."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from evalledger.projections.statistics.alarm import Evidence, evidence, first_alarm
from evalledger.projections.statistics.change import between_items


def passing(*counts):
    return np.array([np.arange(100) < count for count in counts], dtype=float)


def e_values(scores, baseline=3, **options):
    return [found.e_value for found in evidence(scores, baseline, **options)]


def by_definition(x, r):
    t, n = x.shape
    y = x.mean(1)
    v = ((x - y[:, None] - x.mean(0) + x.mean()) ** 2).sum() / (n * (n - 1) * (t - 1))
    q, terms = ((y - y.mean()) ** 2).sum() + 4 * v, []
    for j, k in enumerate(range(r, t), 1):
        d, size = y[k:].mean() - y[:k].mean(), k * (t - k) / t
        rest = 1 - 9 * size**2 * d**2 / ((1 + 9 * size) * q)
        terms.append((1 + 9 * size) ** -0.5 * rest ** (-(t + 3) / 2) * 10 / (j + 9) / (j + 10))
    return sum(terms)


def test_worked_examples():
    assert e_values(passing(80, 78, 82, 60, 61)) == approx([9.075058, 69.190114], abs=1e-6)
    assert e_values(passing(80, 78, 82, 0)) == approx([37.212852], abs=1e-6)


def test_a_pool_gets_the_two_sample_bayes_factor():
    t = stats.ttest_ind([0.6], [0.8, 0.78, 0.82]).statistic
    expected = stats.t.pdf(t, 2, scale=7.75**0.5) / stats.t.pdf(t, 2) / 11
    assert e_values([[0.8], [0.78], [0.82], [0.6]]) == approx([expected])
    assert expected == approx(0.552933, abs=1e-6)


def test_updating_run_by_run_gives_the_definition():
    x = np.random.RandomState(0).normal(size=(12, 7))
    assert e_values(x, 2) == approx([by_definition(x[:t], 2) for t in range(3, 13)])


def test_the_alarm_needs_the_threshold_for_all_metrics_and_more_than_the_margin():
    series = [Evidence(3, 19.9, 3, -1), Evidence(4, 20, 3, -0.2), Evidence(5, 60, 3, 0.3)]
    assert first_alarm(series, 0.1).run == 4
    assert first_alarm(series, 0.2).run == first_alarm(series, 0.1, metrics=3).run == 5
    assert first_alarm(series, 0.3) is first_alarm(series, 0.1, metrics=4) is None


def test_it_dates_the_change():
    found = first_alarm(evidence(passing(80, 78, 82, 79, 81, 80, 60, 61), 3), 0.05)
    assert (found.run, found.since, found.delta) == (6, 6, approx(-0.2))


def test_runs_that_agree_are_no_evidence_and_a_long_change_does_not_overflow():
    assert e_values(np.full((5, 3), 0.1)) == [0, 0]
    assert 1e100 < e_values(passing(*[80] * 300, *[20] * 300))[-1] < np.inf


def test_one_stray_item_after_many_equal_runs_is_within_the_floor():
    scores = np.ones((60, 10))
    scores[-1, 0] = 0
    assert e_values(scores)[-1] > 20 > e_values(scores, floor=0.1)[-1]


def test_copies_of_an_item_in_its_cluster_add_nothing():
    x = np.random.RandomState(1).normal(size=(6, 8))
    copies, clusters = np.repeat(x, 10, axis=1), np.repeat(range(8), 10).tolist()
    assert e_values(copies, clusters=clusters) == approx(e_values(x))
    assert e_values(x, clusters=["one"] * 8) == approx(e_values(x.mean(1, keepdims=True)))
    found = between_items(copies[0], np.full(80, 1 / 80), clusters)
    assert found == approx((stats.sem(x[0]), 7))
    assert between_items(x[0], np.full(8, 1 / 8), ["one"] * 8) is None


def test_a_weight_counts_as_that_many_copies_in_a_cluster():
    x, weights = np.random.RandomState(2).normal(size=(6, 4)), [9, 3, 1, 1]
    clusters = np.repeat(range(4), weights).tolist()
    copied = e_values(np.repeat(x, weights, axis=1), clusters=clusters)
    assert e_values(x, weights=weights) == approx(copied)


def test_gaps_in_hard_items_are_no_change_and_never_use_up_the_items():
    scores = passing(*[80] * 50, 40)
    for run in range(1, 51):
        scores[run, [2 * run - 2, 2 * run - 1]] = np.nan
    scores[40:50, 80:] = np.nan
    found = first_alarm(evidence(scores, 3), 0.05)
    assert (found.run, found.since, found.delta) == (50, 50, approx(-40 / 98))


def test_items_lend_nothing_where_whole_runs_move_together():
    levels = np.array([[0.8], [0.7], [0.9], [0.2]])
    scores = levels + np.random.RandomState(0).normal(0, 0.01, (4, 30))
    assert e_values(scores) == approx(e_values(scores.mean(1, keepdims=True)))


@pytest.mark.parametrize(("weights", "shock"), [(None, 0), ([30] * 3 + [1] * 27, 0), (None, 10)])
def test_false_alarms_over_a_life(weights, shock):
    random = np.random.RandomState(3)
    series = (random.normal(random.normal(0, shock, (20, 1)), 1, (20, 30)) for _ in range(200))
    lives = (evidence(scores, 3, weights=weights) for scores in series)
    assert sum(first_alarm(life, 0) is not None for life in lives) <= 0.05 * 200
