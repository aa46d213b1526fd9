"""The record itself as tables: its events and its transcripts."""

import heapq
import json
from collections.abc import Iterator
from datetime import datetime

from evalledger.ledger.snapshot import read_leaf
from evalledger.ledger.streams import episode_stream, locate, run_stream
from evalledger.projections.episodes import read_plan
from evalledger.projections.reading import Reading
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.transcripts import Sources, messages


def selected_leaves(reading: Reading) -> Iterator[tuple[int, bytes]]:
    """Every leaf or, where runs are filtered, those of the selected runs."""
    snapshot = reading.snapshot
    if not reading.filtered:
        return snapshot.leaves()
    streams = [run_stream(run.id) for run in reading.runs]
    return heapq.merge(
        *(snapshot.leaves(stream=stream) for stream in streams),
        *(snapshot.leaves(under=stream) for stream in streams),
    )


def _events(reading: Reading) -> Iterator[Row]:
    snapshot = reading.snapshot
    plans = {run.id: read_plan(snapshot, run.id) for run in reading.runs}
    for position, leaf in selected_leaves(reading):
        entry = read_leaf(position, leaf)
        run, number = locate(entry.stream)
        planned = plans.get(run or "", [])
        plan = planned[number] if number is not None and number < len(planned) else None
        yield {
            "position": position,
            "time": datetime.fromisoformat(entry.time),
            "type": entry.event.TYPE,
            "stream": entry.stream,
            "seq": entry.seq,
            "run": run,
            "item": plan and plan.item,
            "repeat": plan and plan.repeat,
            "data": json.dumps(json.loads(leaf)["data"], separators=(",", ":")),
            "leaf": leaf.decode(),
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
        *(c.RUN, c.ITEM, c.REPEAT),
        Column("data", "text", "Its fields, as JSON."),
        Column("leaf", "text", "Its exact bytes, which the tree hashes."),
    ),
    _events,
)


def _messages(reading: Reading) -> Iterator[Row]:
    snapshot = reading.snapshot
    for run in reading.runs:
        sources = Sources(snapshot, run)
        for number, plan in enumerate(read_plan(snapshot, run.id) if run.counts else ()):
            for message in messages(snapshot.stream(episode_stream(run.id, number)), plan, sources):
                yield {
                    **message.call.model_dump(),
                    **message._asdict(),
                    **c.placed(plan),
                    "run": run.id,
                    "subject": run.subject.name,
                    "position": message.entry.position,
                }


MESSAGES = Table(
    "messages",
    "One row per turn of a transcript, and per reply of a judge.",
    (
        *(c.RUN, c.SUBJECT, c.ITEM, c.REPEAT, c.CONDITION),
        Column("attempt", "integer", "Only an episode's last attempt counts."),
        Column("branch", "text", "Null on the transcript that is graded."),
        Column("step", "integer", "Which call of that branch, from 0."),
        Column("role", "text", "`system`, `user`, `assistant` or `judge`."),
        Column("judge", "text", "The judge's name."),
        Column("text", "text", "Null where it is withheld or erased."),
        Column("outcome", "text", "How the call ended, on replies."),
        Column("error", "text", "What went wrong, on replies."),
        c.POSITION,
    ),
    _messages,
)
