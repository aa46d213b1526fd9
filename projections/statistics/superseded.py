"""Formulas that a later method corrected, exactly as they were released. Never edit them.

Only `methods.py` imports this module, so that old publications verify.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from evalledger.projections.statistics.estimate import (
    ROUNDING,
    Estimate,
    Interval,
    Z,
    around,
    no_interval,
    require_numbers,
    t_critical,
)

# Method 1: the interval of a score.

Items = Sequence[Sequence[float]]
Bounds = tuple[float, float] | None

NOTHING = "nothing was measured"
ONE_ITEM = "one item is too few for an interval"
NO_VARIATION = "the scores do not vary, so their sampling error cannot be estimated"


class _Stratum(NamedTuple):
    share: float
    repeats: list[int]
    mean: float
    variance: float
    """Between the items' means; 0 when there is one item."""

    @property
    def size(self) -> int:
        return len(self.repeats)


def weighted_mean(strata: Sequence[tuple[float, Items]], *, bounds: Bounds = None) -> Estimate:
    """The weighted mean of domains' means, from (weight, items) for each domain.

    A domain with no score is left out, the rest share its weight, and `method` says so.
    """
    require_numbers(np.array([weight for weight, _ in strata], dtype=float))
    if any(weight < 0 for weight, _ in strata):
        raise ValueError("a domain's weight cannot be negative")
    weighed = [(w, [item for item in items if len(item)]) for w, items in strata if w > 0]
    measured = [(weight, items) for weight, items in weighed if items]
    if not measured:
        return Estimate(None, None, None, 0, "mean of items", NOTHING)
    scores = np.fromiter(chain.from_iterable(i for _, items in measured for i in items), float)
    require_numbers(scores)
    total = math.fsum(weight for weight, _ in measured)
    parts = [_stratum(weight / total, items) for weight, items in measured]
    value = math.fsum(w * part.mean for (w, _), part in zip(measured, parts, strict=True)) / total
    value = min(max(value, float(scores.min())), float(scores.max()))

    method = "weighted mean of domains" if len(parts) > 1 else "mean of items"
    if (bounds is None or tuple(bounds) == (0, 1)) and np.all((scores == 0) | (scores == 1)):
        interval, kind = _pass_fail_interval(value, parts)
    else:
        interval = _t_interval(value, parts, bounds)
        kind = "stratified t interval" if len(parts) > 1 else "t interval"
    method += f", {kind}"
    if len(measured) < len(weighed):
        method += f" ({len(measured)} of {len(weighed)} domains measured)"
    n = sum(part.size for part in parts)
    return Estimate(value, interval.low, interval.high, n, method, interval.reason)


def _stratum(share: float, items: Items) -> _Stratum:
    means = [math.fsum(item) / len(item) for item in items]
    mean = math.fsum(means) / len(means)
    # Rounding scales with the scores, which may cancel to a far smaller mean.
    noise = ROUNDING * max(map(abs, chain.from_iterable(items)))
    varies = max(means) - min(means) > noise
    variance = math.fsum((y - mean) ** 2 for y in means) / (len(means) - 1) if varies else 0.0
    return _Stratum(share, [len(item) for item in items], mean, variance)


def _t_interval(value: float, parts: list[_Stratum], bounds: Bounds) -> Interval:
    if any(part.size == 1 for part in parts):
        # A variance borrowed from other domains covers badly when this one is noisier.
        lone = "a domain has only one item, so its sampling error cannot be estimated"
        return no_interval(lone if len(parts) > 1 else ONE_ITEM)
    terms = [part.share**2 * part.variance / part.size for part in parts]
    variance = math.fsum(terms)
    if not variance:
        flat = "the scores do not vary within any domain, so sampling error cannot be estimated"
        return no_interval(flat if len(parts) > 1 else NO_VARIATION)
    df = 1 / math.fsum(
        (term / variance) ** 2 / (part.size - 1) for term, part in zip(terms, parts, strict=True)
    )
    margin = t_critical(df) * math.sqrt(variance)
    lowest, highest = bounds or (-math.inf, math.inf)
    if not lowest <= value <= highest:
        return no_interval("the mean lies outside the bounds of the scale")
    return around(value, max(value - margin, lowest), min(value + margin, highest))


def _pass_fail_interval(p: float, parts: list[_Stratum]) -> tuple[Interval, str]:
    repeated = any(count > 1 for part in parts for count in part.repeats)
    if len(parts) == 1 and not repeated:
        return _wilson(p, parts[0].size, Z), "Wilson interval"
    kind = "Wilson interval on the effective n"
    if len(parts) == 1 and parts[0].size == 1:
        return no_interval(ONE_ITEM), kind
    # Kish's sizes: how many equally weighted items, or episodes, would be as precise as these.
    items = 1 / math.fsum(part.share**2 / part.size for part in parts)
    episodes = 1 / math.fsum(
        (part.share / part.size) ** 2 / count for part in parts for count in part.repeats
    )
    # A lone item is given 1/4, the largest variance that a pass/fail score can have.
    variance = math.fsum(
        part.share**2 * (part.variance if part.size > 1 else 0.25) / part.size for part in parts
    )
    # Repeats add to n only as far as they differ, even where every domain is all pass or all fail.
    scatter = math.fsum(
        part.share * (part.variance * (1 - 1 / part.size) + (part.mean - p) ** 2) for part in parts
    )
    effective = _effective_n(p, max(variance, scatter / items), episodes=episodes, items=items)
    return _wilson(p, effective, t_critical(max(items - 1, 1)) if repeated else Z), kind


def _effective_n(p: float, variance: float, *, episodes: float, items: float) -> float:
    if p in (0, 1):
        return items
    return min(episodes, p * (1 - p) / variance) if variance else episodes


def _wilson(p: float, n: float, z: float) -> Interval:
    centre = p + z**2 / (2 * n)
    margin = z * math.sqrt(p * (1 - p) / n + z**2 / (4 * n**2))
    scale = 1 + z**2 / n
    return around(p, max((centre - margin) / scale, 0.0), min((centre + margin) / scale, 1.0))
