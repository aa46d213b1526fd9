"""The bottom of every trail: one episode, and one event."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from evalledger.cli.viewer.following import CARRIED, pager
from evalledger.cli.viewer.pagination import rows_about
from evalledger.cli.viewer.request import NotFound, Page, PageRequest
from evalledger.cli.viewer.tables import grid
from evalledger.ledger import events
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream, episode_stream, locate
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run
from evalledger.projections.state.transcripts import Message, SharedText, messages
from evalledger.projections.tables import TABLES
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import Layout
from evalledger.runners.providers.structured import read_object

_REMARKS = ["response", "gate_hits", "stopped_at", "stops", "reason"]
_GRADES = Layout(["judge", "seat", "score", "counted", *_REMARKS, "position"], optional=_REMARKS)
_CHECKLIST = Layout(
    ["element", "text", "weight", "by", "met", "confidence", "reasoning", "note", "position"],
    optional=["confidence", "reasoning", "note"],
)


def find(request: PageRequest, id: str) -> str:
    """The address of the episode that a table's row names by its item."""
    request.accept("item", "repeat", "condition", "metric", *CARRIED)
    query, run = request.one_run(id)
    params = request.params
    wanted = params.get("item"), request.number("repeat", 1), params.get("condition")
    for number, plan in enumerate(query.plan(run)):
        if (plan.item, plan.repeat, plan.condition) == wanted:
            return request.url("runs", id, number, **request.only(["metric", *CARRIED]))
    raise NotFound(f"Run {id} has no such episode.")


def episode_page(request: PageRequest, id: str, number: int) -> Page:
    """The page of one episode: its transcript, checks, grades and events."""
    request.accept("metric", *CARRIED)
    query, run = request.one_run(id)
    planned, snapshot = len(query.plan(run)), query.snapshot
    if number >= planned:
        raise NotFound(f"Run {id} has {planned:,} episodes, numbered from 0.")
    (episode,), context = query.some(run, [number]), query.context(run)
    stream = snapshot.stream(episode_stream(id, number))
    sources = SharedText(snapshot, run)
    transcript = list(messages(stream, episode.plan, sources))
    # An episode's own text is erased as a whole.
    absent = "Erased" if stream.erasures.whole else "Withheld"

    def link(row: Row) -> dict[str, str]:
        return {"position": request.url("events", row["position"])} if row["position"] else {}

    grades = list(rows_about(TABLES["grades"], query, context, episode))
    values = {
        "run": run,
        "episode": episode,
        "pager": pager(request, run, number),
        "names": sources.names(episode.plan),
        "context": context,
        "seating": context.seating_for(episode.plan),
        # An import that was interrupted is in no table.
        "results": [
            (row, grid("grades", _of(grades, row["metric"]), _GRADES, link))
            for row in (
                rows_about(TABLES["measurements"], query, context, episode) if run.counts else ()
            )
        ],
        "turns": [message for message in transcript if message.call.role != "judge"],
        "verdicts": list(_verdicts(transcript, episode)),
        "marks": grid("marks", _checklist(stream, episode, run, absent), _CHECKLIST, link),
        "checks": _with(stream, events.ArtifactChecked, "output"),
        "collected": _with(stream, events.ArtifactCollected, "files"),
        "rulings": [(entry, stream.reason(entry)) for entry in stream.of(events.EscalationSettled)],
        "erasures": _with_reasons(request, stream.erasures.entries),
        "absent": absent,
        "failures": _with(stream, events.SandboxFailed, "message"),
        "leaves": [(entry, snapshot.leaf(entry.position).decode()) for entry in stream.entries],
    }
    return Page("episode", f"Item {episode.plan.item}", values)


def _of(grades: Sequence[Row], metric: str) -> list[Row]:
    # The page gives these labels once.
    return [row | {"relaxed": None, "scripted": None} for row in grades if row["metric"] == metric]


def _with(stream: Stream, kind: type[events.Event], name: str) -> list[tuple[Any, Any]]:
    return [(entry, stream.read(entry, name)) for entry in stream.of(kind)]


def _with_reasons(
    request: PageRequest, erasures: Iterable[Entry[events.Event]]
) -> list[tuple[Any, str]]:
    """An erasure holds at every point in time, so the present is asked."""
    return [
        (entry, request.present.content(entry.stream, entry.seq, "reason") or "[erased]")
        for entry in erasures
    ]


def _verdicts(transcript: Sequence[Message], episode: Episode) -> Iterator[Row]:
    """Each judge's reply, with its reasoning and the grade that was read from it."""
    replies = [message for message in transcript if message.call.role == "judge"]
    for message in replies:
        judge, at = message.call.judge, message.entry.position
        later = (m.entry.position for m in replies if m.call.judge == judge)
        until = min((position for position in later if position > at), default=float("inf"))
        grades = (g for g in episode.gradings if g.grader == judge and at < g.position < until)
        reasoning = (read_object(message.text or "") or {}).get("reasoning")
        yield {
            "message": message,
            "grading": next(grades, None),
            "reasoning": reasoning if isinstance(reasoning, str) else None,
        }


def _checklist(stream: Stream, episode: Episode, run: Run, absent: str) -> list[Row]:
    def outdated(mark: events.ElementChecked) -> str | None:
        if episode.end and mark.attempt != episode.attempt:
            return "from an earlier attempt"
        return "under another rubric" if mark.judge and mark.rubric != run.rubric else None

    return [
        vars(entry.event)
        | {"by": entry.event.judge or "matching", "position": entry.position}
        | {"note": outdated(entry.event)}
        | (stream.read(entry, "detail") or {"text": f"[{absent}]"})
        for entry in stream.of(events.ElementChecked)
    ]


def event_page(request: PageRequest, position: int) -> Page:
    """The page of one event and its content."""
    request.accept()
    present = request.present
    if not 1 <= position <= present.size:
        raise NotFound(f"The ledger holds {present.size:,} events, numbered from 1.")
    entry, content = present.entry(position), {}
    for name in entry.content:
        # The tier `all` holds a rule set's protected fields, which no page shows.
        if entry.tier(name) != "all":
            value = present.content(entry.stream, entry.seq, name)
            as_is = value is None or isinstance(value, str)
            content[name] = value if as_is else json.dumps(value, indent=2, ensure_ascii=False)
    run, number = locate(entry.stream)
    erasures = present.erasures(entry.stream)
    erased = {by.seq: by for name in entry.content if (by := erasures.of(entry, name))}
    values = {
        "entry": entry,
        "leaf": present.leaf(position).decode(),
        "content": content,
        "run": run,
        "number": number,
        "erasures": _with_reasons(request, erased.values()),
        "absent": {name: erasures.absence(entry, name).capitalize() for name in entry.content},
    }
    return Page("event", f"Event {position:,}", values)
