"""Which items a run is given: a fresh draw from a pool, or the whole of a frozen exam."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.items.tasks import draw


def _balanced(resolved_items: Sequence[ResolvedItem], size: int, seed: int) -> set[str]:
    """Domains take turns, so their counts differ by at most one until one of them runs out."""
    domains: dict[str | None, set[str]] = defaultdict(set)
    for resolved in resolved_items:
        domains[resolved.domain].add(resolved.id)
    shuffled = [
        sorted(domains[domain], key=lambda id: (draw(seed, "item", id), id))
        for domain in sorted(domains, key=lambda name: (draw(seed, "domain", name), name or ""))
    ]
    return set(islice(filter(None, chain.from_iterable(zip_longest(*shuffled))), size))


def can_miss_probes(resolved_items: Sequence[ResolvedItem], size: int | None) -> bool:
    """Whether the pool has refusal probes, and some draw would hold none."""
    probed = {resolved.domain for resolved in resolved_items if resolved.refusal_probe}
    if size is None or not probed:
        return False
    items = {resolved.id: resolved for resolved in resolved_items}.values()
    sizes = Counter(resolved.domain for resolved in items)
    others = Counter(resolved.domain for resolved in items if not resolved.refusal_probe)
    # At worst, probes come last in their domains, and those domains last in each round.
    rounds = min(others[domain] for domain in probed)
    before = sum(min(n, rounds) for n in sizes.values())
    return size <= before + sum(others[domain] > rounds for domain in sizes)


def deal(
    resolved_items: Sequence[ResolvedItem], repeats: int, size: int | None, seed: int | None
) -> Iterator[tuple[int, int]]:
    """Each episode, as its brief's index and its repeat. Repeats take the wordings in turn."""
    drawn = None if size is None or seed is None else _balanced(resolved_items, size, seed)
    wordings: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for index, resolved in enumerate(resolved_items):
        if drawn is None or resolved.id in drawn:
            wordings[resolved.id, resolved.condition].append(index)
    for (id, _), indexes in wordings.items():
        first = 0 if drawn is None else draw(seed, "wording", id)
        for repeat in range(repeats):
            yield indexes[(first + repeat) % len(indexes)], repeat + 1
