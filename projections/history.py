"""The runs and rule sets of a snapshot, without their episodes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from difflib import get_close_matches
from typing import Literal

from pydantic import ValidationError

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import (
    Event,
    PanelConvened,
    Party,
    RulesAdopted,
    RunFinished,
    RunPlanned,
    RunStopped,
)
from evalledger.ledger.leaves import Entry
from evalledger.ledger.snapshot import Snapshot
from evalledger.ledger.streams import Stream, locate, rules_stream
from evalledger.projections.rules import BUILT_IN, RuleSet
from evalledger.projections.seating import Panel

State = Literal["unfinished", "stopped", "finished"]


@dataclass(frozen=True)
class Run:
    id: str
    plan: RunPlanned
    date: datetime
    rules: str
    state: State = "unfinished"
    panel: Panel = Panel({}, ())  # noqa: RUF009
    rubric: int | None = None
    judged: tuple[str, ...] = ()

    @property
    def subject(self) -> Party:
        return self.plan.subject

    @property
    def counts(self) -> bool:
        """An import counts from its closing event, so that none is ever half counted."""
        return self.plan.imported is None or self.state == "finished"

    @property
    def scripted(self) -> bool:
        called = map(self.panel.party, self.panel.called)
        return any(party.api == "scripted" for party in (self.subject, *called))


def read_runs(snapshot: Snapshot) -> list[Run]:
    """In the order in which they were planned."""
    streams: dict[str, list[Entry[Event]]] = defaultdict(list)
    for entry in snapshot.entries(RunPlanned, PanelConvened, RunStopped, RunFinished):
        streams[entry.stream].append(entry)
    return [run_from(entries) for entries in streams.values()]


def run_from(entries: Sequence[Entry[Event]]) -> Run:
    first, (id, _) = entries[0], locate(entries[0].stream)
    if not isinstance(first.event, RunPlanned) or id is None:
        raise CheckFailed(f"{first.stream} does not begin with its plan.")
    date = first.event.occurred or datetime.fromisoformat(first.time)
    run = Run(id, first.event, date, first.event.rules)
    for entry in entries[1:]:
        match entry.event:
            case PanelConvened() as convened:
                run = _convene(run, convened)
            case RunStopped() if run.state != "finished":
                run = replace(run, state="stopped")
            case RunFinished():
                run = replace(run, state="finished")
    return run


def _convene(run: Run, convened: PanelConvened) -> Run:
    judges = {party.name: party for party in (*convened.judges, *convened.reserve)}
    if run.judged:
        # Grading later adds judges to the record, but must move no figure by itself.
        return replace(run, panel=Panel({**judges, **run.panel.judges}, run.panel.called))
    panel = Panel(judges, tuple(party.name for party in convened.judges))
    return replace(run, panel=panel, rubric=convened.rubric, judged=convened.metrics)


def adopted(stream: Stream) -> RuleSet | None:
    for entry in stream.of(RulesAdopted):
        try:
            return RuleSet.model_validate(stream.read(entry, "rules"))
        except ValidationError as error:
            raise CheckFailed(f"The rule set {entry.event.rules} is missing or damaged.") from error
    return None


def read_rules(snapshot: Snapshot, label: str) -> RuleSet:
    rules = adopted(snapshot.stream(rules_stream(label))) or BUILT_IN.get(label)
    if rules is None:
        known = {entry.event.rules for entry in snapshot.entries(RulesAdopted)} | {*BUILT_IN}
        raise BadInput(
            f"{label} is neither a file nor a rule set of this ledger: {', '.join(sorted(known))}."
        )
    return rules


def find_runs(runs: Sequence[Run], name: str) -> list[Run]:
    """Those with this label from their source, or else the one whose id starts this way."""
    if labelled := [run for run in runs if run.plan.label == name]:
        return labelled
    found = [run for run in runs if run.subject.name == name]
    found = found or [run for run in runs if name and run.id.startswith(name.lower())]
    if not found:
        raise BadInput(f"No run is called {name!r}. `evalledger runs` lists them.")
    return [the_only(found, name)]


def the_only(found: Sequence[Run], name: str) -> Run:
    if len(found) > 1:
        listed = ", ".join(f"{run.id} ({run.subject.name})" for run in found[:8])
        raise BadInput(f"{name!r} fits {len(found)} runs: {listed}. Give one's id.")
    return found[0]


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that helps with a name that was not found."""
    names = sorted(set(known))
    if close := get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]!r}?"
    more = ", …" if len(names) > 10 else ""
    return f"Known: {', '.join(names[:10]) or 'none'}{more}."
