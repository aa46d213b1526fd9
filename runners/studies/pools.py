"""Which items a run is given: a fresh draw from a pool, or the whole of a frozen exam."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.items.tasks import draw


def _balanced(items: Sequence[ResolvedItem], size: int, seed: int) -> set[str]:
    """Domains take turns, so their counts differ by at most one until one of them runs out."""
    domains: dict[str | None, set[str]] = defaultdict(set)
    for item in items:
        domains[item.domain].add(item.id)
    shuffled = [
        sorted(domains[domain], key=lambda id: (draw(seed, "item", id), id))
        for domain in sorted(domains, key=lambda name: (draw(seed, "domain", name), name or ""))
    ]
    return set(islice(filter(None, chain.from_iterable(zip_longest(*shuffled))), size))


def can_miss_probes(items: Sequence[ResolvedItem], size: int | None) -> bool:
    """Whether the pool has refusal probes, and some draw would hold none."""
    probed = {item.domain for item in items if item.refusal_probe}
    if size is None or not probed:
        return False
    distinct = {item.id: item for item in items}.values()
    sizes = Counter(item.domain for item in distinct)
    others = Counter(item.domain for item in distinct if not item.refusal_probe)
    # At worst, probes come last in their domains, and those domains last in each round.
    rounds = min(others[domain] for domain in probed)
    before = sum(min(n, rounds) for n in sizes.values())
    return size <= before + sum(others[domain] > rounds for domain in sizes)


def deal(
    items: Sequence[ResolvedItem], repeats: int, size: int | None, seed: int | None
) -> Iterator[tuple[int, int]]:
    """Yield each episode as its item's index and its repeat. Repeats take the wordings in turn."""
    drawn = None if size is None or seed is None else _balanced(items, size, seed)
    wordings: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        if drawn is None or item.id in drawn:
            wordings[item.id, item.condition].append(index)
    for (id, _), indexes in wordings.items():
        first = 0 if drawn is None else draw(seed, "wording", id)
        for repeat in range(repeats):
            yield indexes[(first + repeat) % len(indexes)], repeat + 1
