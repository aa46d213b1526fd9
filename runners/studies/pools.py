"""Which items a run is given: a fresh draw from a pool, or the whole of a frozen exam."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Fact, Name
from evalledger.projections.state.runs import did_you_mean
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.items.tasks import draw

# By domain, the fewest items that a draw holds.
Quotas = Mapping[str, int]
NO_QUOTAS: Quotas = {}


class Draw(Fact):
    """How many items each run draws from a pool, with quotas for some domains."""

    items: int = Field(ge=1, description="How many in all. `draw: N` is short for this.")
    at_least: dict[Name, PositiveInt] = Field({}, description="The fewest from each domain named.")

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if (reserved := sum(self.at_least.values())) > self.items:
            raise ValueError(f"`at_least` adds up to {reserved}, more than its {self.items} items")
        return self


DrawOrSize = Annotated[
    Draw,
    BeforeValidator(
        lambda given: given if isinstance(given, dict | Draw) else {"items": given},
        json_schema_input_type=PositiveInt | Draw,
    ),
]


def require_quotas(wanted: Draw | None, items: Sequence[ResolvedItem], battery: str) -> None:
    """Refuses quotas that the pool cannot fill, or that leave a domain out of some draws."""
    if wanted is None or not wanted.at_least:
        return
    sizes = Counter(item.domain for item in items)
    for domain, quota in wanted.at_least.items():
        if domain not in sizes:
            known = did_you_mean(domain, filter(None, sizes))
            raise BadInput(f"Battery {battery}: `at_least` names no domain {domain!r}. {known}")
        if quota > sizes[domain]:
            raise BadInput(
                f"Battery {battery}: it cannot draw {quota} of the {sizes[domain]} items in "
                f"{domain}."
            )
    # A domain that is in every draw would outweigh those that are only in some, under any rules.
    needed = sum(wanted.at_least.values()) + len(sizes) - len(wanted.at_least)
    if wanted.items < needed:
        raise BadInput(
            f"Battery {battery}: the quotas leave no room for an item of each other domain, so "
            f"scores would lean to the domains that have one. Draw at least {needed} items."
        )


def _balanced(items: Sequence[ResolvedItem], size: int, seed: int, quotas: Quotas) -> set[str]:
    """Quotas are filled first. Then domains take turns, and one that is ahead waits for the rest.

    Without quotas, their counts differ by at most one until one of them runs out.
    """
    domains: dict[str | None, set[str]] = defaultdict(set)
    for item in items:
        domains[item.domain].add(item.id)
    shuffled = {
        domain: sorted(domains[domain], key=lambda id: (draw(seed, "item", id), id))
        for domain in sorted(domains, key=lambda name: (draw(seed, "domain", name), name or ""))
    }
    reserved = (id for domain, quota in quotas.items() for id in shuffled[domain][:quota])
    in_turn = filter(None, chain.from_iterable(zip_longest(*shuffled.values())))
    return set(islice(dict.fromkeys(chain(reserved, in_turn)), size))


def can_miss_probes(
    items: Sequence[ResolvedItem], size: int | None, quotas: Quotas = NO_QUOTAS
) -> bool:
    """Whether the pool has refusal probes, and some draw would hold none."""
    probed = {item.domain for item in items if item.refusal_probe}
    if size is None or not probed:
        return False
    distinct = {item.id: item for item in items}.values()
    sizes = Counter(item.domain for item in distinct)
    others = Counter(item.domain for item in distinct if not item.refusal_probe)
    least = {domain: quotas.get(domain or "", 0) for domain in sizes}
    if any(least[domain] > others[domain] for domain in probed):
        return False
    # At worst, probes come last in their domains, and those domains last in each round.
    rounds = min(others[domain] for domain in probed)
    return size <= sum(max(min(others[d], rounds + 1), least[d]) for d in sizes)


def deal(
    items: Sequence[ResolvedItem],
    repeats: int,
    size: int | None,
    seed: int | None,
    quotas: Quotas = NO_QUOTAS,
) -> Iterator[tuple[int, int]]:
    """Yield each episode as its item's index and its repeat. Repeats take the wordings in turn."""
    drawn = None if size is None or seed is None else _balanced(items, size, seed, quotas)
    wordings: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        if drawn is None or item.id in drawn:
            wordings[item.id, item.condition].append(index)
    for (id, _), indexes in wordings.items():
        first = 0 if drawn is None else draw(seed, "wording", id)
        for repeat in range(repeats):
            yield indexes[(first + repeat) % len(indexes)], repeat + 1
