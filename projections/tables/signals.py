"""What local model folders showed. No other table reads these events."""

import json
from collections.abc import Iterator
from datetime import datetime
from functools import cache

from evalledger.ledger.events import RunPlanned, SignalRecorded
from evalledger.projections.query import Query
from evalledger.projections.state.runs import require_known
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.layout import Layout


def _subjects(query: Query) -> set[str]:
    """Those selected. One can have signals before it has a run."""
    selection, present = query.selection, query.present
    if selection.runs or selection.batteries:
        return {run.subject.name for run in query.runs}
    known = {entry.event.subject for entry in present.entries(SignalRecorded)}
    known |= {entry.event.subject.name for entry in present.entries(RunPlanned)}
    require_known(selection.subjects, known, "No run or signal has the subject")
    return set(selection.subjects) or known


def _signals(query: Query) -> Iterator[Row]:
    subjects, streams = _subjects(query), cache(query.snapshot.stream)
    for entry in list(query.snapshot.entries(SignalRecorded)):
        if (signal := entry.event).subject in subjects:
            stream = streams(entry.stream)
            details = stream.read(entry, "details")
            yield {
                **signal.model_dump(),
                "counts": ", ".join(f"{count} {name}" for name, count in signal.counts.items()),
                "details": None if details is None else json.dumps(details),
                "absent": stream.absence(entry, "details") if details is None else None,
                "position": entry.position,
                "time": datetime.fromisoformat(entry.time),
            }


SIGNALS = Table(
    "signals",
    "One row per signal from a local model folder. It corroborates, and moves no score.",
    (
        c.SUBJECT,
        Column("strength", "text", "`weak`, `medium` or `strong`."),
        Column("kind", "text", "`names`, `tags`, `base_models`, `chat_template` or `tensors`."),
        Column("found", "flag", "A marker or a difference; null where the folder cannot tell."),
        Column("counts", "text", "How many were read, and how many were marked or differ."),
        Column("details", "text", "Their names, as JSON; null where withheld or erased."),
        c.POSITION,
        Column("time", "time", "When the folder was read."),
        Column("absent", "text", "`erased` or `withheld`, where the details are."),
    ),
    _signals,
    key=["position"],
    layout=Layout(
        ["subject", "time", "strength", "kind", "found", "counts"],
        shared=["subject", "time"],
        notes=lambda _: ["corroboration only: no score moves; `--format json` gives the names"],
    ),
)
