"""The runs and rule sets of a ledger."""

import json
from collections.abc import Iterator
from datetime import datetime

from evalledger.ledger.events import EpisodeFinished, RulesAdopted
from evalledger.ledger.format.streams import run_stream
from evalledger.projections.query import Query, cached
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.runs import Run
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.layout import Layout, names


@cached
def _counts(query: Query, run: Run) -> Row:
    return {
        "planned": len(read_plan(query.snapshot, run.id)),
        "finished": query.snapshot.count_streams(EpisodeFinished, under=run_stream(run.id)),
    }


def _runs(query: Query) -> Iterator[Row]:
    for run in query.runs:
        rules = query.rules_of(run)
        yield {
            "run": run.id,
            "subject": run.subject.name,
            "battery": run.plan.battery,
            "rules": rules.label,
            "date": run.date,
            "state": run.state,
            **_counts(query, run),
            "model": run.subject.model,
            "harness": run.plan.harness,
            "temperature": run.plan.temperature,
            "study": run.plan.study,
            "label": run.plan.label,
            "limit": run.plan.limit,
            "prompt": run.plan.prompt,
            "imported": run.plan.imported,
            "relaxed": rules.relaxed(judged=bool(run.judged)),
            "scripted": run.scripted,
        }


RUNS = Table(
    "runs",
    "One row per run.",
    (
        c.RUN,
        c.SUBJECT,
        c.BATTERY,
        c.RULES,
        c.DATE,
        Column(
            "state",
            "text",
            "`finished`, `stopped`, `unfinished` (under way or killed), `registered` (not begun).",
        ),
        Column("planned", "integer", "Episodes in the plan. An open one has one for each call."),
        Column("finished", "integer", "Episodes that are finished."),
        Column("model", "text", "The model that the subject was declared to run on."),
        Column("harness", "text", "Its declared harness."),
        Column("temperature", "number", "Its declared temperature."),
        Column("study", "text", "The study that planned the run."),
        c.LABEL,
        Column("imported", "text", "The kind of source that it was imported from."),
        *c.LABELS,
        Column("limit", "integer", "Set where `--limit` cut it to this many items."),
        Column("prompt", "integer", "The edition of its template and worked examples."),
    ),
    _runs,
    key=["run", "rules"],
    layout=Layout(
        names("run, label, subject, battery, limit, rules, date, state, planned, finished"),
        optional=["label", "limit"],
    ),
)


def _rules(query: Query) -> Iterator[Row]:
    found = [
        (query.rules_named(entry.event.rules), entry.position, datetime.fromisoformat(entry.time))
        for entry in query.snapshot.entries(RulesAdopted)
    ]
    preview = query.preview
    unadopted = [(preview, None, None)] if preview and preview not in [f[0] for f in found] else []
    for rules, position, time in (*found, *unadopted):
        yield {
            "rules": rules.label,
            "name": rules.name,
            "version": rules.version,
            "position": position,
            "adopted": time,
            "definition": json.dumps(rules.disclosed()),
        }


RULES = Table(
    "rules",
    "One row per rule set.",
    (
        c.RULES,
        Column("name", "text", "Its name."),
        Column("version", "text", "Its version."),
        c.POSITION,
        Column("adopted", "time", "When it was adopted; null for a preview."),
        Column("definition", "text", "Every field that is not protected, as JSON."),
    ),
    _rules,
    key=["rules"],
    layout=Layout(["rules", "position", "adopted", "definition"]),
)
