"""Intraclass correlations and their intervals."""

import math

import numpy as np

from evalledger.projections.statistics.components import BySource, Fit, fit, plausible_squares
from evalledger.projections.statistics.estimate import (
    TAIL,
    Agreement,
    Floats,
    Interval,
    around,
    no_interval,
    percentiles,
)
from evalledger.projections.statistics.grades import FITTING_ERROR, Grades, harmonic_mean

# An incomplete table needs a judges-by-judges eigendecomposition, which is cubic.
MOST_JUDGES = 2000

NOT_ASKED = no_interval("no interval was asked for")
NO_PAIRS = "no unit has grades from two judges"
NO_VARIATION = "every grade is the same, so there is no variation to agree on"
PERFECT = "the judges agree exactly, so the sampling error cannot be estimated"
ALIKE = "the units differ too little, beside the judges' disagreement, for this to be defined"
INCOMPLETE = "ICC(Q,k), consistency of an incomplete panel"


def correlations(grades: Grades, seed: int | None) -> dict[str, Agreement]:
    """ICC(2,k), ICC(2,1), and ICC(3,k) or else ICC(Q,k); with no seed, no intervals."""
    k = harmonic_mean(grades.per_unit)
    how = "two-way ANOVA" if grades.crossed else "variance components (Henderson III)"
    if seed is not None:
        how += ", F interval" if grades.crossed else ", parametric bootstrap interval"

    def figure(method: str, value: float | None, interval: Interval) -> Agreement:
        return Agreement(
            value, interval.low, interval.high, grades.units, method, interval.reason, k
        )

    fitted = _fit_or_reason(grades)
    if isinstance(fitted, str):
        panel = single = consistency = _undefined(fitted)
    else:
        draws = None if seed is None else _plausible_variances(grades, fitted, seed)
        limits = None if seed is None else _single_limits(grades, fitted, draws)
        panel = _absolute(fitted, k or 1.0, limits)
        single = _absolute(fitted, 1.0, limits)
        if grades.crossed:
            consistency = _consistency(fitted, seed is not None)
        else:
            consistency = incomplete_consistency(grades, fitted, draws, seed is not None)
    return {
        "icc_2_k": figure(f"absolute agreement of the panel, {how}", *panel),
        "icc_2_1": figure(f"absolute agreement of one judge, {how}", *single),
        "icc_3_k": figure(
            f"{'consistency of the panel' if grades.crossed else INCOMPLETE}, {how}",
            *consistency,
        ),
    }


def _undefined(reason: str) -> tuple[float | None, Interval]:
    return None, no_interval(reason)


def _fit_or_reason(grades: Grades) -> Fit | str:
    if not grades.units:
        return "there are no grades"
    if grades.per_unit.max() < 2:
        return NO_PAIRS
    if grades.units < 2:
        return "one unit is too few to measure agreement"
    if np.ptp(grades.value) <= grades.noise:
        return NO_VARIATION
    if not grades.crossed and grades.judges > MOST_JUDGES:
        return f"an incomplete table may have at most {MOST_JUDGES:,} judges"
    return fit(grades) or "the judges share too few units to tell leniency from error"


def _absolute(
    fitted: Fit, k: float, limits: tuple[float, float] | None
) -> tuple[float | None, Interval]:
    """Agreement of the mean of k judges, given the limits for one judge."""
    unit, judge, error = fitted.variances(fitted.squares)
    disagreement = (judge + error) / k
    # Past this pole the formula gives values above 1 to the worst panels.
    if unit + disagreement <= FITTING_ERROR * disagreement:
        return _undefined(ALIKE)
    value = without_noise(unit / (unit + disagreement))
    if limits is None:
        return value, NOT_ASKED
    if not disagreement:
        return value, no_interval(PERFECT)
    return value, around(value, spearman_brown(limits[0], k), spearman_brown(limits[1], k))


def _consistency(fitted: Fit, interval: bool) -> tuple[float | None, Interval]:
    if not fitted.squares.unit:
        return _undefined(ALIKE)
    ratio = fitted.squares.error / fitted.squares.unit
    value = without_noise(1 - ratio)
    if not interval:
        return value, NOT_ASKED
    if not ratio:
        exact = "the judges differ only by constants, so the sampling error cannot be estimated"
        return value, no_interval(exact)
    upper, lower = _f_quantiles(fitted.df.unit, fitted.df.error)
    return value, around(value, 1 - ratio * upper, 1 - ratio * lower)


def non_overlap(grades: Grades) -> float:
    """The share q of the judges' variance that stays in a difference between two units' means.

    It is 0 where all units have the same judges, and 1/k where no two share one.
    """
    n, parts = grades.units, 1 / grades.per_unit
    # Summed by judge, so that no cost grows with the pairs of units.
    shared = np.square(grades.judge_totals(parts[grades.unit])).sum() - parts.sum()
    return max(float(parts.mean() - shared / (n * (n - 1))), 0.0)


def incomplete_consistency(
    grades: Grades, fitted: Fit, draws: BySource[Floats] | None = None, interval: bool = False
) -> tuple[float | None, Interval]:
    """ICC(Q,k) of ten Hove, Jorgensen and van der Ark. On a full table it is ICC(3,k).

    A harsh judge is forgiven only as far as every unit has that judge.
    """
    q, k = non_overlap(grades), harmonic_mean(grades.per_unit) or 1.0
    unit, judge, error = fitted.variances(fitted.squares)
    noise = q * judge + error / k
    if unit + noise <= FITTING_ERROR * noise:
        return _undefined(ALIKE)
    value = without_noise(unit / (unit + noise))
    if not interval:
        return value, NOT_ASKED
    if not noise:
        return value, no_interval(PERFECT)
    if draws is None:
        return value, around(value, math.nan, math.nan)
    return value, around(value, *_share_limits(draws.unit, q * draws.judge, draws.error / k))


def _has_limits(fitted: Fit) -> bool:
    return bool(fitted.squares.unit and (fitted.squares.judge or fitted.squares.error))


def _plausible_variances(grades: Grades, fitted: Fit, seed: int) -> BySource[Floats] | None:
    """Draws of Vs, Vr and Ve, for an incomplete table that can have intervals."""
    if grades.crossed or not _has_limits(fitted):
        return None
    return BySource(*map(np.asarray, fitted.variances(plausible_squares(grades, fitted, seed))))


def _single_limits(
    grades: Grades, fitted: Fit, draws: BySource[Floats] | None
) -> tuple[float, float]:
    """The limits of ICC(2,1); not finite where there are none."""
    if not _has_limits(fitted):
        return math.nan, math.nan
    return _share_limits(*draws) if draws else _f_limits(fitted, grades.units, grades.judges)


def _share_limits(unit: Floats, judge: Floats, error: Floats) -> tuple[float, float]:
    """The limits of the units' share of the variance, from draws of its three parts."""
    total = unit + judge + error
    return percentiles(np.divide(unit, total, out=np.full_like(total, -np.inf), where=total > 0))


def _f_limits(fitted: Fit, n: int, k: int) -> tuple[float, float]:
    """Shrout and Fleiss's limits, with Satterthwaite's degrees of freedom."""
    rows, columns, error = fitted.squares
    a = (rows - error) / (columns + (n - 1) * error)
    b = 1 + (n - 1) * a
    df = 1 / ((a * columns / rows) ** 2 / (k - 1) + (b * error / rows) ** 2 / fitted.df.error)
    rest = k * columns + (k * n - k - n) * error
    low, high = (n * (rows - f * error) / (f * rest + n * rows) for f in _f_quantiles(n - 1, df))
    return low, high


def _f_quantiles(numerator: float, denominator: float) -> tuple[float, float]:
    from scipy.special import fdtri  # type: ignore[import-untyped, unused-ignore]

    upper, lower = fdtri(numerator, denominator, [1 - TAIL, TAIL])
    return float(upper), float(lower)


def spearman_brown(single: float, k: float) -> float:
    """The reliability of the mean of k judges, from that of one."""
    scale = 1 + (k - 1) * single
    return k * single / scale if scale > FITTING_ERROR else -math.inf


def without_noise(coefficient: float) -> float:
    """Makes a coefficient such as -2e-16 the true zero that it is."""
    return 0.0 if abs(coefficient) < 1e-12 else float(coefficient)
