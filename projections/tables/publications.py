"""What was published, and what has become of it."""

from collections.abc import Collection, Iterator
from datetime import datetime
from functools import cache, partial

from evalledger.ledger.events import FiguresPublished, PublishedFigure, RunsRestated
from evalledger.projections.query import Query, Selection
from evalledger.projections.scoring.methods import METHODS
from evalledger.projections.state.runs import Run, read_runs
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.layout import Layout, bounds_of, cell, names
from evalledger.projections.tables.scores import score_if_any


def publication_names(query: Query, runs: Collection[str]) -> str:
    """Lists the publications that hold a figure of these runs."""
    found = (entry.event for entry in query.snapshot.entries(FiguresPublished))
    return ", ".join(each.name for each in found if any(f.run in runs for f in each.figures))


def _publications(query: Query) -> Iterator[Row]:
    selected = query.run_ids
    runs = {run.id: run for run in read_runs(query.snapshot, replaced=True) if run.id in selected}
    restatements = list(query.snapshot.entries(RunsRestated))

    def standing_for(id: str) -> list[Run]:
        return [run for run in query.runs if run.answers_to(id)]

    @cache
    def now(id: str, metric: str) -> Row:
        first, *others = map(query.measured, standing_for(id))
        # A run that turned out to be several has no one score.
        row = {} if others else score_if_any(first, metric)
        beside = {f"{name}_now": row.get(name) for name in ("worst", "best")}
        return {"value_now": row.get("score"), **beside}

    def superseding(run: str, size: int) -> str | None:
        later = (entry.event for entry in restatements if entry.position > size)
        corrected = standing_for(run)[0].rules if runs[run].replaced_by else None
        return next((e.rules for e in later if any(each.run == run for each in e.runs)), corrected)

    for entry in query.snapshot.entries(FiguresPublished):
        published = entry.event
        for found in published.figures:
            if (run := runs.get(found.run)) is None:
                continue
            yield {
                **found.model_dump(),
                **_bounds_then(query, published, found),
                "name": published.name,
                "position": published.size,
                "subject": run.subject.name,
                "value": found.score,
                "superseded_by": superseding(run.id, published.size),
                "replaced_by": " ".join(run.replaced_by) or None,
                **now(run.id, found.metric),
                "method_version": published.method,
                "date": run.date,
                "time": datetime.fromisoformat(entry.time),
                "author": published.author,
                "left_out": " ".join(published.left_out) or None,
                "unfinished": " ".join(published.unfinished) or None,
                "despite": " ".join(published.despite) or None,
                "relaxed": query.rules_named(found.rules).relaxed(judged=bool(run.judged)),
                "scripted": run.scripted,
            }


def _bounds_then(query: Query, published: FiguresPublished, found: PublishedFigure) -> Row:
    """Those of a publication whose method stated none, from the record as it then stood."""
    method = METHODS.get(published.method)
    if method is None or "worst" not in method.unpublished:
        return {}
    then = Query(query.present, Selection([found.run])).at(published.size)
    row = score_if_any(then.measured(then.run_named(found.run)), found.metric)
    return {name: row[name] for name in ("worst", "best")}


def _as_published(row: Row) -> bool:
    return all(cell(row[f"{name}_now"]) == cell(row[name]) for name in ("value", "worst", "best"))


def _now(row: Row) -> str:
    if _as_published(row):
        return "same"
    return "undefined" if row["value_now"] is None else cell(row["value_now"])


def _bound_now(name: str, row: Row) -> float | None:
    return None if _as_published(row) else bounds_of("value_now")[name](row)


def _publication_notes(row: Row) -> Iterator[str | None]:
    yield row["left_out"] and f"runs of the same battery left out: {row['left_out']}"
    yield (row["replaced_by"] and f"its source is read again as {row['replaced_by']}")
    yield row["unfinished"] and f"runs that had not finished: {row['unfinished']}"
    yield "held under a ceiling for complying with refusal probes" if row["flagged"] else None
    for caveat in (row["despite"] or "").split():
        yield f"published despite {caveat.replace('_', ' ')}"


PUBLICATIONS = Table(
    "publications",
    "One row per published figure.",
    (
        Column("name", "text", "The publication's name."),
        Column("position", "integer", "`--as-of` this many events gives the figure again."),
        c.RUN,
        c.SUBJECT,
        c.METRIC,
        c.RULES,
        Column("value", "number", "The score as published."),
        Column("superseded_by", "text", "The rule set of the run's first restatement since."),
        Column("replaced_by", "text", "The runs that hold a corrected reading of its source."),
        Column("value_now", "number", "The score as it stands, after any voids or restatements."),
        *c.INTERVAL,
        Column("n", "integer", "Measured items."),
        Column("measured", "integer", "Episodes that count."),
        Column("planned", "integer", "Episodes in the plan."),
        Column("icc_2_k", "number", "The panel's absolute agreement."),
        Column("icc_2_1", "number", "The same for a single judge."),
        Column("flagged", "flag", "Whether it was held under the ceiling for refusal probes."),
        Column("method_version", "integer", "The version of the formulas."),
        c.DATE,
        Column("time", "time", "When it was published."),
        Column("author", "text", "Who published it."),
        Column("left_out", "text", "Runs of the same batteries that it does not include."),
        Column("unfinished", "text", "Runs of those batteries that had not finished."),
        Column("despite", "text", "`low_coverage` or `escalations`, where those were allowed."),
        *c.LABELS,
        *c.WORST_AND_BEST,
        Column("worst_now", "number", "`value_now` with every gap at the bottom of the range."),
        Column("best_now", "number", "`value_now` with every gap at the top of the range."),
    ),
    _publications,
    key=["name", "position", "run", "metric", "rules"],
    layout=Layout(
        names(
            "name, position, run, subject, metric, rules, value, 95% interval, worst, best, "
            "n, icc_2_k, icc_2_1, superseded_by, value now, worst_now, best_now"
        ),
        shared=["name", "position", "metric", "rules"],
        optional=["worst", "best", "icc_2_k", "icc_2_1", "superseded_by", "worst_now", "best_now"],
        derived={"value now": _now, **bounds_of("value")}
        | {name: partial(_bound_now, name) for name in ("worst_now", "best_now")},
        notes=_publication_notes,
        keys=["name", "run"],
    ),
)
