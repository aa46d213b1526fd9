"""Which items of several runs are the same item, and which belong to one cluster."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from evalledger.ledger.events import BatteryDefined, PromptSent
from evalledger.ledger.format.streams import battery_stream, episode_stream, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.groups import grouped
from evalledger.projections.query import ScoredRun
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.runs import Run

Editions = frozenset[int | None]
_TABLE = "table"


class Key(NamedTuple):
    """An item's identity across runs. With other text it keeps its name, but not its key."""

    name: Hashable
    editions: Editions = frozenset()


# By an item's id.
Keys = Mapping[str, Key]


def item_keys(snapshot: Snapshot, runs: Sequence[ScoredRun]) -> list[Keys] | None:
    """Each run's keys, or None where items cannot be matched and the runs stay unpaired."""
    if not any(numbered_by_row(snapshot, measured.run) for measured in runs):
        return [{id: Key(id, found) for id, found in editions(each).items()} for each in runs]
    keys = [keys_by_prompt(snapshot, measured) for measured in runs]
    return keys if all(keys) else None


def keys_by_prompt(snapshot: Snapshot, measured: ScoredRun) -> Keys:
    """Keys items by their prompts, if any is on record. One without matches no other."""
    if not (asked := prompts(snapshot, measured)):
        return {}
    return {id: Key(asked.get(id) or (measured.run.id, id)) for id in editions(measured)}


def editions(measured: ScoredRun) -> dict[str, Editions]:
    """Each item's editions: it has one for each condition and wording."""
    found = grouped((episode.plan.item, episode.plan.edition) for episode in measured.episodes)
    return {id: frozenset(numbers) for id, numbers in found.items()}


def numbered_by_row(snapshot: Snapshot, run: Run) -> bool:
    """Whether it is a table without an item column. Sorting one gives its ids to other items."""
    if run.plan.imported != _TABLE:
        return False
    if (source := snapshot.content(run_stream(run.id), 1, "source")) is not None:
        return "item" not in source["columns"] and "item" not in source["values"]
    ids = [plan.item for plan in read_plan(snapshot, run.id)]
    return ids == [str(row) for row in range(1, len(ids) + 1)]


def prompts(snapshot: Snapshot, measured: ScoredRun) -> dict[str, str]:
    """What the user first said in each imported item, where that is on record."""
    found: dict[str, str] = {}
    run = measured.run.id
    unread = {episode_stream(run, e.number): e.plan.item for e in measured.episodes}
    for entry in snapshot.entries(PromptSent, under=run_stream(run)):
        item = unread.pop(entry.stream, None)
        if item is not None and item not in found and "turns" in entry.content:
            turns = snapshot.content(entry.stream, entry.seq, "turns") or ()
            # Saving a table again can change its line ends and spaces.
            if words := [w for t in turns if t["role"] == "user" for w in t["text"].split()]:
                found[item] = " ".join(words)
    return found


def absent_prompts(snapshot: Snapshot, runs: Sequence[Run]) -> Iterator[str]:
    """The withheld or erased text, if any, that says which of these runs' items are the same."""
    if not (by_row := [run for run in runs if numbered_by_row(snapshot, run)]):
        return
    for run in by_row:
        if snapshot.content(run_stream(run.id), 1, "source") is None:
            yield f"the source of run {run.id}, which is withheld or erased"
    for run in runs:
        sent = snapshot.entries(PromptSent, under=run_stream(run.id))
        texts = (snapshot.content(e.stream, e.seq, "turns") for e in sent if "turns" in e.content)
        if any(text is None for text in texts):
            yield f"the prompts of run {run.id}, which are withheld or erased"


def pool_of(snapshot: Snapshot, measured: ScoredRun) -> Editions:
    """The editions of all the items that a run could have drawn."""
    plan = measured.run.plan
    battery = snapshot.entries(BatteryDefined, stream=battery_stream(plan.battery))
    return frozenset(item for e in battery if e.seq == plan.edition for item in e.event.items)


def shared_clusters(
    runs: Iterable[ScoredRun],
    key: Callable[[ScoredRun, str], Hashable] = lambda _, item: item,
    known: Mapping[Hashable, str] | None = None,
) -> dict[Hashable, str]:
    """Each clustered item's cluster across runs, by `key`. Where runs disagree, the first holds.

    `known` is what this gave for runs before these.
    """
    found = dict(known or {})
    for measured in runs:
        plan = measured.run.plan
        # A pool is numbered as a whole, so its draws agree even where they share no item.
        scope = measured.run.id if plan.draw is None else plan.edition
        plans = (episode.plan for episode in measured.episodes)
        members = grouped((p.cluster, key(measured, p.item)) for p in plans if p.cluster)
        for number, items in members.items():
            # No item's id has a tab, so this cannot be taken for one.
            cluster = next((found[item] for item in items if item in found), f"{scope}\t{number}")
            found.update({item: cluster for item in items if item not in found})
    return found
