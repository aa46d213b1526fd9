import csv
import math
import random
import tracemalloc
from collections import defaultdict

import krippendorff
import numpy as np
import pandas as pd
import pingouin
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from evalledger.projections.statistics import agreement, icc
from evalledger.projections.statistics.components import BySource, _simulate, fit
from evalledger.projections.statistics.grades import Grades

_ = math.nan
SHROUT_FLEISS = [
    (9, 2, 5, 8),
    (6, 1, 3, 2),
    (8, 4, 6, 8),
    (7, 1, 2, 6),
    (10, 5, 6, 9),
    (6, 2, 4, 7),
]
KRIPPENDORFF = np.array(
    [
        [1, 2, 3, 3, 2, 1, 4, 1, 2, _, _, _],
        [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, _, 3],
        [_, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, _],
        [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, _],
    ]
).T
seeds = st.integers(0, 10**6)


def units_of(table):
    return [{f"j{j}": float(y) for j, y in enumerate(row) if not math.isnan(y)} for row in table]


def figures(table):
    return agreement(units_of(table), seed=1)


def values(table):
    return [figure.value for figure in figures(table).values()]


def triple(figure):
    return figure.value, figure.low, figure.high


def simulated(seed, missing=0.0, shape=None):
    rng = np.random.RandomState(seed)
    n, k = shape or (rng.randint(12, 30), rng.randint(3, 7))
    table = 2 * rng.randn(n, 1) + rng.randn(k) + rng.randn(n, k)
    table[:, 1:][rng.rand(n, k - 1) < missing] = _
    return table


def disconnected(seed):
    table = simulated(seed, 0.1, (20, 6))
    table[:10, 3:] = table[10:, :3] = _
    return table


def dense_design(table):
    """The grades, the units' indicators, and each sum of squares as a matrix."""
    rows, columns = np.nonzero(~np.isnan(table))
    unit, judge = np.eye(len(table))[rows], np.eye(table.shape[1])[columns]
    both, units, judges = (
        x @ np.linalg.pinv(x, rcond=1e-10) for x in (np.hstack([unit, judge]), unit, judge)
    )
    forms = [both - judges, both - units, np.eye(len(rows)) - both]
    return table[rows, columns], [unit @ unit.T, judge @ judge.T, np.eye(len(rows))], forms


def dense_icc(table):
    y, covariances, forms = dense_design(table)
    expected = [[np.trace(form @ part) for part in covariances] for form in forms]
    unit, judge, error = np.linalg.solve(expected, [y @ form @ y for form in forms])
    k = stats.hmean([len(row) for row in units_of(table) if row])
    return unit / (unit + (judge + error) / k), unit / (unit + judge + error)


def test_shrout_and_fleiss_table():
    found = figures(SHROUT_FLEISS)
    assert list(found) == ["icc_2_k", "icc_2_1", "icc_3_k", "alpha_interval", "mean_spread"]
    # The values are the paper's, and the limits those of R's psych::ICC.
    for name, value, low, high in [
        ("icc_2_k", 0.62, 0.071, 0.93),
        ("icc_2_1", 0.29, 0.019, 0.76),
        ("icc_3_k", 0.91, 0.676, 0.99),
    ]:
        figure = found[name]
        assert (round(figure.value, 2), round(figure.high, 2)) == (value, high)
        assert (round(figure.low, 3), figure.n, figure.k) == (low, 6, 4)
    spread = stats.ttest_1samp([7, 5, 4, 6, 5, 5], 0).confidence_interval()
    assert triple(found["mean_spread"]) == approx((32 / 6, *spread))


def test_krippendorffs_table():
    found = figures(KRIPPENDORFF)
    assert found["alpha_interval"].value == approx(0.849, abs=5e-4)
    assert "runs narrow" in found["alpha_interval"].method
    assert [figure.n for figure in found.values()] == [12, 12, 12, 11, 11]
    assert found["icc_2_k"].k == approx(12 / (8 / 4 + 2 / 3 + 1 / 2 + 1))
    assert "Henderson III" in found["icc_2_k"].method
    assert found["icc_3_k"].method.startswith("ICC(Q,k), consistency of an incomplete panel")


def test_mentalalign_guidance(public_data):
    episodes = defaultdict(dict)
    with (public_data / "ratings/mentalalign/mentalalign_long.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["rater"] != "human" and row["Guidance"]:
                episodes[row["subject"], row["ConvID"]][row["rater"]] = float(row["Guidance"])
    found = agreement([unit for unit in episodes.values() if len(unit) == 4], seed=1).values()
    expected = [0.937954, 0.790764, 0.946664, 0.789115, 0.710750]
    assert [figure.value for figure in found] == approx(expected, abs=5e-7)
    assert all(f.n == 9981 and f.low < f.value < f.high for f in found)


def test_a_missing_grade_is_not_a_value():
    found = figures([(4, 4), (9, 9), (6, _)])["alpha_interval"]
    assert (*triple(found), found.n) == (1, None, None, 2)


@pytest.mark.parametrize("table", [[(7, 7)] * 2, [(0.1,) * 3] * 3, [(0.1 + 0.2, 0.3), (0.3, 0.3)]])
def test_no_variation_is_undefined_beside_a_spread_of_zero(table):
    assert values(table) == [None, None, None, None, 0]
    assert all(figure.reason and figure.low is None for figure in figures(table).values())


def test_units_that_differ_only_by_rounding_have_no_consistency():
    assert figures([(0.1, 0.2), (0.3, 0.0), (0.7, -0.4)])["icc_3_k"].value is None


def test_one_disagreement_gives_a_true_zero():
    assert values([(7, 7), (7, 7), (7, 8)]) == [0, 0, 0, 0, approx(1 / 3)]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (0.1, 0.7), (1, 1e9)])
def test_a_harsh_judge_lowers_agreement_but_not_consistency(scale, shift):
    found = figures(np.array([(1, 4), (2, 5), (3, 6)]) * scale + shift)
    assert (found["icc_2_1"].value, found["icc_2_k"].value) == approx((2 / 11, 4 / 13))
    assert triple(found["icc_3_k"]) == (1, None, None)
    assert found["mean_spread"].low is None
    assert "agreement" in found["icc_2_k"].method
    assert "consistency" in found["icc_3_k"].method


@pytest.mark.parametrize("table", [[], [(_, _)], [(1,), (2,)], [(1, _), (_, 2)]])
def test_without_two_grades_of_one_unit_nothing_is_defined(table):
    assert all(f.value is None and f.reason for f in figures(table).values())


def test_one_unit_has_only_a_spread():
    assert values([(1, 4)]) == [None, None, None, None, 3]


def test_judges_who_never_meet_twice_have_no_icc():
    assert icc(units_of([(1, 2, _, _), (_, _, 5, 7)])) == (None, None)


def test_the_worst_panel_does_not_get_an_icc_above_one():
    # MSR = 1/6, MSC = 1/6 and MSE = 49/6, so the formula would give 3.2.
    assert icc(units_of([(1, 5), (5, 1), (3, 4)]))[0] is None


def test_a_grade_that_is_not_a_number_is_refused():
    with pytest.raises(ValueError, match="finite"):
        icc([{"a": math.nan, "b": 1}])


@given(seeds)
def test_full_tables_agree_with_pingouin(seed):
    table = simulated(seed)
    long = pd.DataFrame([(i, j, y) for (i, j), y in np.ndenumerate(table)], columns=list("ujy"))
    reference = pingouin.intraclass_corr(long, "u", "j", "y").set_index("Type")
    found = figures(table)
    for ours, theirs in [("icc_2_k", "ICC(A,k)"), ("icc_2_1", "ICC(A,1)"), ("icc_3_k", "ICC(C,k)")]:
        assert found[ours].value == approx(reference.loc[theirs, "ICC"], abs=1e-9)
        # pingouin rounds its limits to two decimals.
        assert triple(found[ours])[1:] == approx(tuple(reference.loc[theirs, "CI95"]), abs=0.0051)


@given(seeds)
def test_alpha_agrees_with_krippendorff(seed):
    table = simulated(seed, 0.3).round()
    expected = krippendorff.alpha(table.T, level_of_measurement="interval")
    assert figures(table)["alpha_interval"].value == approx(expected, abs=1e-9)


@pytest.mark.parametrize("decimals", [0, 9], ids=["by kind", "by unit"])
def test_alphas_interval_agrees_with_a_plain_bootstrap(decimals):
    def plain_alpha(a, b, axis):
        return 1 - ((a - b) ** 2).mean(axis) / 2 / np.concatenate([a, b], axis).var(axis, ddof=1)

    table = (simulated(3, shape=(600, 2)) / 2).round(decimals)
    plain = stats.bootstrap(
        tuple(table.T), plain_alpha, paired=True, method="percentile", random_state=1
    ).confidence_interval
    assert triple(figures(table)["alpha_interval"])[1:] == approx(tuple(plain), abs=0.01)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("make", [simulated, lambda seed: simulated(seed, 0.35), disconnected])
def test_henderson_iii_agrees_with_dense_least_squares(make, seed):
    assert icc(units_of(make(seed))) == approx(dense_icc(make(seed)), abs=1e-9)


def test_the_general_fit_is_the_classical_one_on_a_full_table(monkeypatch):
    monkeypatch.setattr(Grades, "crossed", False)
    # Shrout and Fleiss's mean squares.
    squares = fit(Grades.of(units_of(SHROUT_FLEISS))).squares
    assert squares == approx((11.24, 32.49, 1.02), abs=0.005)
    assert icc(units_of(SHROUT_FLEISS)) == approx((0.62, 0.29), abs=0.005)


@pytest.mark.parametrize("table", [KRIPPENDORFF, disconnected(1)])
def test_simulated_sums_of_squares_have_the_moments_of_whole_tables(table):
    variance, rng = BySource(1.5, 2.0, 0.7), np.random.RandomState(1)
    grades = Grades.of(units_of(table))
    draws = np.hstack([_simulate(grades, variance, rng) for _ in range(30)])
    parts, forms = dense_design(table)[1:]
    covariance = sum(v * part for v, part in zip(variance, parts, strict=True))
    for drawn, form in zip(draws, forms[:2], strict=True):
        product = form @ covariance
        assert drawn.mean() == approx(np.trace(product), rel=0.02)
        assert drawn.var() == approx(2 * np.trace(product @ product), rel=0.05)


@given(seeds, st.sampled_from([0, 0.3]))
def test_order_changes_nothing(seed, missing):
    units, rng = units_of(simulated(seed, missing).round(1)), random.Random(seed)
    mixed = [dict(rng.sample(list(u.items()), len(u))) for u in rng.sample(units, len(units))]
    found = agreement(units, seed=seed)
    assert agreement(mixed, seed=seed) == found
    assert icc(mixed) == (found["icc_2_k"].value, found["icc_2_1"].value)
    bare = agreement(mixed, seed=seed, intervals=False).values()
    assert [triple(f) for f in bare] == [(f.value, None, None) for f in found.values()]


def test_the_choice_of_eigenvectors_changes_nothing(monkeypatch):
    table, eigh = disconnected(2), np.linalg.eigh
    before = triple(figures(table)["icc_2_k"])

    def reversed_eigh(matrix):
        values, vectors = eigh(matrix[::-1, ::-1])
        return values, -vectors[::-1]

    monkeypatch.setattr(np.linalg, "eigh", reversed_eigh)
    assert triple(figures(table)["icc_2_k"]) == approx(before, abs=1e-11)


@pytest.mark.filterwarnings("error")
def test_any_small_table_gives_a_proper_figure_or_a_reason():
    rng = np.random.RandomState(5)
    for trial in range(1200):
        pool = [0.1, 0.2, 0.3, _][: 2 + trial % 3]
        table = rng.choice(pool, (rng.randint(1, 7), rng.randint(1, 5)))
        for name, f in figures(table).items():
            most = math.inf if name == "mean_spread" else 1 + 1e-12
            assert f.value is None or -1e6 < f.value < most, table
            if f.reason:
                assert (f.low, f.high) == (None, None)
            else:
                assert -math.inf < f.low <= f.value <= f.high < most, table
                assert f.high - f.low > 1e-12, table


def test_hundreds_of_judges_need_no_dense_table():
    rng = random.Random(1)
    leniency = [rng.gauss(0, 0.5) for _ in range(300)]
    units = [
        {str(j): quality + leniency[j] + rng.gauss(0, 0.5) for j in rng.sample(range(300), 3)}
        for quality in (rng.gauss(0, 1) for _ in range(30_000))
    ]
    tracemalloc.start()
    found = agreement(units, seed=1)["icc_2_1"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.low < found.value < found.high
    assert found.value == approx(1 / 1.5, abs=0.03)
    assert peak < 30_000 * 300 * 8
