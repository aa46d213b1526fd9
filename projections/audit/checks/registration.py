"""Departures from a registered plan, and registered runs that were left unpublished.

Other checks give a departure's effect, and pass over one that has none. A registration is a
promise to make no such choice, so here each is reported whatever its effect.
"""

from collections.abc import Iterator, Sequence

from evalledger.ledger.events import (
    Event,
    GraderAdded,
    MeasurementVoided,
    PanelConvened,
)
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import run_stream
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.checks.wording import citing, episodes_in_words, unpublished_in
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.layout import first_few

# What happened, and the events that show it.
_Departure = tuple[str, Sequence[Entry[Event]]]


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports each way in which what is published is not what was registered."""
    run = audited.run
    departures = [*_changes(audited)] if run.registered else []
    for message, entries in (*departures, *_unpublished(audited)):
        yield citing(Finding("qualified", message), audited.query.present, entries)
    shown = sum(other.plan.launch == run.plan.launch for other in audited.query.runs)
    if (registered := run.plan.registered or 0) > shown:
        message = f"{registered:,} runs were registered together, and this record shows {shown:,}"
        yield citing(Finding("unchecked", message), audited.query.present, _plans(audited, [run]))


def _changes(audited: AuditedRun) -> Iterator[_Departure]:
    run, snapshot, episodes = audited.run, audited.query.snapshot, audited.scored.episodes
    stream = run_stream(run.id)
    restated = audited.restatements
    if restated:
        labels = first_few(dict.fromkeys(entry.event.rules for entry in restated))
        yield f"registered under {run.plan.rules}, and later restated under {labels}", restated
    if panels := _other_panels([*snapshot.entries(PanelConvened, stream=stream)]):
        yield "graded again by a rubric or a judge that was not registered", panels
    if added := [*snapshot.entries(GraderAdded, stream=stream)]:
        metrics = first_few(dict.fromkeys(m for entry in added for m in entry.event.metrics))
        yield f"graders that were not registered were added, for {metrics}", added
    voids = {e.number: [v for v in (e.voided_by or {}).values() if v.author] for e in episodes}
    if voided := [episode for episode in episodes if voids[episode.number]]:
        in_force = {void.position for each in voids.values() for void in each}
        entries = snapshot.entries(MeasurementVoided, stream=stream)
        message = f"of the registered plan, {episodes_in_words(voided, len(episodes))} are void"
        yield message, [entry for entry in entries if entry.position in in_force]
    if run.state != "finished":
        ended = sum(episode.end is not None for episode in episodes)
        message = f"only {ended:,} of the {len(episodes):,} registered episodes were finished"
        yield message, _plans(audited, [run])


def _other_panels(panels: Sequence[Entry[PanelConvened]]) -> list[Entry[PanelConvened]]:
    """Asking a registered judge for a grade that failed keeps to the plan."""
    if not (own := [entry for entry in panels if entry.event.grader is None]):
        return []
    first = own[0].event
    return [
        entry
        for entry in own
        if entry.event.rubric != first.rubric
        or not {*entry.event.judges} <= {*first.judges, *first.reserve}
    ]


def _unpublished(audited: AuditedRun) -> Iterator[_Departure]:
    run, runs = audited.run, audited.query.runs
    earlier = {other.id for other in runs[: [other.id for other in runs].index(run.id)]}
    left = [
        other
        for other in runs
        if other.registered and other.id != run.id and other.id not in audited.published_runs
        # A later registration that has not begun is the next study, and hides no result.
        if other.plan.launch == run.plan.launch
        or ((other.id in earlier or other.state != "registered") and _alike(audited, other))
    ]
    if left:
        listed = first_few([f"{other.id} ({other.subject.name}, {other.state})" for other in left])
        opening = "" if run.registered else "this run was not registered, and "
        message = f"{opening}registered runs are {unpublished_in(audited.table)}: {listed}"
        yield message, _plans(audited, left)


def _alike(audited: AuditedRun, other: Run) -> bool:
    """A study, a battery and a subject can be renamed, so the items or the model will do too."""
    run, finder = audited.run, audited.siblings
    mine, theirs = run.subject, other.subject
    same_subject = mine.name == theirs.name or bool(mine.model and mine.model == theirs.model)
    same_battery = run.plan.battery == other.plan.battery
    same_study = run.plan.study == other.plan.study
    return (same_study and same_battery) or (
        same_subject and (same_study or finder.overlap(run, other))
    )


def _plans(audited: AuditedRun, runs: Sequence[Run]) -> list[Entry[Event]]:
    return [audited.query.snapshot.numbered(run_stream(run.id), 1) for run in runs]
