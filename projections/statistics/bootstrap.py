"""Bootstrap intervals that resample whole seeds, so that a seed's cells stay together."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from evalledger.projections.statistics.estimate import (
    ROUNDING,
    Estimate,
    Floats,
    generator,
    t_critical,
)

# From the means of the columns (one row for each resample) to the statistic; NaN if undefined.
Statistic = Callable[[Floats], Floats]
# Each seed's cluster. A seed with None is a cluster by itself.
Clusters = Sequence[Hashable] | None

RESAMPLES = 2000
FEWEST_SEEDS = 5
# Bounds the memory that resamples take.
_ROWS_AT_ONCE = 1_000_000
METHOD = "expanded percentile bootstrap"


def over_seeds(
    rows: Sequence[Sequence[float]],
    statistic: Statistic,
    what: str,
    seed: int,
    clusters: Clusters = None,
) -> Estimate:
    """A statistic of the column means of one row per seed. A cluster is drawn as a whole."""
    groups: dict[Hashable, list[Sequence[float]]] = defaultdict(list)
    for row, cluster in zip(rows, clusters or [None] * len(rows), strict=True):
        groups[object() if cluster is None else cluster].append(row)
    # Each cluster's sums, and then its size.
    sums = [(*map(math.fsum, zip(*own, strict=True)), len(own)) for own in groups.values()]
    units = "seeds" if len(sums) == len(rows) else "clusters"
    found = _resampled(
        sums, lambda means: statistic(means[:, :-1] / means[:, -1:]), what, seed, units
    )
    return replace(found, n=len(rows))


def _resampled(
    rows: Sequence[tuple[float, ...]], statistic: Statistic, what: str, seed: int, units: str
) -> Estimate:
    n, method = len(rows), f"{what}, {METHOD} over {units}"
    if not n:
        return Estimate(None, None, None, 0, method, "no seed has the values that this needs")
    table = np.array(sorted(rows), dtype=float)
    with np.errstate(all="ignore"):
        value = float(statistic(table.mean(axis=0, keepdims=True))[0])
        if not math.isfinite(value):
            return Estimate(None, None, None, n, method, "there is no variation to relate")
        if n < FEWEST_SEEDS:
            reason = f"under {FEWEST_SEEDS} {units} are too few for an interval"
            return Estimate(value, None, None, n, method, reason)
        draws = generator(seed)
        batch = math.ceil(_ROWS_AT_ONCE / n)
        sizes = (min(batch, RESAMPLES - start) for start in range(0, RESAMPLES, batch))
        means = [
            table[draws.randint(n, size=(size, n), dtype=np.int32)].mean(axis=1) for size in sizes
        ]
        resampled = statistic(np.concatenate(means))
    if np.isnan(resampled).mean() > 0.05:
        return Estimate(value, None, None, n, method, f"too few {units} vary for an interval")
    # Plain percentiles are too narrow at small n, by the factor that separates z from t.
    tail = math.erfc(math.sqrt(n / (n - 1)) * t_critical(n - 1) / math.sqrt(2)) / 2
    low, high = map(float, np.nanquantile(resampled, [tail, 1 - tail]))
    if high - low <= ROUNDING * max(abs(low), abs(high), 1):
        return Estimate(value, None, None, n, method, f"there is no variation between {units}")
    return Estimate(value, low, high, n, method)


def mean_over_seeds(values: Sequence[float], seed: int, clusters: Clusters = None) -> Estimate:
    rows = [[value] for value in values]
    return over_seeds(rows, lambda means: means[:, 0], "mean", seed, clusters)


def deviation_over_seeds(
    variances: Sequence[float], seed: int, clusters: Clusters = None
) -> Estimate:
    """The root of a mean of variance estimates, each of which may be negative."""

    def root(means: Floats) -> Floats:
        return np.sqrt(np.maximum(means[:, 0], 0))

    rows = [[variance] for variance in variances]
    found = over_seeds(rows, root, "standard deviation", seed, clusters)
    if found.low is None and found.n >= FEWEST_SEEDS and min(variances) < 0:
        return replace(found, reason="there is no spread beyond the sampling noise")
    return found


def correlation_over_seeds(
    seeds: Sequence[Sequence[tuple[float, float]]], seed: int, clusters: Clusters = None
) -> Estimate:
    """Pearson's r over all pairs, which the caller has centred within their groups."""
    sums = [
        [math.fsum(pair[a] * pair[b] for pair in pairs) for a, b in ((0, 1), (0, 0), (1, 1))]
        for pairs in seeds
    ]

    def r(means: Floats) -> Floats:
        varies = (means[:, 1] > ROUNDING**2) & (means[:, 2] > ROUNDING**2)
        found = np.clip(means[:, 0] / np.sqrt(means[:, 1] * means[:, 2]), -1.0, 1.0)
        return np.where(varies, found, np.nan)

    return over_seeds(sums, r, "correlation within cells", seed, clusters)
