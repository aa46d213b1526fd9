"""How many items a comparison needs. All values are on a scale from 0 to 1."""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

from evalledger.projections.statistics.estimate import Z

# The normal quantile of 0.8: a change is to be detected four times in five.
_Z_POWER = 0.8416212335729143


class RepeatNoise(NamedTuple):
    """How much an item's score varies between its repeats."""

    # In one repeat, and in the mean of as many as there were.
    single: float
    averaged: float


def repeat_noise(
    items: Sequence[Sequence[float]],
    assumed: float | None = None,
    weights: Sequence[float] | None = None,
) -> RepeatNoise | None:
    """From each item's scores. None if no item was repeated, unless a variance is `assumed`."""
    # An item's noise enters the variance of a mean by the square of its weight.
    pairs = list(zip(items, [w**2 for w in weights or [1] * len(items)], strict=True))
    within = [(variance(scores), w) for scores, w in pairs if len(scores) > 1]
    if (single := fmean(*zip(*within, strict=True)) if within else assumed) is None:
        return None
    kept = [(1 / len(scores), w) for scores, w in pairs if scores] or [(1, 1)]
    return RepeatNoise(single, single * fmean(*zip(*kept, strict=True)))


def variance_with(repeats: int, observed: float, noise: Sequence[RepeatNoise]) -> float:
    """The variance of one item's difference, from the `observed` one and each side's noise."""
    between_items = max(observed - math.fsum(side.averaged for side in noise), 0)
    return between_items + math.fsum(side.single for side in noise) / repeats


def items_needed(item_variance: float, change: float, design_effect: float = 1) -> int:
    """The items with which the padded interval detects a change, at 5% and with 80% power."""
    scale = ((Z + _Z_POWER) / change) ** 2
    plain = scale * item_variance
    # The two imaginary items of the padded interval have to be outweighed too.
    padded = plain / 2 + math.sqrt(plain**2 / 4 + 2 * scale)
    return math.ceil(round(padded * design_effect, 9))
