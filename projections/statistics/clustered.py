"""Correlations whose intervals leave out one cluster at a time."""

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from evalledger.projections.statistics.estimate import (
    Estimate,
    Floats,
    Integers,
    Interval,
    around,
    no_interval,
    t_critical,
)
from evalledger.projections.statistics.grades import FITTING_ERROR

FEWEST_CLUSTERS = 5
FLAT = "the scores do not vary"
EXACT = "there is too little variation to give an interval"

# From totals, with a column for each sample, to a coefficient for each sample.
Coefficient = Callable[[Floats], Floats]


def numbered(names: Sequence[Hashable]) -> Integers:
    """Numbers names in sorted order, so that nothing depends on the order of rows."""
    index = {name: number for number, name in enumerate(sorted(set(names), key=repr))}
    return np.array([index[name] for name in names], dtype=np.int64)


def jackknife(value: float, without: Floats, k: float = 2) -> Interval:
    """An interval from the coefficient without each cluster, on Fisher's z for classes of k."""
    if (n := len(without)) < FEWEST_CLUSTERS:
        return no_interval(f"an interval needs {FEWEST_CLUSTERS} items")
    with np.errstate(all="ignore"):
        r = np.append(without, value)
        z = np.log((1 + (k - 1) * r) / (1 - r))
    if not np.isfinite(z).all() or r.max() > 1 - FITTING_ERROR or np.ptp(r) < FITTING_ERROR:
        return no_interval(EXACT)
    margin = t_critical(n - 1) * math.sqrt((n - 1) * z[:-1].var())
    low, high = (1 - k / (math.exp(min(z[-1] + m, 700)) + k - 1) for m in (-margin, margin))
    return around(value, low, high)


def _from_totals(
    terms: Sequence[Floats], cluster: Integers, of: Coefficient, method: str, k: float = 2
) -> Estimate:
    n = len(cluster)
    if n < 3:
        return Estimate(None, None, None, n, method, "there are too few scores to say")
    each = np.array([np.bincount(cluster, term) for term in terms])
    total = each.sum(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        value, without = float(of(total)[0]), of(total - each)
    if not math.isfinite(value):
        return Estimate(None, None, None, n, method, FLAT)
    low, high, reason = jackknife(value, without, k)
    return Estimate(min(value, 1.0), low, high, n, method, reason)


def standard(values: Floats) -> Floats:
    """Centres values on a range of 1, so that one threshold tells variation from rounding."""
    spread = float(np.ptp(values)) if len(values) else 0.0
    if not spread or spread <= FITTING_ERROR * np.abs(values).max():
        return np.zeros_like(values)
    return (values - float(values.mean())) / spread


def _positive(values: Floats) -> Floats:
    return np.where(values > FITTING_ERROR**1.5, values, np.nan)


def _moments(totals: Floats) -> tuple[Floats, Floats, Floats]:
    n, x, y, xx, yy, xy = totals
    return (xx - x * x / n) / (n - 1), (yy - y * y / n) / (n - 1), (xy - x * y / n) / (n - 1)


def _pearson(totals: Floats) -> Floats:
    x, y, both = _moments(totals)
    return np.clip(both / np.sqrt(_positive(x) * _positive(y)), -1.0, 1.0)


def _consistency(totals: Floats) -> Floats:
    x, y, both = _moments(totals)
    return 2 * both / _positive(x + y)


def _absolute(totals: Floats) -> Floats:
    (x, y, both), (n, first, second) = _moments(totals), totals[:3]
    return 2 * both / _positive(x + y + ((first - second) / n) ** 2 - (x + y - 2 * both) / n)


def _products(x: Floats, y: Floats) -> list[Floats]:
    return [np.ones_like(x), x, y, x * x, y * y, x * y]


def correlation(x: Floats, y: Floats, item: Integers) -> Estimate:
    terms = _products(standard(x), standard(y))
    return _from_totals(terms, item, _pearson, "Pearson's r, jackknife over items")


def correlation_of_independent(x: Floats, y: Floats) -> Estimate:
    n, method = len(x), "Pearson's r, Fisher's z interval"
    r = correlation(x, y, np.zeros(n, dtype=np.int64)).value
    if r is None or n < 4 or abs(r) > 1 - FITTING_ERROR:
        return Estimate(r, None, None, n, method, FLAT if r is None else EXACT)
    margin = t_critical(math.inf) / math.sqrt(n - 3)
    low, high = (math.tanh(math.atanh(r) + m) for m in (-margin, margin))
    return Estimate(r, low, high, n, method)


def pair_agreement(x: Floats, y: Floats, item: Integers) -> dict[str, Estimate]:
    """ICC(2,1) and ICC(3,1) of these two raters, who are not a sample of others."""
    terms = _products(*standard(np.append(x, y)).reshape(2, -1))
    return {
        "icc_2_1": _from_totals(terms, item, _absolute, "ICC(2,1), jackknife over items"),
        "icc_3_1": _from_totals(terms, item, _consistency, "ICC(3,1), jackknife over items"),
    }


def _one_way(totals: Floats) -> Floats:
    units, n, squared_sizes, total, squares, explained = totals
    between = (explained - total**2 / n) / (units - 1)
    within = (squares - explained) / (n - units)
    size = (n - squared_sizes / n) / (units - 1)
    coefficient: Floats = (between - within) / _positive(between + (size - 1) * within)
    return coefficient


def repeatability(units: Sequence[Sequence[float]], cluster: Integers, over: str) -> Estimate:
    """ICC(1,1): occasions are interchangeable, so a shift between them counts as error."""
    sizes = np.array([len(unit) for unit in units])
    scores = standard(np.array([score for unit in units for score in unit], dtype=float))
    owner = np.repeat(np.arange(len(units)), sizes)
    total, squares = (np.bincount(owner, values).astype(float) for values in (scores, scores**2))
    terms = [np.ones(len(units)), sizes, sizes**2, total, squares, total**2 / sizes]
    method = f"ICC(1,1), jackknife over {over}"
    return _from_totals(terms, cluster, _one_way, method, float(sizes.mean()))
