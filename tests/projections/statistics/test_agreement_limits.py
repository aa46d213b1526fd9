"""The limits of ICCs, alpha and the spread, each against its definition."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from evalledger.projections.statistics import agreement, intraclass
from evalledger.projections.statistics.components import fit, plausible_squares
from evalledger.projections.statistics.grades import Grades


def units_of(table):
    return [dict(zip("abc", row, strict=False)) for row in table]


def figures(table):
    return agreement(units_of(table), seed=1)


@pytest.mark.parametrize(
    "table",
    [
        [[9, 2, 5], [6, 1, 3], [8, 4, 6], [7, 1, 2], [10, 5, 6]],
        [[1, 2], [5, 4], [8, 9], [3, 2]],
        [[1, 2], [5, 6], [8, 9], [3, 4]],
    ],
    ids=["both", "no leniency", "no error"],
)
def test_the_f_interval_is_mcgraw_and_wongs(table):
    table = np.array(table)
    n, k = table.shape
    rows, columns = k * table.mean(1).var(ddof=1), n * table.mean(0).var(ddof=1)
    error = (table.size * table.var() - (n - 1) * rows - (k - 1) * columns) / (n - 1) / (k - 1)
    icc = (rows - error) / (rows + (columns - error) / n)
    a = icc / (n * (1 - icc))
    judges, rest = a * columns, (1 + (n - 1) * a) * error
    df = (judges + rest) ** 2 / (judges**2 / (k - 1) + rest**2 / (n - 1) / (k - 1))
    f = stats.f.ppf([0.975, 0.025], n - 1, df)
    found = figures(table)["icc_2_k"]
    expected = n * (rows - f * error) / (f * (columns - error) + n * rows)
    assert (found.value, found.low, found.high) == approx((icc, *expected))


def test_a_draw_without_a_positive_total_variance_ranks_lowest():
    sparse = {"ab": (6, 1), "bc": (2, 3), "cd": (5, 3), "da": (1, 4), "ac": (3, 1)}
    units = [dict(zip(judges, pair, strict=True)) for judges, pair in sparse.items()]
    grades = Grades.of(units)
    fitted = fit(grades)
    variances = np.transpose(fitted.variances(plausible_squares(grades, fitted, 1)))
    ranked = sorted(each[0] / sum(each) for each in variances if sum(each) > 0)
    assert 0 < (lost := 1999 - len(ranked)) < 50
    found = agreement(units, seed=1)["icc_2_1"]
    assert (found.low, found.high) == approx((ranked[49 - lost], ranked[-50]))


@pytest.mark.parametrize(
    "counts", [(8, 4, 12), (3, 17, 4), (8, 5, 12), (3, 18, 4), (200, 100, 300)]
)
def test_over_eight_units_of_each_kind_are_resampled_by_their_counts(counts):
    """Which draws are made is part of the method: a published interval must come out again."""
    kinds, n, random = np.array([[1, 1], [1, 2], [4, 4]]), sum(counts), np.random.RandomState(1)
    if n > 24:
        drawn = random.multinomial(n, np.divide(counts, n), 999)
    else:
        drawn = np.eye(3).repeat(counts, axis=0)[random.randint(n, size=(999, n))].sum(axis=1)
    variation = drawn @ (kinds**2).sum(axis=1) - (drawn @ kinds.sum(axis=1)) ** 2 / (2 * n)
    alphas = np.sort(1 - drawn[:, 1] / (2 * n) / (variation / (2 * n - 1)))
    rank = int(1000 * stats.norm.cdf(math.sqrt(n / (n - 1)) * stats.t.ppf(0.025, n - 1)))
    found = figures(kinds.repeat(counts, axis=0))["alpha_interval"]
    assert (found.low, found.high) == approx((alphas[rank - 1], alphas[-rank]), abs=1e-12)


def test_resamples_in_which_no_grade_differs_are_left_out():
    with np.errstate(divide="raise", invalid="raise"):
        found = figures([[1, 1]] * 2 + [[5, 9]] * 3 + [[9]])["alpha_interval"]
    # Five units give the extremes: the best resample that is left has one split unit.
    assert found.high == approx(1 - 8 / 5 / np.var([1] * 8 + [5, 9], ddof=1))


@pytest.mark.parametrize("scale", [0.1, 0.3, 0.7])
def test_a_true_zero_is_not_left_as_rounding(scale):
    found = figures(scale * np.array([[7, 7], [7, 7], [7, 8]]))
    assert [figure.value for figure in found.values()][:4] == [0, 0, 0, 0]


def test_a_spreads_interval_stops_at_zero():
    assert figures([[1, 1], [2, 2], [1, 7]])["mean_spread"].low == 0


@pytest.mark.parametrize("n", [7, 10, 100])
def test_a_full_table_has_a_whole_k_and_a_method_for_consistency(n):
    found = figures(np.random.RandomState(1).rand(n, 3))["icc_3_k"]
    assert (found.k, found.method) == (3, "consistency of the panel, two-way ANOVA, F interval")


def test_only_an_incomplete_table_has_a_limit_on_judges(monkeypatch):
    many = [{str(judge): judge % 3, str(judge + 1): 1} for judge in range(2001)]
    assert "at most 2,000 judges" in agreement(many, seed=1)["icc_2_1"].reason
    full = [[1, 2, 2], [4, 5, 7], [8, 8, 9]]
    for most, table, defined in [
        (2, full, True),
        (2, [*full, [1]], False),
        (3, [*full, [1]], True),
    ]:
        monkeypatch.setattr(intraclass, "MOST_JUDGES", most)
        assert (figures(table)["icc_2_1"].value is not None) == defined
