"""A judge against people's labels: their agreement, and the judge's score without its bias."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from evalledger.projections.statistics.clustered import jackknife, numbered, standard
from evalledger.projections.statistics.estimate import ROUNDING, Estimate, Floats
from evalledger.projections.statistics.grades import FITTING_ERROR
from evalledger.projections.statistics.intervals import Range, Summary
from evalledger.projections.statistics.means import summarize


class Stratum(NamedTuple):
    """A domain's share of the score, and its items. Without weights, a run is one stratum."""

    share: float
    # Of each labelled item: people's score, the judge's, and its cluster.
    human: Sequence[float]
    judged: Sequence[float]
    clusters: Sequence[Hashable]
    # The judge's scores of the items that were not drawn.
    others: Sequence[float]


def judge_weight(items: Stratum) -> float:
    """PPI++'s λ: how far the judge's scores of the other items are worth leaning on."""
    n, every = len(items.human), [*items.judged, *items.others]
    if not items.others or max(every) - min(every) <= ROUNDING * max(map(abs, every)):
        return 0.0
    covariance = _products(items.human, items.judged) / n
    pooled = _products(every, every) / (len(every) - 1)
    return min(max(covariance / ((1 + n / len(items.others)) * pooled), 0.0), 1.0)


def _products(x: Sequence[float], y: Sequence[float]) -> float:
    mean_x, mean_y = fmean(x), fmean(y)
    return math.fsum((a - mean_x) * (b - mean_y) for a, b in zip(x, y, strict=True))


def corrected_mean(items: Stratum, bounds: Range | None) -> Summary:
    """The mean that people would give all of some independent items: PPI++ (arXiv 2311.01453)."""
    if not (weight := judge_weight(items)):
        return mean_of_labels([items], bounds)
    elsewhere, pairs = fmean(items.others), zip(items.human, items.judged, strict=True)
    found = summarize([(1.0, [[y + weight * (elsewhere - f)] for y, f in pairs])], bounds)
    of_others = weight**2 * _products(items.others, items.others) / len(items.others) ** 2
    lowest, highest = found.bounds
    return replace(
        found,
        mean=None if found.mean is None else min(max(found.mean, lowest), highest),
        variance=found.variance + of_others,
        method=f"PPI++, {found.method}",
    ).always_padded()


def mean_of_labels(strata: Sequence[Stratum], bounds: Range | None) -> Summary:
    """The same with λ = 0, which allows for weights and clusters as a score does."""
    labels = [(stratum.share, [[y] for y in stratum.human]) for stratum in strata]
    found = summarize(labels, bounds, [stratum.clusters for stratum in strata]).always_padded()
    return replace(found, method=f"labels alone, {found.method}")


def kappa(human: Sequence[float], judged: Sequence[float], units: Sequence[Hashable]) -> Estimate:
    """Cohen's kappa with quadratic weights, which on passes and failures is the plain one.

    This form needs no categories, so it also takes the mean of a panel or of several people.
    The interval leaves out one of the `units` at a time.
    """
    n, binary = len(human), {*human, *judged} <= {0, 1}
    method = "Cohen's kappa" if binary else "quadratically weighted kappa"
    y, f = standard(np.array([*human, *judged], dtype=float)).reshape(2, -1)
    if n < 2 or not (y.any() or f.any()):
        needs = "two labels" if n < 2 else "scores that vary"
        return Estimate(None, None, None, n, method, f"kappa needs {needs}")
    terms = np.ones(n), y, f, y * y + f * f, y * f
    each = np.array([np.bincount(numbered(units), term) for term in terms])
    total = each.sum(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        value, without = float(_kappa(total)[0]), _kappa(total - each)
    # Where one side never varies, rounding would leave a trace.
    value = 0.0 if abs(value) < ROUNDING else min(value, 1.0)
    low, high, reason = jackknife(value, without)
    return Estimate(value, low, high, n, method, reason)


def _kappa(totals: Floats) -> Floats:
    n, y, f, squares, products = totals
    by_chance = squares - 2 * y * f / n
    observed: Floats = squares - 2 * products
    return 1 - observed / np.where(by_chance > FITTING_ERROR, by_chance, np.nan)
