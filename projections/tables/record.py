"""The record itself as tables: its events and its transcripts."""

import heapq
import json
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache, partial

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import PlannedEpisode, RunFinished, ToolCalled
from evalledger.ledger.format.streams import locate, run_stream
from evalledger.ledger.store.snapshot import read_leaf
from evalledger.projections.query import Query
from evalledger.projections.state.runs import Run
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.from_text import FromText, Rows, Transcript

# What stands before and after `data` in a leaf as we write it.
_BEFORE = re.compile(
    r'\{"time":"[^"]*","type":"[^"]*","v":\d+,"stream":"[^"\\]*","seq":\d+,"data":(?=\{)'
)
_AFTER = re.compile(r'(,"content":\{[^{}]*\}|,"salt":"\w*")?\}')
_skip_value = json.JSONDecoder().raw_decode


def _data(leaf: str) -> str:
    """An event's fields as JSON. Cutting them out takes a third of the time of writing them."""
    if before := _BEFORE.match(leaf):
        _, end = _skip_value(leaf, before.end())
        if _AFTER.fullmatch(leaf, end):
            return leaf[before.end() : end]
    return json.dumps(json.loads(leaf)["data"], separators=(",", ":"))


def selected_leaves(query: Query, at: Sequence[int] | None = None) -> Iterator[tuple[int, bytes]]:
    """The leaves at some positions, or those of the selected runs, or all."""
    snapshot = query.snapshot
    if at and max(at) > snapshot.size:
        raise BadInput(f"There is no event {max(at)}: the ledger holds {snapshot.size:,}.")
    if at:
        return ((position, snapshot.leaf(position)) for position in sorted({*at}))
    if not query.filtered:
        return snapshot.leaves()
    streams = [run_stream(run.id) for run in query.runs]
    return heapq.merge(
        *(snapshot.leaves(stream=stream) for stream in streams),
        *(snapshot.leaves(under=stream) for stream in streams),
    )


def event_rows(query: Query, at: Sequence[int] | None = None) -> Iterator[Row]:
    """The rows of `events`."""
    plans: dict[str | None, list[PlannedEpisode]] = {}

    # A stream's events mostly lie close together.
    @lru_cache(maxsize=4096)
    def about(stream: str) -> Row:
        run, number = locate(stream)
        if run and number is not None and run not in plans:
            plans[run] = query.planned(run)
        planned = plans.get(run, [])
        plan = planned[number] if number is not None and number < len(planned) else None
        return {
            "stream": stream,
            "run": run,
            "item": plan and plan.item,
            "repeat": plan and plan.repeat,
            "episode_key": plan and c.episode_key(plan),
        }

    for position, leaf in selected_leaves(query, at):
        entry, text = read_leaf(position, leaf), leaf.decode()
        if type(entry.event) is RunFinished:
            # Few runs have later events, and memory would otherwise grow with the ledger.
            plans.pop(locate(entry.stream)[0], None)
        yield {
            **about(entry.stream),
            "position": position,
            "time": datetime.fromisoformat(entry.time),
            "type": entry.event.TYPE,
            "seq": entry.seq,
            "data": _data(text),
            "leaf": text,
        }


EVENTS = Table(
    "events",
    "One row per event.",
    (
        c.POSITION,
        Column("time", "time", "When the ledger recorded it."),
        Column("type", "text", "Such as `judge.scored`."),
        Column("stream", "text", "The stream that it belongs to."),
        Column("seq", "integer", "Its number in that stream, from 1."),
        c.RUN,
        c.ITEM,
        c.REPEAT,
        Column("data", "text", "Its fields, as JSON."),
        Column("leaf", "text", "Its exact bytes, which the tree hashes."),
        c.EPISODE_KEY,
    ),
    event_rows,
    key=["position"],
)


def _about(run: Run, plan: PlannedEpisode) -> Row:
    return {"run": run.id, "subject": run.subject.name, **c.placed(plan)}


def _messages(run: Run, transcript: Transcript) -> Iterator[Row]:
    about = _about(run, transcript.plan)
    for message in transcript.messages:
        call = message.call
        yield {
            **about,
            "attempt": call.attempt,
            "branch": call.branch,
            "step": call.step,
            "role": message.role,
            "tool": message.tool,
            "judge": call.judge,
            "text": message.text,
            "outcome": message.outcome,
            "error": message.error,
            "position": message.entry.position,
            "absent": message.absent,
        }


def _tool_calls_of(query: Query, run: Run) -> Rows | None:
    called = any(query.snapshot.leaves(ToolCalled, under=run_stream(run.id)))
    return partial(_tool_calls, run) if called else None


def _tool_calls(run: Run, transcript: Transcript) -> Iterator[Row]:
    about = _about(run, transcript.plan)
    turns = [message for message in transcript.messages if message.call.role == "tool"]
    results = {message.call: message for message in turns if message.role == "tool"}
    asked = {message.call: message for message in turns if message.role == "tool_call"}
    for entry in transcript.stream.of(ToolCalled):
        result = results.get(entry.event.call)
        yield {
            **about,
            **vars(entry.event.call),
            "tool": entry.event.tool,
            "arguments": asked[entry.event.call].text,
            "same_as": entry.event.same_as,
            "outcome": result and result.outcome,
            "exit_code": result and getattr(result.entry.event, "exit_code", None),
            "output": result and result.text,
            "position": entry.position,
            "absent": asked[entry.event.call].absent,
        }


def _self_reports(query: Query) -> Iterator[Row]:
    for measured in query:
        for episode in (episode for episode in measured.episodes if episode.evidence):
            about = c.about(measured.context) | c.placed(episode.plan)
            for report in episode.reports:
                unreadable: list[tuple[str | None, float | None]] = [(None, None)]
                for field, value in report.fields.items() or unreadable:
                    number = None if value is None else float(value)
                    yield about | {"branch": report.branch, "field": field, "value": number}


_ATTEMPT = Column("attempt", "integer", "Only an episode's last attempt counts.")

TOOL_CALLS = Table(
    "tool_calls",
    "One row per tool call.",
    (
        *c.OF_EPISODE,
        _ATTEMPT,
        Column("step", "integer", "Which tool call of the attempt, from 0."),
        Column("tool", "text", "The tool's name."),
        Column("arguments", "text", "As JSON; null where it is withheld or erased."),
        Column("same_as", "integer", "The step of the first identical call."),
        Column("outcome", "text", "How it ended, such as `exited`, `timeout` or `denied`."),
        Column("exit_code", "integer", "A command's exit code."),
        Column("output", "text", "What the subject was shown."),
        c.POSITION,
        c.ABSENT,
    ),
    FromText(_tool_calls_of),
    key=["position"],
)

SELF_REPORTS = Table(
    "self_reports",
    "One row per field of a self-report, in the attempts that count.",
    (
        *c.OF_EPISODE,
        Column("branch", "text", "Which question it answers."),
        Column("field", "text", "Null where the whole report is unreadable."),
        Column("value", "number", "Yes is 1 and no is 0. Null is missing."),
        c.RULES,
        *c.LABELS,
    ),
    _self_reports,
    key=["run", "item", "repeat", "condition", "branch", "field"],
)

MESSAGES = Table(
    "messages",
    "One row per turn of a transcript, and per reply of a judge.",
    (
        *c.OF_EPISODE,
        _ATTEMPT,
        Column("branch", "text", "Null on the transcript that is graded."),
        Column("step", "integer", "Which call of that branch, from 0."),
        Column(
            "role",
            "text",
            "`system`, `user`, `assistant`, `tool_call`, `tool` or `judge`. Turns that were "
            "written for the subject are `example_user`, `example_assistant` or `given_assistant`.",
        ),
        Column("tool", "text", "The tool that is called."),
        Column("judge", "text", "The judge's name."),
        Column("text", "text", "Null where it is withheld or erased."),
        Column("outcome", "text", "How the call ended, on replies."),
        Column("error", "text", "What went wrong, on replies."),
        c.POSITION,
        c.ABSENT,
    ),
    FromText(lambda _, run: partial(_messages, run), judges=True),
    key=["position", "role", "step"],
)
