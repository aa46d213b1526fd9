"""Writing sources' runs to a ledger, so that an interruption leaves nothing half counted.

A run's plan and episodes go out in one fixed order, whole episodes at a time. What is on record
is therefore always a prefix, and the same import carries on from its end.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Literal

from evalledger.ledger.application import Ledger
from evalledger.ledger.content import Content
from evalledger.ledger.events import Event, RunFinished, RunsReplaced
from evalledger.ledger.snapshot import ledger_exists
from evalledger.ledger.streams import RESTATEMENTS_STREAM, Stream, run_stream
from evalledger.projections.rules import RuleSet
from evalledger.runners.concluding import plan_events
from evalledger.runners.definitions import Definitions, with_definitions
from evalledger.runners.importing.checking import Checked, check, resolve_rules
from evalledger.runners.importing.corrections import Correction
from evalledger.runners.importing.events import episode_events, opening
from evalledger.runners.importing.facts import SourceRun
from evalledger.runners.substrate import note_changes

BATCH_BYTES = 500_000

State = Literal["new", "finished", "present"]


@dataclass(frozen=True)
class Imported:
    run: str
    subject: str
    battery: str
    episodes: int
    # `finished`: an interrupted import was completed. `present`: nothing was added.
    state: State
    # A run that was already on record keeps its own rule set.
    rules: str
    # The misread runs that it counts in place of, from this import on.
    replaces: tuple[str, ...] = ()


def record_sources(
    location: str | os.PathLike[str],
    sources: Sequence[SourceRun],
    rules: RuleSet | str,
    overrides: Mapping[str, Any],
) -> list[Imported]:
    with ExitStack() as stack:
        ledger = stack.enter_context(closing(Ledger(location))) if ledger_exists(location) else None
        with ExitStack() as reading:
            snapshot = reading.enter_context(ledger.snapshot()) if ledger else None
            rules = resolve_rules(rules, snapshot)
            runs, corrections = check(sources, rules, snapshot, overrides)
        ledger = ledger or stack.enter_context(closing(Ledger(location)))
        if any(_state(run) == "new" for run in runs):
            _adopt(ledger, rules)
        replaces = {id: tuple(run.id for run in c.old) for c in corrections for id in c.new}
        added = {run.source.id: run for run in runs if _state(run) != "present"}
        streams = (_streams(run, close=id not in replaces) for id, run in added.items())
        _commit(ledger, chain.from_iterable(streams))
        for correction in corrections:
            _correct(ledger, correction, [added[id] for id in correction.new if id in added])
        if added:
            note_changes(ledger, {(r.source.subject, r.source.battery) for r in added.values()})
    return [_imported(run, replaces.get(run.source.id, ())) for run in runs]


def _correct(ledger: Ledger, correction: Correction, runs: Sequence[Checked]) -> None:
    """In one commit, so that exactly one of the two readings counts at any time."""
    streams = [ledger.stream(run_stream(run.source.id)) for run in runs]
    for run, stream in zip(runs, streams, strict=True):
        plan = [(episode.item, episode.repeat) for episode in run.source.episodes()]
        run.decisions.record_voids(stream, plan, run.footing.metrics)
        stream.record(RunFinished())
    log = ledger.stream(RESTATEMENTS_STREAM)
    replaced = RunsReplaced(old=tuple(run.id for run in correction.old), new=correction.new)
    log.record(replaced, reason=Content.of("An earlier reading of its files was wrong.", "public"))
    ledger.commit(*streams, log)


def _state(checked: Checked) -> State:
    if checked.footing.run.state == "finished":
        return "present"
    return "finished" if checked.version else "new"


def _imported(checked: Checked, replaces: tuple[str, ...]) -> Imported:
    run, source = checked.footing.run, checked.source
    names = run.id, source.subject, source.battery
    return Imported(*names, checked.episodes, _state(checked), run.rules, replaces)


def _adopt(ledger: Ledger, rules: RuleSet) -> None:
    def write(definitions: Definitions) -> None:
        definitions.adopt(rules)
        ledger.commit(*definitions.streams)

    with_definitions(ledger, write)


def _streams(checked: Checked, *, close: bool) -> Iterator[Stream]:
    """What the run still lacks, in pieces that must each be committed whole."""
    source, run, version = checked.source, checked.footing.run, checked.version
    if not version:
        yield (first := opening(run, source, checked.digest))
        version = first.version
    parts = plan_events(episode.plan for episode in source.episodes())
    for part in islice(parts, checked.plan_parts, None):
        yield _following(run.id, version, part)
        version += 1
    for number, episode in islice(enumerate(source.episodes()), checked.finished, None):
        stream = episode_events(episode, number, checked.footing)
        checked.decisions.record_for_episode(stream, (episode.item, episode.repeat))
        yield stream
    if close:
        yield _following(run.id, version, RunFinished())


def _following(run: str, version: int, event: Event) -> Stream:
    """The run's next event alone: a stream that held the whole plan would grow with the file."""
    stream = Stream(run_stream(run))
    stream.version = version
    stream.record(event)
    return stream


def _commit(ledger: Ledger, streams: Iterable[Stream]) -> None:
    batch: list[Stream] = []
    size = 0
    for stream in streams:
        batch.append(stream)
        for entry in stream.entries:
            size += len(entry.unstamped) + sum(len(s.packed) for s in (entry.sealed or {}).values())
        if size >= BATCH_BYTES:
            ledger.commit(*batch)
            batch, size = [], 0
    ledger.commit(*batch)
