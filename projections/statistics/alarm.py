"""Whether a series of runs has changed at any point, however often the question is asked.

Each possible date of a change gets a two-sample Bayes factor. Their weighted sum is an e-process,
so it reaches 20 in at most one of 20 series that never change (Ville's inequality).
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evalledger.projections.statistics.change import (
    Groups,
    cluster_numbers,
    cluster_variance,
    effective_clusters,
)
from evalledger.projections.statistics.estimate import ROUNDING, Floats

THRESHOLD = 20
# How many runs' worth of knowledge about the noise is borrowed from the items.
_BORROWED_RUNS = 4
# The variance of a change that is expected, in units of a run's own variance.
_PRIOR_VARIANCE = 9
# Half of the weight goes to this many of the earliest dates.
_EARLY_DATES = 10
_LARGEST_LOG = 700
_NOISE_TEST_LEVEL = 0.05


class Evidence(NamedTuple):
    """What the runs up to `run` say about a change. Runs are counted from 0."""

    run: int
    e_value: float
    # The likeliest first run after the change, and the change in the mean score.
    since: int
    delta: float


def first_alarm(series: Iterable[Evidence], margin: float, metrics: int = 1) -> Evidence | None:
    """The evidence at the run that raises the alarm, if one does."""
    for found in series:
        convincing = round(found.e_value, 9) >= THRESHOLD * metrics
        if convincing and abs(found.delta) > margin * (1 + ROUNDING):
            return found
    return None


def evidence(
    scores: ArrayLike,
    baseline_runs: int,
    *,
    weights: ArrayLike | None = None,
    clusters: Sequence[Hashable] | None = None,
    floor: float = 0.0,
) -> Iterator[Evidence]:
    """The evidence for a change after each run past the baseline. None looks at a later run.

    `scores` has a row for each run and a column for each item, with NaN for a gap. For a pool it
    has one column, the runs' own scores, so nothing is borrowed from items. `clusters` has a label
    for each item, where None is a cluster by itself. `floor` is the least noise that a run can be
    taken to have.
    """
    table = np.asarray(scores, dtype=float)
    shares = np.ones(table.shape[1]) if weights is None else np.asarray(weights, dtype=float)
    groups = cluster_numbers(clusters or [None] * len(shares))
    # Few clusters, or a few items that hold most of the weight, have little to lend.
    borrowed = min(_BORROWED_RUNS, effective_clusters(shares, groups) - 1)
    rounding = ROUNDING * float(np.nanmax(np.abs(table)))
    means, squares = np.empty(len(table)), 0.0
    for run, (mean, square) in enumerate(_run_effects(table, shares, groups)):
        means[run], squares = mean, squares + square
        if run < baseline_runs:
            continue
        off = means[: run + 1] - means[: run + 1].mean()
        if np.ptp(off) <= rounding:
            yield Evidence(run, 0.0, baseline_runs, 0.0)
            continue
        noise = squares / run
        found = _over_dates(off, baseline_runs, borrowed, noise, floor)
        if borrowed and _noisier(off, found.since, max(noise, floor**2, rounding**2)):
            found = _over_dates(off, baseline_runs, 0, noise, floor)
        yield found


def _noisier(off: Floats, since: int, noise: float) -> bool:
    """Whether runs differ, apart from the change, by more than this variance would explain.

    Whole runs then move together, and what the items lend would make the evidence overconfident.
    """
    from scipy.special import chdtri  # type: ignore[import-untyped, unused-ignore]

    squares = sum(float(part.var()) * len(part) for part in (off[:since], off[since:]))
    return len(off) > 2 and squares > noise * float(chdtri(len(off) - 2, _NOISE_TEST_LEVEL))


def _run_effects(table: Floats, shares: Floats, groups: Groups) -> Iterator[tuple[float, float]]:
    """Each run's score, and its part of the sum of squares that items add to a run's noise.

    A run is set against what each of its items scored before. So a gap costs that run one item,
    and not the whole series, which in time would have no item that every run measured.
    """
    effects, counts = np.zeros(len(shares)), np.zeros(len(shares))
    for row in table:
        measured = ~np.isnan(row)
        known = measured & (counts > 0)
        if not shares[known].any():
            known = measured
        part = shares[known] / math.fsum(shares[known])
        mean = math.fsum(part * (row - effects)[known])
        residuals = row - effects - mean
        # Welford's update, which adds up to the residual sum of squares of runs by items.
        scaled = (residuals * np.sqrt(counts / (counts + 1)))[known]
        yield mean, cluster_variance(scaled, part, groups[known])
        counts += measured
        effects[measured] += residuals[measured] / counts[measured]


def _over_dates(
    off: Floats, baseline_runs: int, borrowed: float, noise: float, floor: float
) -> Evidence:
    """`off` is each run's score less their mean. `noise` is the variance that items give a run."""
    runs = len(off)
    df = runs - 1 + borrowed
    total = max(math.fsum(off**2) + borrowed * noise, df * floor**2)
    before = np.arange(baseline_runs, runs)
    size = before * (runs - before) / runs
    deltas = -np.cumsum(off)[before - 1] / size
    spread = 1 + _PRIOR_VARIANCE * size
    explained = _PRIOR_VARIANCE * (size * deltas) ** 2 / (spread * total)
    place = before - baseline_runs + _EARLY_DATES
    weights = _EARLY_DATES / (place * (place + 1))
    # In logarithms, since a long series that has changed would overflow.
    terms = np.log(weights) - np.log(spread) / 2 - df / 2 * np.log1p(-explained)
    best = int(np.argmax(terms))
    e_value = math.exp(min(float(np.logaddexp.reduce(terms)), _LARGEST_LOG))
    return Evidence(runs - 1, e_value, int(before[best]), float(deltas[best]))
