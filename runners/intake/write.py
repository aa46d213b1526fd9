"""Writing sources' runs to a ledger, so that an interruption leaves nothing half counted.

A run's plan and episodes go out in one fixed order, whole episodes at a time. What is on record
is therefore always a prefix, and the same import carries on from its end.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, Literal

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import Conflict
from evalledger.ledger.events import RunsReplaced
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import (
    NAMES_STREAM,
    RESTATEMENTS_STREAM,
    Stream,
    battery_stream,
    run_stream,
)
from evalledger.ledger.open import ledger_exists
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.state.transcripts import named_text
from evalledger.runners.files.groups import in_groups
from evalledger.runners.intake.additions import Additions, additions
from evalledger.runners.intake.check import Checked, check, resolve_rules
from evalledger.runners.intake.corrections import Correction
from evalledger.runners.intake.events import episode_events, open_run
from evalledger.runners.intake.names import Editions, define_items, item_name, with_items
from evalledger.runners.intake.source import READER, SourceRun
from evalledger.runners.writer.definitions import Definitions, adopt_rules, with_definitions
from evalledger.runners.writer.run import RunWriter
from evalledger.runners.writer.stand_ins import spelled_out
from evalledger.runners.writer.substrate import record_changes

BATCH_BYTES = 500_000
# An episode that gains a few bytes is held with all its text.
BATCH_STREAMS = 2_000

State = Literal["new", "finished", "present"]


@dataclass(frozen=True)
class Imported:
    """What an import did with one run."""

    run: str
    subject: str
    battery: str
    episodes: int
    # `finished`: an interrupted import was completed. `present`: it was there already.
    state: State
    # A run that was already on record keeps its own rule set.
    rules: str
    # The misread runs that it counts in place of, from this import on.
    replaces: tuple[str, ...] = ()
    # What its names such as `prompt#1` stand for. None where that is erased.
    names: Mapping[str, str | None] = field(default_factory=dict)
    # What the episodes that were on record have gained.
    additions: Additions = field(default_factory=Additions)
    # Whether it has any metric.
    scored: bool = True
    # Its episodes are in the run's order, and can be read for as long as the source's could.
    source: SourceRun | None = field(default=None, repr=False, compare=False)


def record_sources(
    location: str | os.PathLike[str],
    sources: Sequence[SourceRun],
    rules: RuleSet | str,
    overrides: Mapping[str, Any],
) -> list[Imported]:
    """Check the sources, then write whatever of them the ledger lacks."""
    with ExitStack() as stack:
        ledger = stack.enter_context(closing(Ledger(location))) if ledger_exists(location) else None
        with ledger.snapshot() if ledger else nullcontext() as snapshot:
            rules = resolve_rules(rules, snapshot)
            names = snapshot.stream(NAMES_STREAM) if snapshot else Stream(NAMES_STREAM)
            runs, corrections = check(sources, rules, snapshot, overrides, Editions(names, "text"))
        ledger = ledger or stack.enter_context(closing(Ledger(location)))
        if any(_state(run) == "new" for run in runs):
            adopt_rules(ledger, rules)
            try:
                if names.pending():
                    ledger.commit(names)
            except Conflict:
                # Another import has taken these numbers, and the runs' ids follow from them.
                return record_sources(location, sources, rules, overrides)
        replaces = {id: tuple(run.id for run in c.old) for c in corrections for id in c.new}
        unrecorded = [run for run in runs if _state(run) != "present"]
        added = {run.source.id: run for run in _with_items_defined(ledger, unrecorded)}
        streams = (_streams(run, close=id not in replaces) for id, run in added.items())
        _commit(ledger, chain.from_iterable(streams))
        for run in runs:
            if run.additions.added:
                _commit(ledger, additions(run.source, run.finished, ledger.stream))
        for correction in corrections:
            _correct(ledger, correction, [added[id] for id in correction.new if id in added])
        if added:
            record_changes(ledger, {(r.source.subject, r.source.battery) for r in added.values()})
    return [_imported(run, replaces.get(run.source.id, ()), names) for run in runs]


def _with_items_defined(ledger: Ledger, runs: Sequence[Checked]) -> list[Checked]:
    """Records the text of the items that have no id, and names each by its edition."""
    if not any(run.has_text for run in runs):
        return list(runs)
    erased = {item for run in runs for item, _ in run.decisions.erased}

    def write(definitions: Definitions) -> list[dict[str, int]]:
        batteries = {
            name: Editions(definitions.stream(battery_stream(name)), "item")
            for name in {run.source.battery for run in runs}
        }
        found = [define_items(run.source, batteries[run.source.battery], erased) for run in runs]
        ledger.commit(*definitions.streams)
        return found

    named = []
    for run, editions in zip(runs, with_definitions(ledger, write), strict=True):
        ids = {spelled_out(item): item_name(edition) for item, edition in editions.items()}
        source, decisions = with_items(run.source, editions), run.decisions.renamed(ids)
        named.append(replace(run, source=source, decisions=decisions))
    return named


def _correct(ledger: Ledger, correction: Correction, runs: Sequence[Checked]) -> None:
    """In one commit, so that exactly one of the two readings counts at any time."""
    streams = [ledger.stream(run_stream(run.source.id)) for run in runs]
    for run, stream in zip(runs, streams, strict=True):
        plan = [(episode.item, episode.repeat) for episode in run.source.episodes()]
        run.decisions.record_voids(stream, plan, run.context.metrics)
        RunWriter(stream).finish()
    log = ledger.stream(RESTATEMENTS_STREAM)
    replaced = RunsReplaced(old=tuple(run.id for run in correction.old), new=correction.new)
    dated = all(run.undated for run in correction.old) and any(r.source.occurred for r in runs)
    why = (
        "It was read again with a date." if dated else "An earlier reading of its files was wrong."
    )
    log.record(replaced, reason=Content.of(why, "public"))
    ledger.commit(*streams, log)


def _state(checked: Checked) -> State:
    if checked.context.run.state == "finished":
        return "present"
    return "finished" if checked.version else "new"


def _imported(checked: Checked, replaces: tuple[str, ...], defined: Stream) -> Imported:
    run, source = checked.context.run, checked.source
    return Imported(
        run=run.id,
        subject=source.subject,
        battery=source.battery,
        episodes=checked.episodes,
        state=_state(checked),
        rules=run.rules,
        replaces=replaces,
        names=named_text(defined, source.names),
        additions=checked.additions,
        scored=bool(checked.context.metrics),
        source=source if source.id == run.id else None,
    )


def _streams(checked: Checked, *, close: bool) -> Iterator[Stream]:
    """What the run still lacks, in pieces that must each be committed whole."""
    source, id = checked.source, checked.context.run.id
    if checked.version:
        writer = RunWriter.after(id, checked.version)
    else:
        origin = Content.of({**source.source, "digest": checked.digest, "reader": READER})
        writer, _ = open_run(source, checked.context.rules, source=origin)
        yield writer.stream
    yield from writer.plan_in_parts((each.plan for each in source.episodes()), checked.plan_parts)
    lacking = islice(enumerate(source.episodes()), checked.finished, None)
    for group in in_groups(lacking, lambda numbered: numbered[1].characters()):
        for stream, episode in episode_events(dict(group), checked.context):
            checked.decisions.record_for_episode(stream, (episode.item, episode.repeat))
            yield stream
    if close:
        yield RunWriter.after(id, writer.stream.version).finish()


def _commit(ledger: Ledger, streams: Iterable[Stream]) -> None:
    batch: list[Stream] = []
    size = 0
    for stream in streams:
        batch.append(stream)
        for entry in stream.entries:
            size += len(entry.unstamped)
            if entry.sealed:
                size += sum(len(piece.packed) for piece in entry.sealed.values())
        if size >= BATCH_BYTES or len(batch) >= BATCH_STREAMS:
            ledger.commit(*batch)
            batch, size = [], 0
    ledger.commit(*batch)
