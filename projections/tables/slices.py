"""Scores split by the fields that a battery lists under `slices`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from evalledger.ledger.errors import BadInput
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.layout import Layout
from evalledger.projections.tables.scores import NOISE, SCORES, SCORES_BY_DOMAIN, figure_row


def _split(measured: ScoredRun, field: str) -> Iterator[Row]:
    """A run that lacks the field has one row, with no value, so that no gate misses the run."""
    fields = measured.run.plan.slices or ()
    for metric in measured.context.metrics:
        groups = grouped(
            (dict(zip(fields, each[0].plan.slices or (), strict=False)).get(field), each)
            for each in measured.of(metric)
        )
        for value in sorted(groups, key=_in_order):
            row = figure_row(measured, metric, groups[value], weighted=False)
            yield row | {"field": field, "slice": value}


def _in_order(value: str | None) -> tuple[int, str]:
    """Level 2 comes before level 10."""
    value = value or ""
    return len(value) if value.isdecimal() else 0, value


def _by_every_field(query: Query) -> Iterator[Row]:
    for run in (run for run in query.runs if run.counts and run.plan.slices):
        measured = query.measured(run)
        for field in run.plan.slices or ():
            yield from _split(measured, field)


def _by_field(field: str, query: Query) -> Iterator[Row]:
    known = sorted({"domain", *(name for run in query.runs for name in run.plan.slices or ())})
    if field not in known:
        raise BadInput(
            f"No selected run can be split by {field!r}, only by {', '.join(known)}. A battery "
            "lists such fields under `slices`."
        )
    return (row for measured in query for row in _split(measured, field))


def _layout(whole: Layout) -> Layout:
    at = whole.columns.index("domain")
    return replace(
        whole,
        columns=[*whole.columns[:at], "field", "slice", *whole.columns[at:]],
        shared=[*whole.shared, "field"],
        keys=[*whole.keys, "slice"],
    )


SCORES_BY_SLICE = Table(
    "scores_by_slice",
    "One row per run, metric, and value of each field under the battery's `slices`.",
    (
        *c.OF_METRIC,
        Column("field", "text", "The field that splits the items."),
        Column("slice", "text", "Its value; null for the items that have none."),
        *(column for column in SCORES.columns if column not in (*c.OF_METRIC, *NOISE)),
    ),
    _by_every_field,
    key=["run", "metric", "field", "slice", "rules", "instrument"],
    publishable=SCORES_BY_DOMAIN.publishable,
    layout=SCORES.layout and _layout(SCORES.layout),
)


def scores_by(field: str | None, query: Query) -> Table:
    """The table of scores that are split by a field, or by none."""
    if field is None:
        return SCORES
    listed = any(field in (run.plan.slices or ()) for run in query.runs)
    if field == "domain" or (field.lower() == "domain" and not listed):
        return SCORES_BY_DOMAIN
    return replace(SCORES_BY_SLICE, source=partial(_by_field, field))
