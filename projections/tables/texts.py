"""Items and episodes as flat tables with their text, read an episode at a time."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from evalledger.ledger.events import CheckScored, GradeExplained, ItemDescribed
from evalledger.ledger.format.streams import Stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.scoring.combine import Measurement
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.items import DESCRIBED, description
from evalledger.projections.state.runs import Run
from evalledger.projections.state.transcripts import last_exchange
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.from_text import (
    FromText,
    Rows,
    Transcript,
    first_episodes,
    transcripts,
)
from evalledger.projections.tables.layout import names


def _as_text(value: Any) -> str | None:
    plain = value is None or isinstance(value, str)
    return value if plain else json.dumps(value, ensure_ascii=False)


def _described(transcript: Transcript) -> tuple[Row, str | None]:
    """An item's target, choices and fields, and why any cannot be read."""
    _, plan, stream, shared, _ = transcript
    item = shared.item(plan)
    absent = shared.absence(plan, "item") if item is None and plan.edition is not None else None
    for entry in stream.of(ItemDescribed):
        if stream.read_bytes(entry, "item") is None:
            absent = stream.absence(entry, "item")
    found = description(stream, item)
    return {name: _as_text(found.get(name)) for name in DESCRIBED}, absent


def _extracted(stream: Stream, measurement: Measurement) -> tuple[str | None, str | None]:
    """What the scorer whose grade counts read in the reply, and why that cannot be read."""
    positions = {grading.position for grading in measurement.counted.values()}
    own = (entry for entry in stream.of(CheckScored) if entry.position in positions)
    imported = (e for e in stream.of(GradeExplained) if e.event.grader in measurement.counted)
    for entry in (*own, *imported):
        if "answer" in entry.content:
            if stream.read_bytes(entry, "answer") is None:
                return None, stream.absence(entry, "answer")
            return _as_text(stream.read(entry, "answer")), None
    return None, None


def _episodes_of(query: Query, run: Run) -> Rows | None:
    if run.pairwise:
        return None
    measured = query.measured(run)
    return partial(_episode, measured, c.about(measured.context) | {"label": run.plan.label})


def _episode(measured: ScoredRun, about: Row, transcript: Transcript) -> Iterator[Row]:
    episode, context = measured.episodes[transcript.number], measured.context
    prompt, answer, replies = last_exchange(transcript.messages, episode.attempt)
    described, absent = _described(transcript)
    row = {
        **about,
        **c.placed(episode.plan),
        **described,
        "prompt": prompt and prompt.text,
        "answer": answer and answer.text,
        "replies": replies,
        "outcome": episode.end and episode.end.outcome,
        "absent": (answer and answer.absent) or (prompt and prompt.absent) or absent,
    }
    if not context.metrics:
        yield row | dict.fromkeys(names("metric, score, status, reason, extracted"))
    for metric in context.metrics:
        measurement = measure(episode, metric, context)
        extracted, unread = _extracted(transcript.stream, measurement)
        yield row | {
            "metric": metric,
            "score": measurement.score,
            "status": measurement.status,
            "reason": measurement.reason,
            "extracted": extracted,
            "absent": row["absent"] or unread,
        }


def _item(run: Run, transcript: Transcript) -> Row:
    plan = transcript.plan
    prompt, _, _ = last_exchange(transcript.messages)
    described, absent = _described(transcript)
    slices = dict(zip(run.plan.slices or (), plan.slices or (), strict=False))
    return {
        "run": run.id,
        "subject": run.subject.name,
        "battery": run.plan.battery,
        "item": plan.item,
        "domain": plan.domain,
        "cluster": plan.cluster,
        **described,
        "prompt": prompt and prompt.text,
        "slices": _as_text(slices or None),
        "absent": (prompt and prompt.absent) or absent,
    }


def _items_of(_: Query, run: Run) -> Rows:
    return lambda transcript: [_item(run, transcript)]


def item_rows(snapshot: Snapshot, run: Run) -> Iterator[Row]:
    """A run's rows of `items`."""
    firsts = first_episodes(read_plan(snapshot, run.id)).items()
    return (_item(run, each) for each in transcripts(snapshot, run, firsts, judges=False))


_TARGET = Column("target", "text", "The right answer, or a JSON list of them.")

EPISODES = Table(
    "episodes",
    "One row per episode and metric, with its text.",
    (
        *c.OF_EPISODE,
        c.BATTERY,
        c.LABEL,
        c.DOMAIN,
        Column("prompt", "text", "The last user turn, as it was sent."),
        Column("answer", "text", "The subject's last reply to it; null if there was none."),
        _TARGET,
        c.METRIC,
        Column("score", "number", "As in `measurements`; null unless it was measured."),
        Column("extracted", "text", "What this metric's scorer read as the final answer."),
        Column("status", "text", "The measurement's status."),
        Column("reason", "text", "Why it has that status."),
        Column("outcome", "text", "How the episode ended, such as `answered` or `truncated`."),
        Column("replies", "integer", "How often the subject replied. `messages` has every turn."),
        c.ABSENT,
        c.RULES,
        *c.LABELS,
    ),
    FromText(_episodes_of),
    key=names("run, item, repeat, condition, metric, rules"),
    browsable=False,
)

ITEMS = Table(
    "items",
    "One row per run and item, with its text.",
    (
        c.RUN,
        c.SUBJECT,
        c.BATTERY,
        c.ITEM,
        c.DOMAIN,
        Column("cluster", "text", "Shared by the run's items of one passage or repository."),
        Column("prompt", "text", "The last user turn of its first episode, once that was sent."),
        _TARGET,
        Column("choices", "text", "Its options, as a JSON list."),
        Column("fields", "text", "Its other columns, as a JSON object."),
        Column("slices", "text", "Its value in each of the run's slices, as a JSON object."),
        c.ABSENT,
    ),
    FromText(_items_of, repeats=False),
    key=["run", "item"],
    browsable=False,
)
