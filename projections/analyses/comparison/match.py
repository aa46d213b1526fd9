"""The items of two sides, matched up. What only one side planned is a gap in the other."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.analyses.comparison.sides import Sides
from evalledger.projections.analyses.pairs import (
    Key,
    editions,
    item_keys,
    numbered_by_row,
    pool_of,
    prompts,
    shared_clusters,
)
from evalledger.projections.groups import grouped
from evalledger.projections.query import ScoredRun
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.items import Domain, ItemScores, K, merged, planned_items

Side = Sequence[ScoredRun]
Items = dict[Key, ItemScores]
ItemsOf = Callable[[ScoredRun], Iterable[ItemScores]]


class Place(NamedTuple):
    """One of an item's episodes, in its run as the comparison scores it."""

    context: ScoringContext
    episode: int
    # The item's id there. Rows that are paired by their prompts have several.
    item: str


@dataclass(frozen=True)
class Matched:
    """Both sides' items on one metric, ready to compare."""

    # Where they are paired, the two lists hold the same items in the same order.
    a: Sequence[ItemScores]
    b: Sequence[ItemScores]
    paired: bool
    # How many items either side planned, and how many gaps stand for those that one lacks.
    planned: int = 0
    unshared: int = 0
    # Paired items that a person voided on one side, and that so left the plan of both.
    voided: int = 0
    # Where they are paired, which item each place in the lists holds.
    keys: Sequence[Key] = ()


class Matcher:
    """Works out once how the two sides' items correspond, for every metric."""

    def __init__(self, snapshot: Snapshot, sides: Sides, *, shared_only: bool) -> None:
        self._snapshot, self._sides, self._shared_only = snapshot, sides, shared_only
        runs, keys = sides.runs, item_keys(snapshot, sides.runs)
        self.by_row = keys is None
        keys = keys or [{id: Key((each.run.id, id)) for id in editions(each)} for each in runs]
        self._keys = {each.run.id: found for each, found in zip(runs, keys, strict=True)}
        self._by_prompt = not self.by_row and any(numbered_by_row(snapshot, m.run) for m in runs)
        self._clusters = shared_clusters((*sides.b, *sides.a), self._name)
        # The subjects of one round share their draw, and so can be paired after all.
        drawn = any(each.run.plan.draw is not None for each in runs)
        self.pooled = drawn and any(found != keys[0] for found in keys)
        self._known: dict[tuple[str, ...], Items] = {}

    def between(self, a: Side, b: Side) -> "Matcher":
        """The same for two other sides among its runs, which are then measured only once."""
        other = copy(self)
        other._sides = replace(self._sides, a=a, b=b)
        return other

    def _name(self, measured: ScoredRun, item: str) -> Hashable:
        return self._keys[measured.run.id][item].name

    def match(self, metric: str) -> Matched:
        a, b = (dict(self.items(side, metric)) for side in (self._sides.a, self._sides.b))
        return self._matched(a, b)

    def match_items(self, items_of: ItemsOf) -> Matched:
        """Matches any other values that a run has for its items."""
        a, b = (self._items(side, items_of) for side in (self._sides.a, self._sides.b))
        return self._matched(a, b)

    def _matched(self, a: Items, b: Items) -> Matched:
        if not (self.pooled or self.by_row):
            return self._paired(a, b)
        return self._from_pools(a, b) if self.pooled else self._from_rows(a, b)

    def items(self, side: Side, metric: str) -> Items:
        """A side's runs are repeats of its items. A run without the metric has only gaps."""
        key = (metric, *(each.run.id for each in side))
        if key not in self._known:
            self._known[key] = self._items(side, lambda measured: _items_of(measured, metric))
        return self._known[key]

    def episodes(self, side: Side) -> Mapping[Key, Sequence[Place]]:
        """Where each of a side's items is, in every run and repeat."""
        return grouped(
            (self._keys[each.run.id][e.plan.item], Place(each.context, e.number, e.plan.item))
            for each in side
            for e in each.episodes
        )

    def _items(self, side: Side, items_of: ItemsOf) -> Items:
        items = merged(
            (self._keys[measured.run.id][item.id], item)
            for measured in side
            for item in items_of(measured)
        )
        return {key: i._replace(cluster=self._clusters.get(key.name)) for key, i in items.items()}

    def _paired(self, a: Items, b: Items) -> Matched:
        lacking = 0
        if self._by_prompt and not self._shared_only:
            # Rows with one prompt may be different items, as when each asks about another image.
            rows_a, rows_b = (self._rows_by_key(side) for side in (self._sides.a, self._sides.b))
            for items, short in ((a, rows_b - rows_a), (b, rows_a - rows_b)):
                for key in short.keys() & items.keys():
                    items[key] = items[key]._replace(gaps=items[key].gaps + short[key])
                    lacking += short[key]
        keys = [key for key in b | a if not self._shared_only or (key in a and key in b)]
        pairs = {key: (a.get(key) or _gap(b[key]), b.get(key) or _gap(a[key])) for key in keys}
        kept = {key: pair for key, pair in pairs.items() if pair[0].planned and pair[1].planned}
        return Matched(
            # Both get B's domain, or the two sides would be weighed differently.
            [
                second._replace(scores=first.scores, gaps=first.gaps)
                for first, second in kept.values()
            ],
            [second for _, second in kept.values()],
            paired=True,
            planned=len({key.name for key in a | b}),
            unshared=len({key.name for key in keys if key not in a or key not in b}) + lacking,
            voided=len(pairs) - len(kept),
            keys=list(kept),
        )

    def _rows_by_key(self, side: Side) -> Counter[Key]:
        return _most(
            Counter(self._keys[each.run.id][e.plan.item] for e in each.episodes) for each in side
        )

    def _from_pools(self, a: Items, b: Items) -> Matched:
        """An item that was not drawn is no gap. One that the other pool lacks is."""
        pools = [
            frozenset().union(*(pool_of(self._snapshot, each) for each in side))
            for side in (self._sides.a, self._sides.b)
        ]
        only_a, only_b = (
            {key: item for key, item in own.items() if not key.editions <= other}
            for own, other in ((a, pools[1]), (b, pools[0]))
        )
        if self._shared_only:
            a = {key: item for key, item in a.items() if key not in only_a}
            b = {key: item for key, item in b.items() if key not in only_b}
            only_a, only_b = {}, {}
        first = [*_by_id(a), *map(_gap, only_b.values())]
        second = [*_by_id(b), *map(_gap, only_a.values())]
        return Matched(first, second, paired=False, unshared=len(only_a) + len(only_b))

    def _from_rows(self, a: Items, b: Items) -> Matched:
        """Nothing says which rows are the same, but the shorter table lacks some."""
        sizes = [_rows_by_domain(side) for side in (self._sides.a, self._sides.b)]
        lacking = [
            []
            if self._shared_only
            else [ItemScores("", d, None, (), 1) for d in (other - own).elements()]
            for own, other in (sizes, sizes[::-1])
        ]
        first, second = [*a.values(), *lacking[0]], [*b.values(), *lacking[1]]
        return Matched(first, second, paired=False, unshared=sum(map(len, lacking)))

    @cached_property
    def different_prompts(self) -> int | None:
        """Among imported items that are paired by id. None where a side records no prompt."""
        if self.pooled or self.by_row or not self._sides.a[0].run.plan.imported:
            return None
        a, b = (self._prompts(side) for side in (self._sides.a, self._sides.b))
        return sum(a[key] != b[key] for key in a.keys() & b.keys()) if a and b else None

    def _prompts(self, side: Side) -> dict[Key, set[str]]:
        found: dict[Key, set[str]] = {}
        for measured in side:
            for id, prompt in prompts(self._snapshot, measured).items():
                found.setdefault(self._keys[measured.run.id][id], set()).add(prompt)
        return found


def _items_of(measured: ScoredRun, metric: str) -> Iterator[ItemScores]:
    if metric in measured.context.metrics:
        return iter(planned_items(measured.of(metric)))
    plans = (episode.plan for episode in measured.episodes)
    return (ItemScores.of(plan, gaps=1) for plan in plans)


def _gap(item: ItemScores) -> ItemScores:
    return item._replace(scores=(), gaps=min(item.planned, 1))


def _by_id(items: Items) -> Iterable[ItemScores]:
    """An item that two runs drew in different wordings is still one item."""
    return merged((Key(key.name), item) for key, item in items.items()).values()


def _rows_by_domain(side: Side) -> Counter[Domain]:
    return _most(Counter(episode.plan.domain for episode in each.episodes) for each in side)


def _most(counts: Iterable[Counter[K]]) -> Counter[K]:
    """The largest count of each kind in any one run."""
    return reduce(or_, counts)
