"""An episode for people to read."""

from textwrap import indent
from typing import Any

from evalledger.cli.terminal.output import one_line, out
from evalledger.cli.terminal.tables import print_rows
from evalledger.ledger.format.streams import Stream, episode_stream
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state.artifacts import Check, checks
from evalledger.projections.state.commands import with_repeats
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.marking import checklist, marking
from evalledger.projections.state.transcripts import Message, SharedText, messages
from evalledger.projections.tables.columns import about
from evalledger.projections.tables.layout import Layout, cell
from evalledger.projections.tables.measurements import grades_of
from evalledger.projections.tables.void_reasons import full_reason, measurement_row

_CHECKLIST = Layout(["element", "text", "weight", "by", "met", "confidence", "reasoning"])
_REMARKS = ["response", "gate_hits", "stopped_at", "stops", "reason"]
_GRADES = Layout(["judge", "seat", "score", "counted", *_REMARKS], optional=_REMARKS)


def print_episodes(query: Query, item: str, repeat: int | None) -> None:
    """Prints the transcript, checks and grades of each of an item's episodes."""
    for measured, episodes in query.find(item, repeat):
        run, sources = measured.run, SharedText(query.snapshot, measured.run)
        for episode in episodes:
            plan = episode.plan
            condition = f", {plan.condition}" if plan.condition else ""
            out(f"=== {run.id} {run.subject.name}: {plan.item}, repeat {plan.repeat}{condition}")
            for name, text in sources.names(plan).items():
                _print_part(name, text)
            stream = query.snapshot.stream(episode_stream(run.id, episode.number))
            for message, repeats in with_repeats(messages(stream, plan, sources)):
                _print_message(message, repeats)
            for check in checks(stream, sources.item(plan)):
                _print_check(check)
            print_marking(stream, sources.item(plan))
            print_checklist(stream)
            print_grades(query, measured, episode)


def _print_part(heading: str, text: str) -> None:
    out(f"\n{heading}:")
    out(indent(text, "    "))


def print_marking(stream: Stream, item: dict[str, Any] | None) -> None:
    """Prints the expected answer, what each scorer read, and why a source gave its grades."""
    for note in marking(stream, item):
        attempt = f" (attempt {note.attempt})" if (note.attempt or 1) > 1 else ""
        _print_part(note.heading + attempt, f"[{note.absent}]" if note.text is None else note.text)


def _print_message(message: Message, repeats: bool) -> None:
    call = message.call
    remarks = (
        call.judge or message.tool,
        f"attempt {call.attempt}" if call.attempt > 1 else None,
        call.branch if call.role != "judge" else None,
        message.outcome if message.outcome not in ("answered", "exited", "returned") else None,
    )
    aside = ", ".join(filter(None, remarks))
    out(f"\n{message.role} ({aside}):" if aside else f"\n{message.role}:")
    text = "[the command above]" if repeats else message.display_text
    # Indented, so that no text can pass for a heading of ours.
    for part in filter(None, (text, message.error and f"[{message.error}]")):
        out(indent(part, "    "))


def _print_check(check: Check) -> None:
    event = check.entry.event
    attempt = f", attempt {event.attempt}" if event.attempt > 1 else ""
    weak = "; the code under test could forge this" if event.forgeable else ""
    out(f"\ncheck ({event.check}{attempt}): {'passed' if event.passed else 'failed'}{weak}")
    if check.ending:
        out(indent(f"{check.output}[{check.ending}]", "    "))
    if failing := check.failing:
        _print_part("failing tests", "\n".join(failing))


def print_checklist(stream: Stream) -> None:
    """Prints a checklist's verdicts."""
    if rows := checklist(stream):
        out()
        print_rows(_CHECKLIST, rows, "checklist (a trap has a negative weight)")


def print_grades(query: Query, measured: ScoredRun, episode: Episode) -> None:
    """Prints an episode's result and grades on each metric."""
    context = measured.context
    for metric in measured.context.metrics:
        found = measure(episode, metric, context)
        result = found.status if found.score is None else cell(found.score)
        why = full_reason(measurement_row(query, found))
        reason = f" ({one_line(why)})" if why else ""
        out(f"\n{metric} under {context.rules.label}: {result}{reason}")
        if rows := [about(context) | grade for grade in grades_of(episode, metric, found, context)]:
            print_rows(_GRADES, rows)
    out()
