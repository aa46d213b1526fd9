"""Which content a bundle holds. Its writer and `verify` ask the same question."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from evalledger.ledger.events import (
    BaselineReset,
    EpisodesPlanned,
    Event,
    FiguresPublished,
    PanelConvened,
    Party,
    RulesAdopted,
    RunPlanned,
    RunsReplaced,
    RunsRestated,
    SubstrateChanged,
    TablePublished,
)
from evalledger.ledger.events.definitions import own_rubrics
from evalledger.ledger.format.content import TIERS, Tier
from evalledger.ledger.format.erasures import ERASURE_TYPES
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import (
    NAMES_STREAM,
    battery_stream,
    locate,
    model_stream,
    rules_stream,
    run_stream,
)
from evalledger.ledger.manifest import Manifest
from evalledger.ledger.store.snapshot import Snapshot

# A stream, and an edition in it.
Definition = tuple[str, int | None]


@dataclass(frozen=True)
class Disclosure:
    """Which content a bundle holds. By default everything, as in a ledger itself."""

    tier: Tier = "all"
    runs: frozenset[str] | None = None
    used: frozenset[Definition] = frozenset()
    narrowed: bool = False
    withheld: frozenset[int] = frozenset()

    @classmethod
    def of(cls, snapshot: Snapshot, manifest: Manifest) -> Self:
        withheld = frozenset(manifest.withheld or ())
        if manifest.runs is None:
            return cls(manifest.disclose, withheld=withheld)
        runs = frozenset(manifest.runs)
        used = {definition for run in runs for definition in used_by(snapshot, run)}
        for entry in snapshot.entries(RunsRestated):
            if any(moved.run in runs for moved in entry.event.runs):
                used.add((rules_stream(entry.event.rules), 1))
        return cls(manifest.disclose, runs, frozenset(used), bool(manifest.narrowed), withheld)

    @cached_property
    def partial(self) -> bool:
        return self.tier != "all" or self.runs is not None or bool(self.withheld)

    def covers(self, entry: Entry[Event], name: str) -> bool:
        """Whether this piece of an event's content belongs in the bundle."""
        # Never a rule set, or a forged figure could be put beyond checking.
        if entry.position in self.withheld and not isinstance(entry.event, RulesAdopted):
            return False
        if self.narrowed and self._concerns_others(entry):
            return False
        if (tier := entry.tier(name)) == "public":
            return True
        return TIERS.index(tier) <= TIERS.index(self.tier) and (
            self.runs is None
            or locate(entry.stream)[0] in self.runs
            or (entry.stream, entry.seq) in self.used
        )

    def _concerns_others(self, entry: Entry[Event]) -> bool:
        """The reason for a decision about other runs too may name them."""
        if entry.event.TYPE in ERASURE_TYPES:
            return locate(entry.stream)[0] is None
        return not runs_named(entry.event) <= (self.runs or frozenset())


def runs_named(event: Event) -> set[str]:
    """The runs that an event outside their own streams is about."""
    match event:
        case RunsRestated():
            return {moved.run for moved in event.runs}
        case RunsReplaced():
            return {*event.old, *event.new}
        case FiguresPublished():
            return {figure.run for figure in event.figures}
        case TablePublished():
            return set(event.runs)
        case SubstrateChanged() | BaselineReset():
            return {run for run in (event.run, event.after) if run}
    return set()


def used_by(snapshot: Snapshot, run: str) -> Iterator[Definition]:
    """The definitions that a run refers to, which other runs may share."""
    battery, items, rubrics = "", set[str](), set[int]()
    for entry in snapshot.entries(
        RunPlanned, EpisodesPlanned, PanelConvened, stream=run_stream(run)
    ):
        match entry.event:
            case RunPlanned() as plan:
                battery = battery_stream(plan.battery)
                yield rules_stream(plan.rules), 1
                yield battery, plan.prompt
                yield from _models([plan.subject])
                yield from ((NAMES_STREAM, edition) for edition in plan.names or ())
            case EpisodesPlanned() as part:
                yield from ((battery, episode.edition) for episode in part.episodes)
                items |= {episode.item for episode in part.episodes}
            case PanelConvened() as panel:
                yield battery, panel.rubric
                yield from _models((*panel.judges, *panel.reserve))
                rubrics |= {panel.rubric} if panel.rubric else set()
    # Only those of its own items: the rest of a pool stays secret.
    for defined in filter(None, (snapshot.numbered(battery, seq) for seq in rubrics)):
        own = own_rubrics(defined.event)
        yield from ((battery, own[item]) for item in items & own.keys())


def _models(parties: Iterable[Party]) -> Iterator[Definition]:
    return ((model_stream(party.name), party.edition) for party in parties)
