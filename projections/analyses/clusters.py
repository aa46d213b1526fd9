"""Which items belong together over several runs, each of which numbers its own clusters."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping

from evalledger.projections.query import ScoredRun


def shared_clusters(
    runs: Iterable[ScoredRun],
    key: Callable[[ScoredRun, str], Hashable] = lambda _, item: item,
    known: Mapping[Hashable, str] | None = None,
) -> dict[Hashable, str]:
    """Each clustered item's cluster, by its `key`. Where runs disagree, the first one holds.

    `known` is what this gave for runs before these.
    """
    found = dict(known or {})
    for measured in runs:
        plan = measured.run.plan
        # A pool is numbered as a whole, so its draws agree even where they share no item.
        scope = measured.run.id if plan.draw is None else plan.edition
        members: dict[str, list[Hashable]] = defaultdict(list)
        for episode in measured.episodes:
            if episode.plan.cluster:
                members[episode.plan.cluster].append(key(measured, episode.plan.item))
        for number, items in members.items():
            # No item's id has a tab, so this cannot be taken for one.
            cluster = next((found[item] for item in items if item in found), f"{scope}\t{number}")
            found.update({item: cluster for item in items if item not in found})
    return found
