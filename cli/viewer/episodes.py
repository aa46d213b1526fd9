"""The bottom of every trail: one episode, and one event."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from evalledger.cli.viewer import folding
from evalledger.cli.viewer.answers import Answer, common_task
from evalledger.cli.viewer.following import CARRIED, pager
from evalledger.cli.viewer.request import NotFound, Page, PageRequest
from evalledger.cli.viewer.source import CachedQuery
from evalledger.cli.viewer.tables import grid
from evalledger.cli.viewer.votes import candidate
from evalledger.ledger import events
from evalledger.ledger.errors import BadInput
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream, locate
from evalledger.projections.groups import grouped
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import Layout

_REMARKS = ["response", "gate_hits", "stopped_at", "stops", "reason"]
_GRADES = Layout(["judge", "seat", "score", "counted", *_REMARKS, "position"], optional=_REMARKS)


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
    request.accept("metric", "unfold", *CARRIED)
    query, run = request.one_run(id)
    planned, snapshot = len(query.plan(run)), query.snapshot
    if number >= planned:
        raise NotFound(f"Run {id} has {planned:,} episodes, numbered from 0.")
    answer = Answer(query, query.context(run), number)
    episode, context, stream = answer.episode, answer.context, answer.stream
    # An episode's own text is erased as a whole.
    absent = "Erased" if stream.erasures.whole else "Withheld"

    def link(row: Row) -> dict[str, str]:
        return {"position": request.url("events", row["position"])} if row["position"] else {}

    grades = answer.rows("grades")
    chosen = request.params.get("metric")
    results = sorted(answer.rows("measurements"), key=lambda row: row["metric"] != chosen)
    values = {
        "run": run,
        "episode": episode,
        "pager": pager(request, run, number),
        "names": answer.shared.names(episode.plan),
        "context": context,
        "seating": context.seating_for(episode.plan),
        "answer": answer,
        "results": [
            (row, grid("grades", _of(grades, row["metric"]), _GRADES, link)) for row in results
        ],
        "collected": _with(stream, events.ArtifactCollected, "files"),
        "erasures": _with_reasons(request, stream.erasures.entries),
        "absent": absent,
        "failures": _with(stream, events.SandboxFailed, "message"),
        "leaves": [(entry, snapshot.leaf(entry.position).decode()) for entry in stream.entries],
    }
    values |= _transcript(request, answer) | _vote(query, answer)
    return Page("episode", f"Item {episode.plan.item}", values)


def _transcript(request: PageRequest, answer: Answer) -> Row:
    if (unfold := request.params.get("unfold")) not in (None, "all"):
        raise BadInput(f"`unfold` must be `all`, not {unfold!r}.")
    own = (message for message in answer.messages if message.call.role != "judge")
    # What is asked aside is asked all at once, so the record has those replies out of order.
    branches = grouped(((m.call.attempt, m.call.branch), m) for m in own)
    said = [message for branch in branches.values() for message in branch]
    parts = list(folding.parts(said, answer.attempt))
    # The end is the last answer, after which come only its results and what was asked aside.
    ends = (part for part in parts if part.turns[0].message is answer.reply)
    claims = (m for m in said if m.call.branch == events.CLAIM_BRANCH and m.role == "assistant")
    return {
        "parts": parts,
        "unfolded": bool(unfold),
        "is_long": folding.is_long([turn for part in parts for turn in part.turns]),
        "end": next(ends, parts[-1] if parts else None),
        "claims": [message for message in claims if message.call.attempt == answer.attempt],
    }


def _vote(query: CachedQuery, vote: Answer) -> Row:
    candidates = [candidate(query, vote.run, paired) for paired in vote.episode.plan.pair or ()]
    answers = [each.answer for each in candidates if each.answer]
    return {"candidates": candidates, "common": common_task(answers)}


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
