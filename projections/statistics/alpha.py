"""Krippendorff's alpha for interval data, with a bootstrap over units."""

import math

import numpy as np

from evalledger.projections.statistics.estimate import (
    Agreement,
    Floats,
    Interval,
    around,
    generator,
    no_interval,
    percentiles,
    t_critical,
)
from evalledger.projections.statistics.grades import FITTING_ERROR, Grades, harmonic_mean
from evalledger.projections.statistics.intraclass import (
    NO_PAIRS,
    NO_VARIATION,
    NOT_ASKED,
    PERFECT,
    without_noise,
)

DRAWS = 999
FEWEST_TO_RESAMPLE = 5
# Below this the interval covers well under 95% (87% at ten units), and `method` says so.
FEWEST_TO_TRUST = 30


def alpha(grades: Grades, seed: int | None) -> Agreement:
    """Alpha over the units that have two or more grades; with no seed, no interval."""
    sizes = grades.per_unit[grades.per_unit > 1]
    method = "Krippendorff's interval alpha" + ("" if seed is None else ", bootstrap over units")
    value, (low, high, reason) = _estimate(grades, len(sizes), seed)
    if low is not None and len(sizes) < FEWEST_TO_TRUST:
        method += f" (runs narrow below {FEWEST_TO_TRUST} units)"
    return Agreement(value, low, high, len(sizes), method, reason, harmonic_mean(sizes))


def _estimate(grades: Grades, n: int, seed: int | None) -> tuple[float | None, Interval]:
    if n < 2:
        return None, no_interval("only one unit has grades from two judges" if n else NO_PAIRS)
    pairable = grades.value[grades.per_unit[grades.unit] > 1]
    if np.ptp(pairable) <= grades.noise:
        return None, no_interval(NO_VARIATION)
    if not grades.spreads().any():
        return 1.0, NOT_ASKED if seed is None else no_interval(PERFECT)
    # Centring on a grade keeps whole numbers exact, so equal units get equal terms.
    terms = _terms(grades, grades.value - np.sort(pairable)[len(pairable) // 2])
    value = without_noise(_alphas(terms.sum(axis=1, keepdims=True))[0])
    if seed is None:
        return value, NOT_ASKED
    if n < FEWEST_TO_RESAMPLE:
        return value, no_interval(f"an interval needs {FEWEST_TO_RESAMPLE} units with two grades")
    # Plain percentiles are too narrow on few units; widen them as t widens z.
    tail = math.erfc(t_critical(n - 1) * math.sqrt(n / (n - 1) / 2)) / 2
    low, high = percentiles(_alphas(_resampled_totals(terms, seed)), tail)
    if high - low <= FITTING_ERROR:
        return value, no_interval("every resample of the units gives the same value")
    return value, around(value, without_noise(low), without_noise(high))


def _terms(grades: Grades, y: Floats) -> Floats:
    """Alpha depends on the units only through the totals of these four rows."""
    size = grades.per_unit
    within = grades.unit_totals(np.square(grades.within_units(y)))
    disagreement = within * size / np.maximum(size - 1, 1)
    rows = [size, grades.unit_totals(y), grades.unit_totals(np.square(y)), disagreement]
    return np.array([row[size > 1] for row in rows], dtype=float)


def _alphas(totals: Floats) -> Floats:
    """Alpha for each column of totals, leaving out resamples in which no grade differs."""
    count, total, squares, disagreement = totals
    variation = squares - total**2 / count
    kept = variation > 1e-12 * squares
    alphas: Floats = 1 - (disagreement * (count - 1) / count)[kept] / variation[kept]
    return alphas


def _resampled_totals(terms: Floats, seed: int) -> Floats:
    """One resample at a time, so memory stays at a few columns."""
    random, n = generator(seed), terms.shape[1]
    kinds, counts = np.unique(terms, axis=1, return_counts=True)
    # On a rating scale most units are alike, and drawing a count for each kind is far quicker.
    if 8 * len(counts) < n:
        terms, weights = kinds, (random.multinomial(n, counts / n) for _ in range(DRAWS))
    else:
        weights = (
            np.bincount(random.randint(n, size=n, dtype=np.int64), minlength=n)
            for _ in range(DRAWS)
        )
    terms = np.ascontiguousarray(terms)
    return np.array([np.einsum("ij,j", terms, weight.astype(float)) for weight in weights]).T
