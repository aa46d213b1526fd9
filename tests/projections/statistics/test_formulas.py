"""Intervals and thresholds to the last digit, where other tests only see that they cover."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from evalledger.projections.statistics import (
    agreement,
    bootstrap,
    change,
    components,
    estimate,
    mean_of_items,
    rate,
    weighted_mean,
)
from evalledger.projections.statistics.grades import Grades


def triple(found):
    return found.value, found.low, found.high


def test_percentiles_are_order_statistics():
    assert estimate.percentiles(np.arange(999.0, 0, -1)) == (25, 975)
    assert estimate.percentiles(np.arange(998.0, 0, -1)) == (24, 975)
    assert estimate.percentiles(np.arange(5.0)) == (0, 4)


@pytest.mark.parametrize(
    ("value", "low", "high", "expected"),
    [
        (2, 1, 3, (1, 3)),
        (0, -1e-20, 1e-20, (-1e-20, 1e-20)),
        (1 - 1e-14, 1, 3, (1 - 1e-14, 3)),
        (3 + 1e-14, 1, 3, (1, 3 + 1e-14)),
        *((*case, (None, None)) for case in [(0.9, 1, 3), (3.1, 1, 3), (0, 0, 0), (2, 3, 1)]),
        *(
            (*case, (None, None))
            for case in [(1, 1, 1 + 1e-14), (2, 1, math.inf), (2, math.nan, 3)]
        ),
    ],
)
def test_an_interval_is_finite_has_width_and_holds_its_value(value, low, high, expected):
    assert estimate.around(value, low, high)[:2] == expected


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 1])
def test_any_whole_number_is_a_seed(seed):
    drawn = {estimate.generator(seed + turns * 2**32).rand() for turns in (-1, 0, 1)}
    assert drawn == {np.random.RandomState(seed).rand()}


@pytest.mark.parametrize("n", [5, 12, 700])
def test_the_bootstrap_over_seeds_is_hesterbergs_expanded_percentile(n):
    values = np.sqrt(np.arange(n))
    means = values[np.random.RandomState(4).randint(n, size=(2000, n))].mean(axis=1)
    tail = stats.norm.cdf(math.sqrt(n / (n - 1)) * stats.t.ppf(0.025, n - 1))
    expected = values.mean(), *np.quantile(means, [tail, 1 - tail])
    for seed in (4, 4 - 2**32):
        assert triple(bootstrap.mean_over_seeds(values, seed)) == approx(expected)


@pytest.mark.parametrize(
    ("function", "values", "value", "reason"),
    [
        ("mean", [], None, "no seed"),
        ("mean", [1, 2, 3, 4], 2.5, "under 5"),
        ("mean", [0.3, 0.1 + 0.2] * 3, 0.3, "no variation between"),
        ("mean", [0, 1e-17] * 3, 0, "no variation between"),
        ("mean", [1e6, 1e6 + 1e-9] * 3, 1e6, "no variation between"),
        ("deviation", [], None, "no seed"),
        ("correlation", [], None, "no seed"),
        ("deviation", [-1, 9], 2, "under 5"),
        ("deviation", [-1, -2], 0, "under 5"),
        ("deviation", [4] * 5, 2, "no variation between"),
        ("deviation", [0] * 5, 0, "no variation between"),
        ("deviation", [-0.5] * 5, 0, "beyond the sampling noise"),
        ("deviation", [-0.5] * 6, 0, "beyond the sampling noise"),
        ("correlation", [[(1, 1e-17)]] * 5, None, "no variation to relate"),
        ("correlation", [[(1e-17, 1)]] * 5, None, "no variation to relate"),
        ("correlation", [[(1e-6, 1e-6)]] + [[(0, 0)]] * 4, 1, "too few seeds vary"),
    ],
)
def test_seeds_that_give_no_interval(function, values, value, reason):
    found = getattr(bootstrap, f"{function}_over_seeds")(values, 1)
    assert triple(found) == (approx(value), None, None)
    assert reason in found.reason and found.n == len(values)


def test_a_deviation_of_zero_can_still_have_an_interval():
    found = bootstrap.deviation_over_seeds([-4, -3, 1, 2, 3], 1)
    assert (found.value, found.low, found.reason) == (0, 0, None)


def test_unequal_weights_cost_degrees_of_freedom():
    found = change.between_items(np.array([1.0, 2, 7]), np.array([0.5, 0.3, 0.2]))
    assert found == approx((math.sqrt(0.75**2 / 0.5 + 0.15**2 / 0.7 + 0.9**2 / 0.8), 1 / 0.38 - 1))
    assert change.between_items(np.array([1.0, 2]), np.array([0.9, 0.1])).df == 1
    assert change.between_items(np.ones(1), np.ones(1)) is None


def test_without_noise_any_change_is_certain():
    assert [change.StandardError(0, 2).p(delta) for delta in (0, -1)] == [1, 0]


@pytest.mark.parametrize("tests", [1, 3])
def test_power_is_four_in_five_at_the_detectable_change(tests):
    found = change.Change(0, 2, 4).detectable(0.1, tests) / (2 * math.sqrt(1.25))
    assert stats.nct.sf(stats.t.isf(0.02 / tests, 3), 3, found) == approx(0.8)
    limit = change.detection_limit(3, tests)
    assert stats.norm.sf(stats.norm.isf(0.02 / tests), limit / 3) == approx(0.8)
    assert change.detection_limit(3) == change.detection_limit(3, 1)


@pytest.mark.parametrize(
    ("margin", "items", "tests"),
    [(0.1, None, 1), (0.1, None, 4), (0.1, change.StandardError(3, 9), 4)],
)
def test_more_runs_are_wanted_only_while_they_help(margin, items, tests):
    def detectable(runs):
        return change.Change(0, 2, runs).detectable(0, tests)

    floor = items.detectable(0.04 / tests) if items else 1.25 * change.detection_limit(2, tests)
    wanted = change.Change(0, 2, 2, items).runs_wanted(margin, tests)
    assert detectable(wanted) <= floor < detectable(wanted - 1)


def test_a_verdict_at_its_edges():
    assert change.Change(0.1 + 0.2, 0, 3).verdict(0, 0.3) == "inconclusive"
    assert change.Change(-0.300001, 0, 3).verdict(0.039, 0.3) == "drift"
    assert change.Change(1, 0, 3).verdict(0.04, 0.3) == "inconclusive"
    assert change.Change(0.3, 0, 3).verdict(0, 0.3) == "inconclusive"
    edge = 2 + stats.t.isf(0.05, 2) * math.sqrt(4 / 3)
    verdicts = [change.Change(-2, 1, 3).verdict(0.5, edge + step) for step in (-1e-6, 1e-6)]
    assert verdicts == ["inconclusive", "stable"]


def test_continuity_is_lins_concordance_about_the_means():
    before, after = [1, 2, 6], [3, 7, 5]
    (x, both), (_, y) = np.cov(before, after, ddof=0)
    assert change.continuity(before, after, 3) == approx((2 * both + 9) / (x + y + 9))
    assert change.continuity([1, 1], [2, 2], 0) == 1


def panel(n, k=3, spread=3):
    """In the order in which units are resampled: by the last judge's grade."""
    random = np.random.RandomState(5)
    table = 20 + spread * random.randn(n, 1) + np.arange(k) + random.randn(n, k) / 2
    table = table[table[:, -1].argsort()]
    return table, [dict(zip("abcdef", row, strict=False)) for row in table]


@pytest.mark.parametrize(("n", "spread"), [(5, 3), (8, 0), (29, 3), (30, 3), (31, 3)])
def test_alphas_interval_is_the_expanded_percentile_of_resampled_units(n, spread):
    def alpha(t):
        return 1 - t.var(axis=-1, ddof=1).mean(axis=-1) / t.var(axis=(-1, -2), ddof=1)

    table, units = panel(n, spread=spread)
    draws = np.sort(alpha(table[np.random.RandomState(2).randint(n, size=(999, n))]))
    tail = stats.norm.cdf(math.sqrt(n / (n - 1)) * stats.t.ppf(0.025, n - 1))
    rank = max(math.floor(1000 * tail), 1)
    found = agreement(units, seed=2)["alpha_interval"]
    assert triple(found) == approx((alpha(table), draws[rank - 1], draws[-rank]))
    assert ("runs narrow" in found.method) == (n < 30)


def test_a_spread_has_a_t_interval_and_four_units_give_alpha_none():
    table, units = panel(4)
    found, spreads = agreement([*units, {"a": 1}], seed=1), np.ptp(table, axis=1)
    expected = spreads.mean(), *stats.ttest_1samp(spreads, 0).confidence_interval()
    assert triple(found["mean_spread"]) == approx(expected)
    assert (found["mean_spread"].n, found["mean_spread"].k) == (4, 3)
    assert (found["alpha_interval"].n, found["alpha_interval"].low) == (4, None)
    for name, bare in agreement([*units, {"a": 1}], seed=1, intervals=False).items():
        assert triple(bare) == (found[name].value, None, None)
        assert not bare.method.endswith(("interval", "units"))


@pytest.mark.parametrize("n", [4, 9])
def test_on_a_full_table_plausible_mean_squares_are_scaled_inverse_chi_squares(n):
    grades = Grades.of(panel(n)[1])
    fitted = components.fit(grades)
    drawn = components.plausible_squares(grades, fitted, 1)
    for seen, df, draws in zip(fitted.squares, (n - 1, 2, 2 * n - 2), drawn, strict=True):
        assert stats.kstest(df * seen / draws, stats.chi2(df).cdf).pvalue > 0.001


def test_one_missing_grade_changes_the_method_but_hardly_the_interval():
    _, units = panel(30, 6)
    full = agreement(units, seed=1)["icc_2_1"]
    del units[9]["c"]
    found = agreement(units, seed=1)["icc_2_1"]
    assert "F interval" in full.method and "bootstrap" in found.method
    assert triple(found) == approx(triple(full), abs=0.08)


def wilson(p, n, z):
    """The two rates from which p is z standard errors away."""
    return p, *sorted(np.roots([1 + z * z / n, -2 * p - z * z / n, p * p]))


def test_a_rate_with_repeats_gets_wilsons_interval_on_the_effective_n():
    items = [[1, 1, 1], [0, 0], [1, 0, 1, 1], [1, 1], [0, 0, 1]]
    t, p = stats.t.isf(0.025, 4), 9 / 14
    variance = stats.sem([(sum(item) - p * len(item)) / 2.8 for item in items]) ** 2
    assert triple(rate(items)) == approx(wilson(p, p * (1 - p) / variance, t))


def test_single_episodes_get_the_plain_wilson_interval_however_many():
    found = rate([[n % 4 == 0] for n in range(400)])
    assert triple(found) == approx(wilson(0.25, 400, stats.norm.isf(0.025)))
    assert found.method == "pooled rate, Wilson interval"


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


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize("complete", [True, False])
def test_neither_the_unit_of_the_grades_nor_their_order_changes_a_coefficient(scale, complete):
    _, units = panel(8)
    if not complete:
        del units[0]["a"]
    scaled = agreement([{j: scale * y for j, y in unit.items()} for unit in units[::-1]], seed=1)
    for name, found in list(agreement(units, seed=1).items())[:4]:
        assert triple(scaled[name]) == approx(triple(found))


@pytest.mark.parametrize(
    ("table", "name", "reason"),
    [
        ([], "icc_2_1", "there are no grades"),
        ([[1], [2]], "icc_2_1", "no unit has grades from two"),
        ([[1], [2]], "alpha_interval", "no unit has grades from two"),
        ([[1, 2]], "icc_2_1", "one unit is too few"),
        ([[1, 2]], "alpha_interval", "only one unit"),
        ([[1, 2]], "mean_spread", "one unit is too few"),
        ([[1, 1], [1, 1]], "icc_2_1", "every grade is the same"),
        ([[0, 0], [0, 0]], "icc_2_1", "every grade is the same"),
        ([[0, 0], [0, 0]], "alpha_interval", "every grade is the same"),
        ([[1e-300, 2e-300], [4e-300, 3e-300]], "alpha_interval", "every grade is the same"),
        ([[1e-300, 2e-300], [4e-300, 3e-300]], "icc_2_1", "every grade is the same"),
        ([[0, 0], [0, 0]], "mean_spread", "the same spread"),
        ([[1e6, 1e6 + 1e-9], [1e6, 1e6]], "icc_2_1", "every grade is the same"),
        ([[1e-13, 2e-13], [3e-13, 0], [7e-13, -4e-13]], "icc_3_k", "differ too little"),
        ([[1, 2]] * 6, "alpha_interval", "every resample"),
        ([[1, 1], [1, 1], [5]], "alpha_interval", "every grade is the same"),
        ([[1, 1], [2, 2]], "icc_2_1", "agree exactly"),
        ([[1, 1], [2, 2]], "alpha_interval", "agree exactly"),
        ([[1, 2], [3, 4]], "icc_3_k", "only by constants"),
        ([[1, 2], [3, 4]], "mean_spread", "the same spread"),
        ([[1, 2], [2, 1]], "icc_3_k", "differ too little"),
        ([[1, 2], [3, 2], [2, 4]], "icc_2_k", "too little data to bound"),
        ([[1, 2], [3]], "icc_2_1", "share too few units"),
    ],
)
def test_each_missing_interval_has_its_own_reason(table, name, reason):
    units = [dict(zip("ab", row, strict=False)) for row in table]
    assert reason in agreement(units, seed=1)[name].reason


@pytest.mark.parametrize("n", [2, 6])
def test_equal_weights_give_the_standard_error_of_the_mean(n):
    differences = np.arange(n) ** 2.0
    found = change.between_items(differences, np.full(n, 1 / n))
    assert found == approx((stats.sem(differences), n - 1))


@pytest.mark.parametrize("size", [1e-3, 1e6])
def test_a_gap_under_a_billionth_of_the_scores_is_rounding(size):
    assert change.smallest_gap(size * np.array([1, 1 + 5e-10])) is None
    assert change.smallest_gap(size * np.array([1, 1 + 2e-9])) == approx(size * 2e-9, rel=1e-3)


def test_a_negative_estimate_of_the_judges_variance_is_simulated_as_none():
    table, _ = panel(12)
    units = [dict(zip("abc", row, strict=True)) for row in table - table.mean(axis=0)]
    del units[0]["a"]
    fitted = components.fit(Grades.of(units))
    assert fitted.variances(fitted.squares)[1] < 0
    found = agreement(units, seed=1)["icc_2_1"]
    assert found.low < found.value < found.high


def test_nothing_has_an_n_of_zero():
    assert {each.n for each in (mean_of_items([]), rate([]), *agreement([], seed=1).values())} == {
        0
    }


def test_bounds_say_whether_scores_are_a_rate_and_where_a_mean_can_lie():
    assert "Wilson" in mean_of_items([[0], [1], [1]], bounds=(0, 1)).method
    assert "padded" in mean_of_items([[0], [1], [1]], bounds=(-1, 1)).method
    for bounds in ((0, 2), (5, 9)):
        assert "outside the bounds" in mean_of_items([[3], [4]], bounds=bounds).reason
