"""What is known about a mean, and the interval that follows from it at any confidence."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import NormalDist

from evalledger.projections.statistics.estimate import (
    ROUNDING,
    TAIL,
    Estimate,
    Interval,
    Z,
    around,
    no_interval,
    t_critical,
)

Range = tuple[float, float]
UNBOUNDED: Range = (-math.inf, math.inf)


@dataclass(frozen=True)
class Summary:
    """A mean of `n` items. Its interval is `centre` ± t(df)·√variance, clipped to `bounds`."""

    mean: float | None
    n: int
    method: str
    centre: float = 0.0
    variance: float = 0.0
    df: float = math.inf
    bounds: Range = UNBOUNDED
    # How many independent items these are worth.
    effective_n: float = 0.0
    # Set for passes and failures of equal weight, which get Wilson's interval instead.
    trials: bool = False
    # Why there is no interval.
    reason: str | None = None
    # The effective number of clusters, where items are clustered.
    clusters: float | None = None

    def interval(self, tail: float = TAIL) -> Interval:
        if self.mean is None or self.reason:
            return Interval(None, None, self.reason)
        lowest, highest = self.bounds
        if not lowest <= self.mean <= highest:
            return no_interval("the mean lies outside the bounds of the scale")
        critical = t_critical(self.df, tail) if math.isfinite(self.df) else _z_critical(tail)
        if self.trials:
            width = highest - lowest
            shares = _wilson_limits((self.mean - lowest) / width, self.effective_n, critical)
            low, high = (lowest + share * width for share in shares)
        else:
            margin = critical * math.sqrt(self.variance)
            low, high = self.centre - margin, self.centre + margin
        return around(self.mean, max(low, lowest), min(high, highest))

    def always_padded(self) -> "Summary":
        return replace(self, trials=False, method=self.method.replace("Wilson", "padded"))

    def estimate(self) -> Estimate:
        low, high, reason = self.interval()
        about = self.n, self.method, reason
        unscaled = self.mean is not None and self.bounds == UNBOUNDED
        return Estimate(self.mean, low, high, *about, clusters=self.clusters, unscaled=unscaled)


def _z_critical(tail: float) -> float:
    # The constant, so that a 95% interval is the same to the bit on every machine.
    return Z if tail == TAIL else NormalDist().inv_cdf(1 - tail)


def padded(mean: float, variance: float, n: float, bounds: Range) -> tuple[float, float]:
    """The centre and variance of a mean with one imaginary item added at each end of the range.

    Scores near an end of the scale, or all alike, understate their own error. The two items keep
    the interval honest there, and fade as n grows. `variance` is the items', with divisor n.
    """
    lowest, highest = bounds
    centre = (n * mean + lowest + highest) / (n + 2)
    squares = (
        n * (variance + (mean - centre) ** 2) + (lowest - centre) ** 2 + (highest - centre) ** 2
    )
    return centre, squares / (n + 2) ** 2


def robust_variance(residuals: Iterable[float], weights: Iterable[float]) -> float:
    """Bell and McCaffrey's CR2 variance of a mean, from its clusters' residuals and weights."""
    # The floor is for a weight that leaves the other clusters less than rounding.
    return math.fsum(r**2 / max(1 - w, ROUNDING) for r, w in zip(residuals, weights, strict=True))


def wilson(share: float, n: float, z: float) -> Interval:
    """Wilson's interval for a share of n trials."""
    low, high = _wilson_limits(share, n, z)
    return around(share, max(low, 0.0), min(high, 1.0))


def _wilson_limits(share: float, n: float, z: float) -> Range:
    centre = share + z**2 / (2 * n)
    margin = z * math.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    scale = 1 + z**2 / n
    return (centre - margin) / scale, (centre + margin) / scale


def difference_range(bounds: Range) -> Range:
    width = bounds[1] - bounds[0]
    return -width, width


def unpaired_difference(a: Summary, b: Summary) -> Summary:
    """B minus A, for means of independent samples on one scale."""
    bounded = all(map(math.isfinite, a.bounds))
    method = f"unpaired difference, {'padded' if bounded else 'Welch'} interval"
    if a.mean is None or b.mean is None:
        return Summary(None, 0, method, reason=a.reason if a.mean is None else b.reason)
    found = Summary(b.mean - a.mean, min(a.n, b.n), method, reason=a.reason or b.reason)
    variance = a.variance + b.variance
    # Satterthwaite's degrees of freedom.
    spread = math.fsum((side.variance / variance) ** 2 / side.df for side in (a, b) if variance)
    return replace(
        found,
        centre=b.centre - a.centre,
        variance=variance,
        df=1 / spread if spread else math.inf,
        bounds=difference_range(a.bounds),
        clusters=min(filter(None, (a.clusters, b.clusters)), default=None),
    )
