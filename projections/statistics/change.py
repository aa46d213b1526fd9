"""Whether one run differs from a few repeats of another. See docs/explanation/drift.md."""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import NormalDist, fmean, pvariance
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalledger.projections.statistics.estimate import TAIL, Floats
from evalledger.projections.statistics.intervals import robust_variance
from evalledger.projections.statistics.means import effective_number

# Under the 5% that is promised, because the means of runs are only roughly normal.
ALPHA = 0.04
POWER = 0.8
# More runs stop being worth it this close to what endlessly many would detect.
_NEAR_LIMIT = 1.25
_MOST_RUNS = 100
_DIGITS = 9
# Past this t only the error of the noise matters, and SciPy's search drifts, then takes minutes.
_FAR = 200

Verdict = Literal["baseline", "stable", "drift", "inconclusive"]
# The number of each item's cluster, from 0.
Groups = NDArray[np.intp]


class StandardError(NamedTuple):
    """The standard error of a change, as one test sees it."""

    size: float
    df: float

    def p(self, delta: float) -> float:
        from scipy.special import stdtr  # type: ignore[import-untyped, unused-ignore]

        if not self.size:
            return float(not delta)
        return float(2 * stdtr(self.df, -abs(delta) / self.size))

    def reach(self, tail: float) -> float:
        return self.size * _quantile(self.df, 1 - tail)

    def detectable(self, alpha: float) -> float:
        return self.size * _noncentrality(self.df, alpha)


@lru_cache(1024)
def _quantile(df: float, share: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(df, share))


@lru_cache(1024)
def _noncentrality(df: float, alpha: float) -> float:
    from scipy.special import chdtri, nctdtrinc

    critical = _quantile(df, 1 - alpha / 2)
    if critical > _FAR:
        return critical * math.sqrt(chdtri(df, 1 - POWER) / df)
    return float(nctdtrinc(df, 1 - POWER, critical))


def between_runs(noise: float, runs: int) -> StandardError:
    """The standard error of one new run against the mean of this many."""
    return StandardError(noise * math.sqrt(1 + 1 / runs), runs - 1)


def between_items(
    differences: Floats, weights: Floats, clusters: Sequence[Hashable] | None = None
) -> StandardError | None:
    """The standard error of a mean of paired differences, whose weights add up to 1."""
    alone = np.arange(len(differences))
    groups = cluster_numbers(clusters) if clusters else alone
    if not groups.any():
        return None
    residuals = differences - math.fsum(weights * differences)
    # Clusters never count for more than their items would by themselves.
    variance = max(cluster_variance(residuals, weights, each) for each in (groups, alone))
    return StandardError(math.sqrt(variance), max(effective_clusters(weights, groups) - 1, 1))


def cluster_numbers(clusters: Sequence[Hashable]) -> Groups:
    numbers: dict[Hashable, int] = {}
    named = (object() if name is None else name for name in clusters)
    return np.array([numbers.setdefault(name, len(numbers)) for name in named])


def effective_clusters(shares: Floats, groups: Groups) -> float:
    """Kish's size: how many clusters of equal weight these are worth."""
    return effective_number(np.bincount(groups, shares).tolist())


def cluster_variance(residuals: Floats, shares: Floats, groups: Groups) -> float:
    """The cluster-robust variance of a weighted mean. The shares sum to 1."""
    sums, sizes = np.bincount(groups, shares * residuals), np.bincount(groups, shares)
    return robust_variance(sums.tolist(), sizes.tolist())


class Change(NamedTuple):
    """A run against its baseline. It has to pass both tests, so the more cautious one speaks."""

    delta: float
    noise: float
    runs: int
    items: StandardError | None = None

    @property
    def _errors(self) -> list[StandardError]:
        return [between_runs(self.noise, self.runs), *([self.items] if self.items else [])]

    @property
    def p(self) -> float:
        return max(error.p(self.delta) for error in self._errors)

    def reach(self, tail: float = TAIL) -> float:
        """Half the width of the interval."""
        return max(error.reach(tail) for error in self._errors)

    def verdict(self, p: float, margin: float) -> Verdict:
        """Drift, stable or inconclusive. `p` is this change's own, after any correction."""
        # With slack, or a change of exactly the margin could exceed it in floating point.
        if p < ALPHA and abs(self.delta) > margin * (1 + 10**-_DIGITS):
            return "drift"
        return "stable" if abs(self.delta) + self.reach(0.05) < margin else "inconclusive"

    def detectable(self, margin: float, tests: int = 1) -> float:
        return max(margin, *(error.detectable(ALPHA / tests) for error in self._errors))

    def runs_wanted(self, margin: float, tests: int = 1) -> int:
        """The smallest baseline that detects the margin, or nearly all that any baseline could."""
        items = self.items.detectable(ALPHA / tests) if self.items else 0
        enough = max(margin, items, _NEAR_LIMIT * detection_limit(self.noise, tests))
        sizes = range(self.runs, _MOST_RUNS)
        fitting = (r for r in sizes if self._replace(runs=r).detectable(margin, tests) <= enough)
        return next(fitting, self.runs)


def detection_limit(noise: float, tests: int = 1) -> float:
    """What one run could show against an endless baseline."""
    z = NormalDist().inv_cdf
    return noise * (z(1 - ALPHA / tests / 2) + z(POWER))


def holm(ps: Sequence[float]) -> list[float]:
    """Holm's correction of p-values for being tested together."""
    adjusted, highest = [1.0] * len(ps), 0.0
    for rank, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        highest = max(highest, min(ps[index] * (len(ps) - rank), 1.0))
        adjusted[index] = highest
    return adjusted


def smallest_gap(scores: Floats) -> float | None:
    distinct, rounding = np.unique(scores), 10**-_DIGITS * float(np.abs(scores).max())
    return min((float(b - a) for a, b in pairwise(distinct) if b - a > rounding), default=None)


def last_digit(scores: Floats) -> float:
    """1 for whole numbers, 0.1 for those with one decimal, and so on."""
    exact = (d for d in range(_DIGITS) if np.allclose(scores.round(d), scores, rtol=1e-12, atol=0))
    return 10.0 ** -next(exact, _DIGITS)


def continuity(before: Sequence[float], after: Sequence[float], margin: float) -> float | None:
    """The concordance of two profiles about their own means.

    The margin's square is added above and below, or a flat profile would never resemble itself.
    """
    if len(before) < 2:
        return None
    x, y = fmean(before), fmean(after)
    covariance = fmean((a - x) * (b - y) for a, b in zip(before, after, strict=True))
    total = pvariance(before) + pvariance(after) + margin**2
    return min((2 * covariance + margin**2) / total, 1.0) if total else 1.0
