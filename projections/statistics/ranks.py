"""Ranges of ranks that hold for all subjects at once (Mogstad and others, 2024)."""

import math
from collections.abc import Collection, Mapping
from statistics import NormalDist
from typing import TypeVar

from evalledger.projections.statistics import change
from evalledger.projections.statistics.estimate import TAIL, rounded

K = TypeVar("K")


def two_sided(difference: float, variance: float, df: float = math.inf) -> float:
    """The chance of a difference this far from 0, if there is none."""
    error = math.sqrt(variance)
    if math.isinf(df):
        return 2 * NormalDist().cdf(-abs(difference) / error)
    return change.StandardError(error, df).p(difference)


def holm(p_values: Mapping[K, float]) -> dict[K, float]:
    """Holm's adjusted p-values. Those at or under a level are rejected with that risk in all."""
    return dict(zip(p_values, change.holm([*p_values.values()]), strict=True))


def separated(p_values: Mapping[K, float]) -> set[K]:
    """The pairs whose difference stands after Holm's correction at 5%. Give it every pair."""
    return {key for key, p in holm(p_values).items() if rounded(p) <= 2 * TAIL}


def rank_ranges(
    subjects: Collection[K], shown: Collection[tuple[K, K]]
) -> dict[K, tuple[int, int]]:
    """Each subject's best and worst rank. `shown` holds (better, worse) for each separated pair."""
    best, worst = dict.fromkeys(subjects, 1), dict.fromkeys(subjects, len(subjects))
    for better, worse in shown:
        best[worse] += 1
        worst[better] -= 1
    return {subject: (best[subject], worst[subject]) for subject in subjects}
