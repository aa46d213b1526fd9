"""The shape of every figure, and the conventions that all estimators share."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

TAIL = 0.025
Z = 1.959963984540054
# Numbers that differ by less than this share of their size differ only by rounding.
ROUNDING = 1e-13
# Sums of squares of anything larger could overflow.
LARGEST = 1e100


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval. `low` and `high` are both present or both None."""

    value: float | None
    low: float | None
    high: float | None
    n: int
    method: str
    """The estimator and the kind of interval."""
    reason: str | None = None
    """Why the value or the interval is missing."""
    clusters: float | None = field(default=None, kw_only=True)
    """The effective number of clusters, where items are clustered."""
    unscaled: bool = field(default=False, kw_only=True)
    """Whether it is a mean of scores whose range is not known."""


@dataclass(frozen=True)
class Agreement(Estimate):
    """An estimate of how far judges agree."""

    k: float | None = None
    """Judges per unit; the harmonic mean when units differ."""


class Interval(NamedTuple):
    low: float | None
    high: float | None
    reason: str | None = None


def rounded(value: float) -> float:
    """Rounds a value for comparing with a threshold, which floating point must not decide."""
    return round(value, 9)


def no_interval(reason: str) -> Interval:
    return Interval(None, None, reason)


def around(value: float, low: float, high: float) -> Interval:
    """The interval, if it is one that can honestly stand beside the value."""
    if not (math.isfinite(low) and math.isfinite(high)):
        return no_interval("there is too little data to bound the interval")
    slack = ROUNDING * max(abs(low), abs(high))
    if high - low <= slack or not low - slack <= value <= high + slack:
        return no_interval("there is too little variation to give an interval")
    return Interval(float(min(low, value)), float(max(high, value)))


def require_numbers(values: Floats) -> None:
    if not np.all(np.abs(values) <= LARGEST):
        raise ValueError(f"scores, grades and weights must be finite and within ±{LARGEST:g}")


def t_critical(df: float, tail: float = TAIL) -> float:
    from scipy.special import stdtrit  # type: ignore[import-untyped, unused-ignore]

    return float(stdtrit(df, 1 - tail))


def generator(seed: int) -> np.random.RandomState:
    # NumPy freezes the streams of RandomState, but not those of Generator.
    return np.random.RandomState(seed % 2**32)


def percentiles(draws: Floats, tail: float = TAIL) -> tuple[float, float]:
    """The two tails' order statistics, with no interpolation, since a draw may be infinite."""
    ordered = np.sort(draws)
    rank = max(int((len(ordered) + 1) * tail), 1)
    return float(ordered[rank - 1]), float(ordered[-rank])
