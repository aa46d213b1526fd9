"""An episode for people to read."""

import json
from string import ascii_uppercase
from textwrap import indent
from typing import Any

from evalledger.cli.terminal.output import one_line, out
from evalledger.cli.terminal.tables import print_rows
from evalledger.ledger.events import (
    ArtifactChecked,
    CheckScored,
    ElementChecked,
    GradeExplained,
    ItemDescribed,
    ScorerFailed,
)
from evalledger.ledger.format.streams import Stream, episode_stream
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.items import description
from evalledger.projections.state.transcripts import Message, SharedText, messages
from evalledger.projections.tables.columns import about
from evalledger.projections.tables.layout import Layout, cell
from evalledger.projections.tables.measurements import grades_of
from evalledger.projections.tables.void_reasons import full_reason, measurement_row

_CHECKLIST = Layout(["element", "text", "weight", "by", "met", "confidence", "reasoning"])
_REMARKS = ["response", "gate_hits", "stopped_at", "stops", "reason"]
_GRADES = Layout(["judge", "seat", "score", "counted", *_REMARKS], optional=_REMARKS)
# A field may be a whole document.
_FIELD_SHOWN = 200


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
            for message in messages(stream, plan, sources):
                _print_message(message)
            for entry in stream.of(ArtifactChecked):
                _print_check(entry.event, stream.read(entry, "output"))
            print_marking(stream, sources.item(plan))
            print_checklist(stream)
            print_grades(query, measured, episode)


def _print_part(heading: str, text: str) -> None:
    out(f"\n{heading}:")
    out(indent(text, "    "))


def print_marking(stream: Stream, item: dict[str, Any] | None) -> None:
    """Prints the expected answer, what each scorer read, and why a source gave its grades."""
    _print_description(stream, description(stream, item))
    for entry in stream.entries:
        event = entry.event
        if isinstance(event, CheckScored) and (event.no_answer or "answer" in entry.content):
            piece, heading = "answer", f"answer read for {', '.join(event.scores)}"
        elif isinstance(event, ScorerFailed) and "message" in entry.content:
            piece, heading = "message", f"error of the scorer {event.metric}"
        elif isinstance(event, GradeExplained):
            piece, heading = "explanation", f"explanation by {event.grader}"
        else:
            continue
        if piece not in entry.content:
            text = "[none, or two that conflict]"
        elif (text := stream.read(entry, piece)) is None:
            text = f"[{stream.absence(entry, piece)}]"
        attempt = f" (attempt {event.attempt})" if event.attempt > 1 else ""
        _print_part(heading + attempt, _as_text(text))


def _print_description(stream: Stream, described: dict[str, Any]) -> None:
    if fields := described.get("fields"):
        lines = (f"{name}: {' '.join(_as_text(value).split())}" for name, value in fields.items())
        cut = (line[:_FIELD_SHOWN] + "..." * (len(line) > _FIELD_SHOWN) for line in lines)
        _print_part("fields", "\n".join(cut))
    if choices := described.get("choices"):
        labels = ascii_uppercase if len(choices) <= len(ascii_uppercase) else "-" * len(choices)
        _print_part(
            "choices", "\n".join(f"{a}) {b}" for a, b in zip(labels, choices, strict=False))
        )
    if isinstance(target := described.get("target"), str):
        _print_part("target", target)
    elif target:
        _print_part("target" if len(target) == 1 else "targets", "\n".join(target))
    elif not described and (entry := next(stream.of(ItemDescribed), None)):
        _print_part("target, choices or fields", f"[{stream.absence(entry, 'item')}]")


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _print_message(message: Message) -> None:
    call = message.call
    remarks = (
        call.judge or message.tool,
        f"attempt {call.attempt}" if call.attempt > 1 else None,
        call.branch if call.role != "judge" else None,
        message.outcome if message.outcome not in ("answered", "exited", "returned") else None,
    )
    aside = ", ".join(filter(None, remarks))
    out(f"\n{message.role} ({aside}):" if aside else f"\n{message.role}:")
    # Indented, so that no text can pass for a heading of ours.
    for part in filter(None, (message.display_text, message.error and f"[{message.error}]")):
        out(indent(part, "    "))


def _print_check(check: ArtifactChecked, seen: dict[str, Any] | None) -> None:
    attempt = f", attempt {check.attempt}" if check.attempt > 1 else ""
    weak = "; the code under test could forge this" if check.forgeable else ""
    out(f"\ncheck ({check.check}{attempt}): {'passed' if check.passed else 'failed'}{weak}")
    if seen:
        ending = f"[{seen['outcome']}, exit code {seen['exit_code']}]"
        out(indent(f"{seen['stdout']}{seen['stderr']}{ending}", "    "))


def print_checklist(stream: Stream) -> None:
    """Prints a checklist's verdicts."""
    rows = [
        vars(entry.event)
        | {"by": entry.event.judge or "matching", "reasoning": None}
        | (stream.read(entry, "detail") or {"text": f"[{stream.absence(entry, 'detail')}]"})
        for entry in stream.of(ElementChecked)
    ]
    if rows:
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
