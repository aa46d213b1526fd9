"""Which content a bundle holds. Its writer and `verify` ask the same question."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from evalledger.ledger.content import TIERS, Tier
from evalledger.ledger.events import (
    EpisodesPlanned,
    Event,
    PanelConvened,
    Party,
    RunPlanned,
    RunsRestated,
)
from evalledger.ledger.leaves import Entry
from evalledger.ledger.manifest import Manifest
from evalledger.ledger.snapshot import Snapshot
from evalledger.ledger.streams import (
    battery_stream,
    locate,
    model_stream,
    rules_stream,
    run_stream,
)

# A stream, and an edition in it.
Definition = tuple[str, int | None]


@dataclass(frozen=True)
class Disclosure:
    """By default everything, as in a ledger itself."""

    tier: Tier = "all"
    runs: frozenset[str] | None = None
    used: frozenset[Definition] = frozenset()

    @classmethod
    def of(cls, snapshot: Snapshot, manifest: Manifest) -> Self:
        if manifest.runs is None:
            return cls(manifest.disclose)
        runs = frozenset(manifest.runs)
        used = {definition for run in runs for definition in _used_by(snapshot, run)}
        for entry in snapshot.entries(RunsRestated):
            if any(moved.run in runs for moved in entry.event.runs):
                used.add((rules_stream(entry.event.rules), 1))
        return cls(manifest.disclose, runs, frozenset(used))

    @cached_property
    def partial(self) -> bool:
        return self.tier != "all" or self.runs is not None

    def covers(self, entry: Entry[Event], name: str) -> bool:
        if (tier := entry.tier(name)) == "public":
            return True
        return TIERS.index(tier) <= TIERS.index(self.tier) and (
            self.runs is None
            or locate(entry.stream)[0] in self.runs
            or (entry.stream, entry.seq) in self.used
        )


def _used_by(snapshot: Snapshot, run: str) -> Iterator[Definition]:
    battery = ""
    for entry in snapshot.entries(
        RunPlanned, EpisodesPlanned, PanelConvened, stream=run_stream(run)
    ):
        match entry.event:
            case RunPlanned() as plan:
                battery = battery_stream(plan.battery)
                yield rules_stream(plan.rules), 1
                yield from _models([plan.subject])
            case EpisodesPlanned() as part:
                yield from ((battery, episode.edition) for episode in part.episodes)
            case PanelConvened() as panel:
                yield battery, panel.rubric
                yield from _models((*panel.judges, *panel.reserve))


def _models(parties: Iterable[Party]) -> Iterator[Definition]:
    return ((model_stream(party.name), party.edition) for party in parties)
