"""The share of episodes in which something happened."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from evalledger.projections.statistics.estimate import Estimate, Z, no_interval, t_critical
from evalledger.projections.statistics.intervals import wilson
from evalledger.projections.statistics.means import NOTHING, PASS_FAIL, weighted_mean


def rate(items: Sequence[Sequence[bool]]) -> Estimate:
    """The share of all episodes that are true, from each task's episodes."""
    return counted_rate(Counter((sum(map(bool, item)), len(item)) for item in items if len(item)))


def clustered_rate(episodes: Sequence[tuple[Hashable, bool]]) -> Estimate:
    """The share of true episodes, from each one's cluster and whether it is true."""
    strata = [(1.0, [[float(happened)] for _, happened in episodes])]
    found = weighted_mean(strata, PASS_FAIL, [[cluster for cluster, _ in episodes]])
    return replace(found, method=found.method.replace("mean of items", "pooled rate"))


def episode_rate(episodes: Sequence[tuple[str, str | None, bool]]) -> Estimate:
    """The share of true episodes, from each one's item, its cluster if any, and whether it is."""
    if any(cluster for _, cluster, _ in episodes):
        # An item without a cluster still holds its own repeats together.
        return clustered_rate([(cluster or (item,), true) for item, cluster, true in episodes])
    items = defaultdict(list)
    for item, _, true in episodes:
        items[item].append(true)
    return rate(list(items.values()))


def counted_rate(counts: Mapping[tuple[int, int], int]) -> Estimate:
    """The share of true episodes, from how many tasks have each (true, all) count."""
    n, tasks = sum(size * times for (_, size), times in counts.items()), sum(counts.values())
    if not n:
        return Estimate(None, None, None, 0, "pooled rate", NOTHING)
    p = sum(hits * times for (hits, _), times in counts.items()) / n
    if n == tasks:
        interval, kind = wilson(p, n, Z), "Wilson interval"
    elif tasks == 1:
        interval, kind = no_interval("one task is too few for an interval"), "Wilson interval"
    else:
        squares = math.fsum(
            times * (hits - p * size) ** 2 for (hits, size), times in counts.items()
        )
        variance = tasks / (tasks - 1) * squares / n**2
        effective = _effective_n(p, variance, episodes=n, items=tasks)
        interval = wilson(p, effective, t_critical(tasks - 1))
        kind = "Wilson interval on the effective n"
    return Estimate(p, interval.low, interval.high, n, f"pooled rate, {kind}", interval.reason)


def _effective_n(p: float, variance: float, *, episodes: float, items: float) -> float:
    if p in (0, 1):
        return items
    return min(episodes, p * (1 - p) / variance) if variance else episodes
