"""Clustered estimates against their definitions, computed the slow way."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from evalledger.projections.statistics import Estimate, agreement
from evalledger.projections.statistics import clustered as c
from evalledger.projections.statistics.judge_effects import JudgeEffects
from evalledger.projections.statistics.panel_size import _without_each, one_judge, stepped


def triple(found):
    return found.value, found.low, found.high


def left_out(of, clusters, k=2):
    """Tukey's jackknife on Fisher's z. `of` takes a mask of the rows to keep."""

    def z(r):
        return math.log((1 + (k - 1) * r) / (1 - r))

    value, n = of(clusters >= 0), len(set(clusters))
    pseudo = [n * z(value) - (n - 1) * z(of(clusters != each)) for each in set(clusters)]
    limits = np.exp(stats.t.interval(0.95, n - 1, z(value), stats.sem(pseudo)))
    return value, *((limits - 1) / (limits + k - 1))


def two_way(table):
    """Shrout and Fleiss's ICC(2,1) and ICC(3,1)."""
    n, k = table.shape
    rows, columns = k * table.mean(1).var(ddof=1), n * table.mean(0).var(ddof=1)
    error = (table.size * table.var() - (n - 1) * rows - (k - 1) * columns) / (n - 1) / (k - 1)
    total = rows + (k - 1) * error
    return (rows - error) / (total + k * (columns - error) / n), (rows - error) / total


def rated(n, k, spread=2):
    random = np.random.RandomState(3)
    return 50 + spread * random.randn(n, 1) + np.arange(k) + random.randn(n, k)


@pytest.mark.parametrize("clusters", [5, 8])
def test_two_raters_correlation_and_agreement(clusters):
    table, item = rated(19, 2), np.arange(19) % clusters
    x, y = table.T
    expected = left_out(lambda kept: stats.pearsonr(x[kept], y[kept]).statistic, item)
    assert triple(c.correlation(x, y, item)) == approx(expected)
    assert triple(c.correlation(1e-12 * x, 1e12 * y, item)) == approx(expected)
    for n, found in enumerate(c.pair_agreement(x, y, item).values()):
        assert triple(found) == approx(left_out(lambda kept, n=n: two_way(table[kept])[n], item))
        assert found.n == 19


@pytest.mark.parametrize("n", [4, 12])
def test_independent_pairs_get_fishers_interval(n):
    x, y = rated(n, 2).T
    expected = stats.pearsonr(x, y)
    found = c.correlation_of_independent(x, y)
    assert triple(found) == approx((expected.statistic, *expected.confidence_interval()))


@pytest.mark.parametrize("spread", [0, 2])
def test_repeatability_is_the_one_way_icc_with_unequal_repeats(spread):
    units = [row[: 2 + n % 3] for n, row in enumerate(rated(14, 4, spread))]

    def icc(kept):
        groups = [unit for unit, keep in zip(units, kept, strict=True) if keep]
        sizes, f = np.array([*map(len, groups)]), stats.f_oneway(*groups).statistic
        size = (sizes.sum() - sizes @ sizes / sizes.sum()) / (len(sizes) - 1)
        return (f - 1) / (f + size - 1)

    item = np.arange(14) // 2
    expected = left_out(icc, item, np.mean([*map(len, units)]))
    assert triple(c.repeatability(units, item, "items")) == approx(expected)


@pytest.mark.parametrize(
    ("x", "y", "value", "reason"),
    [
        ([], [], None, "there are too few scores to say"),
        ([1, 2], [1, 3], None, "there are too few scores to say"),
        ([1, 2, 3], [1, 3, 2], 0.5, "an interval needs 5 items"),
        ([1, 2, 3, 4], [1, 3, 2, 4], 0.8, "an interval needs 5 items"),
        ([1, 2, 3, 4, 5], [2, 4, 6, 8, 10], 1, c.EXACT),
        ([1, 2, 3, 4, 5], [5, 4, 3, 2, 1], -1, c.EXACT),
        ([1, 2, 3, 4, 5], [0, 0, 0, 0, 1], 0.5**0.5, c.EXACT),
        ([1, 2, 3], [0.3, 0.1 + 0.2, 0.3], None, c.FLAT),
        ([1, 2, 3], [0, 0, 0], None, c.FLAT),
    ],
)
def test_too_little_to_correlate(x, y, value, reason):
    x, y = np.array(x, float), np.array(y, float)
    found = c.correlation(x, y, np.arange(len(x)))
    assert (*triple(found), found.reason) == (approx(value), None, None, reason)
    if len(x) == 3 or value in (1, -1):
        found = c.correlation_of_independent(x, y)
        assert (found.low, found.reason) == (None, c.EXACT if value else c.FLAT)


def test_clusters_are_numbered_in_sorted_order():
    assert c.numbered(["b", "a", "b", "c"]).tolist() == [1, 0, 1, 2]


@pytest.mark.parametrize("k", [0.5, 1, 3])
def test_spearman_and_brown(k):
    found = stepped(Estimate(0.4, 0.2, 0.7, 9, ""), k)
    assert triple(found) == approx([1 / (1 + (1 / r - 1) / k) for r in (0.4, 0.2, 0.7)])


def test_what_cannot_be_stepped_up():
    for r in (-0.5, -0.5 + 1e-15, -0.55):
        assert triple(stepped(Estimate(r, -0.6, 0.1, 9, ""), 3)) == (None, None, None)
    assert stepped(Estimate(-0.4, -0.6, 0.1, 9, ""), 3).value == approx(-6)
    assert triple(stepped(Estimate(-0.25, -0.6, 0.1, 9, ""), 3)) == (-1.5, None, None)
    assert stepped(Estimate(0.5, None, None, 9, "", "why"), 3) == Estimate(
        0.75, None, None, 9, "", "why"
    )
    assert stepped(Estimate(None, None, None, 9, "", "why"), 3).reason == "why"


@pytest.mark.parametrize("spread", [0, 2])
def test_shared_items_widen_one_judges_interval_in_quadrature(spread):
    table = rated(46, 3, spread) / 100
    units, item = [dict(zip("abc", row, strict=True)) for row in table], np.arange(46) // 2
    plain = triple(agreement(units, seed=1)["icc_2_1"])
    assert triple(one_judge(units, np.arange(46), 1)) == plain
    ours, theirs = np.arctanh([left_out(lambda kept: two_way(table[kept])[0], item % 20), plain])
    reach = np.hypot(ours - ours[0], theirs - theirs[0])
    assert triple(one_judge(units, item, 1)) == approx(np.tanh(ours[0] + reach * [0, -1, 1]))
    few = one_judge(units, item % 4, 1)
    assert (*triple(few), few.reason) == (plain[0], None, None, "an interval needs 5 items")
    assert one_judge(units[:1], item[:1], 1).value is None


def graded(episodes=24):
    """Four raters, of whom one misses most episodes in turn; two episodes share an item."""
    episode, rater = np.nonzero(np.arange(episodes)[:, None] % 5 != np.arange(4))
    return rated(episodes, 4)[episode, rater], episode, rater, episode // 2


def sandwich(value, weights, residual, item):
    """Each item's squared influence, inflated for its leverage, with Kish's degrees of freedom."""
    share = np.array([sum(weights[item == i] ** 2) for i in set(item)]) / sum(weights**2)
    influence = np.array([sum((weights * residual)[item == i]) for i in set(item)])
    error = math.sqrt(sum(influence**2 / (1 - share)))
    return value, *stats.t.interval(0.95, 1 / sum(share**2) - 1, value, error)


def dense(value, episode, rater):
    design = np.hstack([np.eye(rater.max() + 1)[rater], np.eye(episode.max() + 1)[episode]])
    solver = np.linalg.pinv(design, rcond=1e-10)
    return solver, value - design @ solver @ value


@pytest.mark.parametrize("others", [[2], [0, 2, 3]])
def test_a_leaning_is_a_contrast_of_dense_least_squares(others):
    value, episode, rater, item = graded(21)
    solver, residual = dense(value, episode, rater)
    weights = solver[1] - solver[others].mean(axis=0)
    found = JudgeEffects.of(value, episode, rater, item).against(1, others)
    assert triple(found) == approx(sandwich(weights @ value, weights, residual, item))
    assert found.n == sum(rater == 1)
    tiny = JudgeEffects.of(value * 1e-10, episode, rater, item).against(1, others)
    assert np.multiply(triple(tiny), 1e10) == approx(triple(found))


def test_a_slope_is_that_of_deviations_from_the_other_raters():
    value, episode, rater, item = graded()
    residual, length = dense(value, episode, rater)[1], np.sqrt(np.arange(24.0))
    length[3] = math.nan
    own = np.flatnonzero((rater == 1) & (episode != 3))
    y = np.array(
        [residual[n] - residual[(episode == episode[n]) & (rater != 1)].mean() for n in own]
    )
    x = length[episode[own]]
    line, weights = stats.linregress(x, y), (x - x.mean()) / x.var() / len(x)
    expected = sandwich(line.slope, weights, y - line.intercept - line.slope * x, item[own])
    leanings = JudgeEffects.of(value, episode, rater, item)
    assert triple(leanings.slope([1], length)) == approx(expected)
    assert leanings.slope([1], 0.1 + 1e-15 * np.arange(24)).value is None
    for known, defined in [(3, False), (4, True)]:  # The rater missed episode 1.
        some = np.where(np.arange(24) < known, np.arange(24.0), math.nan)
        assert (leanings.slope([1], some).value is not None) == defined


def test_a_leaning_needs_five_items_and_some_noise():
    assert JudgeEffects.of(*graded(8)).against(1, [2]).low is None
    assert JudgeEffects.of(*graded(10)).against(1, [2]).low is not None
    _, episode, rater, item = graded()
    exact = JudgeEffects.of(episode / 10 + (rater == 0), episode, rater, item)
    assert (*triple(exact.against(1, [2])), exact.against(1, [2]).reason) == (
        0,
        None,
        None,
        c.EXACT,
    )


def test_raters_are_grouped_by_chains_of_shared_episodes():
    rater, episode = np.array([0, 4, 4, 3, 3, 5, 1, 2]), np.arange(8) // 2
    found = JudgeEffects.of(np.arange(8.0), episode, rater, episode)
    assert found.group.tolist() == [0, 1, 1, 0, 0, 0]
    assert (found.against(5, [0]).value, found.against(2, [1]).value) == approx((3, 1))


def test_a_correlation_that_is_exact_but_for_one_item_has_no_interval():
    assert c.jackknife(0.8, np.array([0.7, 0.8, 0.75, 0.8, 1 - 1e-12])).reason == c.EXACT
    assert c.jackknife(0.8, 0.8 + 1e-12 * np.arange(5)).reason == c.EXACT


def test_what_is_left_without_an_item_varies_or_is_only_rounding():
    x, item = np.array([1.0, 3, 2, 5, 4, 4]), np.arange(6)
    for level in np.arange(1, 20) / 7:
        assert c.correlation(x, np.array([*[level] * 5, 9]), item).reason == c.EXACT
    y = np.array([0, 1e-5, 3e-5, 2e-5, 4e-5, 1])
    expected = left_out(lambda kept: stats.pearsonr(x[kept], y[kept]).statistic, item)
    assert triple(c.correlation(x, y, item)) == approx(expected, abs=1e-5)


def test_rounding_takes_no_coefficient_past_one():
    item = np.arange(4)
    for x in rated(40, 4):
        assert -1 <= c.correlation(x, -3 * x, item).value < -1 + 1e-12
        assert 1 - 1e-12 < c.pair_agreement(x, x + 0.7, item)["icc_3_1"].value <= 1


def test_standard_scores_are_centred_on_a_range_of_one():
    assert c.standard(np.array([5.0, 6, 10])) == approx([-0.4, -0.2, 0.6])


@pytest.mark.parametrize(("far", "bounded"), [(3, True), (30, False)])
def test_a_slope_that_rests_on_under_two_items_has_no_interval(far, bounded):
    value, episode, rater, _ = graded()
    length = np.arange(24) % 2 / 10
    length[[0, 2]] = far, -3
    found = JudgeEffects.of(value, episode, rater, episode).slope([1], length)
    assert (found.low is not None) == bounded


def test_a_rater_with_one_grade_adds_nothing_to_a_slope():
    value, episode, rater, item = graded()
    value, episode, rater, item = map(np.append, (value, episode, rater, item), (50, 23, 4, 11))
    leanings, length = JudgeEffects.of(value, episode, rater, item), np.sqrt(np.arange(24.0))
    with np.errstate(divide="raise", invalid="raise"):
        assert triple(leanings.slope([1, 4], length)) == approx(triple(leanings.slope([1], length)))


def pairs(grades):
    return [dict(zip("ab", map(float, pair), strict=True)) for pair in grades.split()]


def test_one_judges_interval_at_its_edges():
    units, item = pairs("46 13 49 24 44 81"), np.array([0, 0, 1, 2, 3, 4])
    assert agreement(units, seed=1)["icc_2_1"].low < -1 == one_judge(units, item, 1).low
    assert one_judge(units, 0 * item, 1).reason == "an interval needs 5 items"
    assert one_judge(pairs("12 78 33 33 33 33"), item, 1).reason == c.EXACT


def test_what_is_left_has_no_icc_if_its_total_variance_is_negative():
    # In a ring of five judges, each one above the next, all of the difference is error.
    ring = [{a: 2, b: 1} for a, b in ("ab", "bc", "cd", "de", "ea")]
    assert np.isnan(_without_each([*ring, {"a": 9, "c": 9}], np.arange(6) // 5, 1e-9)[1])
