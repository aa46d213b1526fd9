"""Means over items. Sums use math.fsum, so no figure depends on the order of rows."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from evalledger.projections.statistics.estimate import ROUNDING, Estimate, require_numbers
from evalledger.projections.statistics.intervals import (
    UNBOUNDED,
    Range,
    Summary,
    padded,
    robust_variance,
)

# Each item's scores, one for each repeat.
Items = Sequence[Sequence[float]]
# Each domain's weight and items.
Strata = Sequence[tuple[float, Items]]
# For each domain, each item's cluster. An item with None is a cluster by itself.
Clusters = Sequence[Sequence[Hashable]]
# For each domain, each item's weight within it.
Weights = Sequence[Sequence[float]]

NOTHING = "nothing was measured"
ONE_ITEM = "one item is too few for an interval"
LOPSIDED = "the weights leave fewer than two effective items, too few for an interval"
NO_VARIATION = "the scores do not vary, so their sampling error cannot be estimated"
PASS_FAIL: Range = (0.0, 1.0)


class _Domain(NamedTuple):
    share: float
    # Each item's mean, and its cluster.
    items: list[float]
    clusters: list[Hashable]
    mean: float
    # Of the items about their mean. Zero where they differ only by rounding.
    squares: float
    # Each item's part of the mean, unless they are all equal.
    parts: list[float] | None = None

    @property
    def size(self) -> float:
        """How many items it has or, if their weights differ, Kish's effective number."""
        return effective_number(self.parts) if self.parts else len(self.items)

    @property
    def item_shares(self) -> list[float]:
        """Each item's part of the whole figure."""
        if self.parts:
            return [self.share * part for part in self.parts]
        return [self.share / self.size] * len(self.items)


def effective_number(weights: Sequence[float]) -> float:
    """Kish's size: how many items of equal weight would be as precise as these."""
    return math.fsum(weights) ** 2 / math.fsum(weight**2 for weight in weights)


def mean_of_items(items: Items, *, bounds: Range | None = None) -> Estimate:
    """The mean over each item's repeats, then over items. Items with no score are left out."""
    return weighted_mean([(1.0, items)], bounds=bounds)


def weighted_mean(
    strata: Strata,
    bounds: Range | None = None,
    clusters: Clusters | None = None,
    all_or_nothing: bool = False,
    weights: Weights | None = None,
) -> Estimate:
    """The estimate, with its 95% interval, of what `summarize` gives."""
    return summarize(strata, bounds, clusters, weights, all_or_nothing=all_or_nothing).estimate()


def summarize(
    strata: Strata,
    bounds: Range | None = None,
    clusters: Clusters | None = None,
    weights: Weights | None = None,
    *,
    all_or_nothing: bool = False,
) -> Summary:
    """The weighted mean of domains' means. One with no score is left out, and `method` says so.

    Scores that are all 0 or 1 are passes and failures, unless `bounds` is another scale.
    `all_or_nothing` makes that hold for the two ends of any scale.
    """
    require_numbers(np.array([weight for weight, _ in strata], dtype=float))
    if any(weight < 0 for weight, _ in strata):
        raise ValueError("a domain's weight cannot be negative")
    named = clusters or [[None] * len(items) for _, items in strata]
    within = weights or [[1.0] * len(items) for _, items in strata]
    weighed = [
        (w, items, names, own)
        for (w, items), names, own in zip(strata, named, within, strict=True)
        if w > 0
    ]
    measured = [stratum for stratum in weighed if any(map(len, stratum[1]))]
    if not measured:
        return Summary(None, 0, "mean of items", reason=NOTHING)
    scores = np.fromiter(chain.from_iterable(i for _, items, *_ in measured for i in items), float)
    require_numbers(scores)
    total = math.fsum(weight for weight, *_ in measured)
    domains = [_domain(weight / total, items, names, own) for weight, items, names, own in measured]
    mean = math.fsum(w * d.mean for (w, *_), d in zip(measured, domains, strict=True)) / total
    mean = min(max(mean, float(scores.min())), float(scores.max()))

    ends = bounds or PASS_FAIL
    at_ends = bool(np.isin(scores, ends).all())
    pass_fail = at_ends and (all_or_nothing or tuple(ends) == PASS_FAIL)
    n = sum(len(domain.items) for domain in domains)
    unequal = any(domain.parts for domain in domains)
    found = Summary(mean, n, "", centre=mean, bounds=ends if pass_fail else bounds or UNBOUNDED)
    clustered = len({cluster for domain in domains for cluster in domain.clusters}) < n
    if clustered:
        found = _clustered(found, domains)
    elif _is_bounded(found):
        found = _bounded(found, domains, at_ends=at_ends)
    else:
        found = _unbounded(found, domains)
    if pass_fail and len(domains) == 1 and n == len(scores) and not unequal:
        found = replace(found, method=found.method.replace("padded", "Wilson"), trials=True)
    what = "weighted mean of domains" if len(domains) > 1 else "mean of items"
    if unequal:
        what = f"{what} and items" if len(domains) > 1 else f"weighted {what}"
    method = f"{what}, {found.method}"
    if len(measured) < len(weighed):
        method += f" ({len(measured)} of {len(weighed)} domains measured)"
    return replace(found, method=method)


def _domain(
    share: float, items: Items, names: Sequence[Hashable], weights: Sequence[float]
) -> _Domain:
    scored = [(item, name) for item, name in zip(items, names, strict=True) if len(item)]
    means = [math.fsum(item) / len(item) for item, _ in scored]
    mean = math.fsum(means) / len(means)
    # Rounding scales with the scores, which may cancel to a far smaller mean.
    noise = ROUNDING * max(map(abs, chain.from_iterable(items)))
    squares = math.fsum((y - mean) ** 2 for y in means) if max(means) - min(means) > noise else 0.0
    clusters = [object() if name is None else name for _, name in scored]
    own = [weight for item, weight in zip(items, weights, strict=True) if len(item)]
    domain = _Domain(share, means, clusters, mean, squares)
    return _weighted(domain, own) if min(own) < max(own) else domain


def _weighted(domain: _Domain, weights: Sequence[float]) -> _Domain:
    """The domain as so many items of equal weight, with the same mean and sampling error."""
    total, size = math.fsum(weights), effective_number(weights)
    parts = [weight / total for weight in weights]
    pairs = list(zip(parts, domain.items, strict=True))
    mean = math.fsum(part * y for part, y in pairs)
    variance = math.fsum(part * (y - mean) ** 2 for part, y in pairs)
    # Kish's size takes heavy items to vary as the others do. This is for when they vary more.
    of_heavy = size * math.fsum((part * (y - mean)) ** 2 for part, y in pairs)
    squares = size * max(variance, of_heavy) if domain.squares else 0.0
    return domain._replace(mean=mean, squares=squares, parts=parts)


def _is_bounded(found: Summary) -> bool:
    return all(map(math.isfinite, found.bounds))


def _effective_items(domains: Sequence[_Domain]) -> float:
    """Kish's size, over all domains."""
    if len(domains) == 1:
        return domains[0].size
    return 1 / math.fsum(domain.share**2 / domain.size for domain in domains)


def _error_terms(domains: Sequence[_Domain], lone: float) -> list[float]:
    """Each domain's part of the squared standard error. `lone` is the variance of a single item."""
    return [
        d.share**2 * (d.squares / (d.size - 1) if d.size >= 2 else lone) / d.size for d in domains
    ]


def _bounded(found: Summary, domains: Sequence[_Domain], *, at_ends: bool) -> Summary:
    n, (lowest, highest) = _effective_items(domains), found.bounds
    if len(domains) == 1:
        variance = domains[0].squares / n
    else:
        # A variance borrowed from other domains covers badly, so a lone item gets the largest.
        variance = n * math.fsum(_error_terms(domains, lone=(highest - lowest) ** 2 / 4))
        if at_ends:
            # A small domain often passes or fails whole, and would then seem to have no error.
            parts = (d.share * (d.squares / d.size + (d.mean - found.centre) ** 2) for d in domains)
            variance = max(variance, math.fsum(parts))
    centre, variance = padded(found.centre, variance, n, found.bounds)
    if any(domain.parts for domain in domains):
        # The variance rests mostly on the heavy items, which may be few.
        found = replace(found, df=max(n - 1, 1))
    return replace(found, method="padded interval", centre=centre, variance=variance, effective_n=n)


def _unbounded(found: Summary, domains: Sequence[_Domain]) -> Summary:
    several = len(domains) > 1
    found = replace(found, method="stratified t interval" if several else "t interval")
    if any(domain.parts and domain.size < 2 for domain in domains):
        return replace(found, reason=LOPSIDED)
    if any(domain.size == 1 for domain in domains):
        lone = "a domain has only one item, so its sampling error cannot be estimated"
        return replace(found, reason=lone if several else ONE_ITEM)
    terms = _error_terms(domains, lone=math.nan)
    if not (variance := math.fsum(terms)):
        flat = "the scores do not vary within any domain, so sampling error cannot be estimated"
        return replace(found, reason=flat if several else NO_VARIATION)
    shares = ((term / variance) ** 2 / (d.size - 1) for term, d in zip(terms, domains, strict=True))
    return replace(found, variance=variance, df=1 / math.fsum(shares))


def _clustered(found: Summary, domains: Sequence[_Domain]) -> Summary:
    """Items of one cluster count for as many independent ones as their agreement leaves."""
    members: dict[Hashable, list[tuple[float, float]]] = defaultdict(list)
    for domain in domains:
        items = zip(domain.item_shares, domain.items, domain.clusters, strict=True)
        for share, score, cluster in items:
            members[cluster].append((share, score - found.centre))
    kind = f"{'padded' if _is_bounded(found) else 't'} interval over {len(members)} clusters"
    found = replace(found, method=kind)
    if len(members) == 1:
        return replace(found, reason="one cluster is too few for an interval")
    weights = [math.fsum(weight for weight, _ in group) for group in members.values()]
    residuals = [math.fsum(weight * off for weight, off in group) for group in members.values()]
    robust = robust_variance(residuals, weights)
    variance = math.fsum(weight * off**2 for group in members.values() for weight, off in group)
    clusters, n = 1 / math.fsum(weight**2 for weight in weights), _effective_items(domains)
    if variance <= (ROUNDING * found.centre) ** 2:
        variance, n = 0.0, clusters
    elif robust:
        n = min(n, variance / robust)
    found = replace(found, df=max(clusters - 1, 1), clusters=clusters, effective_n=n)
    if _is_bounded(found):
        centre, variance = padded(found.centre, variance, n, found.bounds)
        return replace(found, centre=centre, variance=variance)
    return replace(found, variance=variance / n, reason=None if variance else NO_VARIATION)
