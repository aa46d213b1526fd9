"""What was published, and what has become of it."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache, lru_cache, partial

from evalledger.ledger.events import PublishedFigure, RunsRestated, TablePublished, TableRequest
from evalledger.projections.query import Query
from evalledger.projections.scoring.methods import METHODS
from evalledger.projections.scoring.quotas import limit_notes
from evalledger.projections.state.publications import (
    SCORES_TABLE,
    Publication,
    StatedFigure,
    read_publications,
)
from evalledger.projections.state.runs import Run, read_runs
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.layout import (
    Layout,
    bounds_beside,
    bounds_of,
    cell,
    names,
    percent,
)
from evalledger.projections.tables.published import headline_values
from evalledger.projections.tables.ranks import rank_range
from evalledger.projections.tables.scores import score_if_any

# What a row of another table has in the columns of a score, if it has columns of these names.
_SHARED = names("rules, ci_low, ci_high, n, measured, planned, icc_2_k, icc_2_1, coverage, verdict")


def publication_names(query: Query, runs: Collection[str]) -> str:
    """Lists the publications that rest on any of these runs."""
    found = read_publications(query.snapshot)
    return ", ".join(each.name for each in found if any(id in runs for id in each.runs))


def rows_published_as(query: Query, name: str) -> Iterator[Row]:
    """The rows of one publication, without working out those of the others."""
    return _Rows(query).of(each for each in read_publications(query.snapshot) if each.name == name)


class _Rows:
    """Sets published figures beside the record as it stands."""

    def __init__(self, query: Query) -> None:
        self._query, self._selected = query, query.run_ids
        self._runs = {run.id: run for run in read_runs(query.snapshot, replaced=True)}
        self._restatements = list(query.snapshot.entries(RunsRestated))
        # A row may rest on runs that the filters leave out, such as a comparison's other side.
        unfiltered = Query(query.present, rules=query.preview, as_of=query.snapshot)
        self._whole = unfiltered if query.filtered else query
        self._score_now = cache(self._score)

    def of(self, publications: Iterable[Publication]) -> Iterator[Row]:
        for publication in publications:
            figures = list(filter(self._is_selected, publication.figures))
            if isinstance(event := publication.event, TablePublished):
                rows = self._of_table(publication, event, figures)
            else:
                rows = self._of_scores(publication, figures)
            for figure, row in zip(figures, rows, strict=True):
                found = row | self._about(publication, figure)
                yield {name: found.get(name) for name in PUBLICATIONS.names}

    def _is_selected(self, figure: StatedFigure) -> bool:
        known = all(id in self._runs for id in (*figure.runs, *_own(figure)))
        return known and not self._selected.isdisjoint(_own(figure))

    def _of_scores(
        self, publication: Publication, figures: Sequence[StatedFigure]
    ) -> Iterator[Row]:
        method = METHODS.get(publication.method)
        # Where its method stated no `worst` and `best`, the record as it then stood gives them.
        unbounded = method is not None and "worst" in method.unpublished
        then = Query(self._query.present).at(publication.size) if unbounded else None
        # A run's figures are adjacent, so it is read once however large it is.
        measured = lru_cache(1)(lambda id: then.measured(then.run_named(id))) if then else None
        for figure in figures:
            found = PublishedFigure(**figure.cells)
            row = dict(found) | self._score_now(found.run, found.metric)
            if measured:
                score = score_if_any(measured(found.run), found.metric)
                row |= {name: score[name] for name in ("worst", "best")}
            yield row | {"coverage": found.measured / found.planned if found.planned else None}

    def _score(self, id: str, metric: str) -> Row:
        first, *others = map(self._query.measured, _standing_for(self._query, id))
        # A run that turned out to be several has no one score.
        row = {} if others else score_if_any(first, metric)
        beside = {f"{name}_now": row.get(name) for name in ("worst", "best")}
        return {"value_now": row.get("score"), **beside}

    def _of_table(
        self, publication: Publication, event: TablePublished, figures: Sequence[StatedFigure]
    ) -> Iterator[Row]:
        now = headline_values(self._whole, publication) if figures else {}
        for figure in figures:
            shared = (*_SHARED, *bounds_beside(dict(figure.cells), event.headline))
            yield {name: figure.cells.get(name) for name in shared} | {
                "figure": figure.label,
                "headline": event.headline,
                "value_now": now[figure.label],
                "options": _options(event.request),
                "cells": json.dumps(figure.cells, ensure_ascii=False),
            }

    def _about(self, publication: Publication, figure: StatedFigure) -> Row:
        event, rules = publication.event, figure.cells.get("rules")
        own, behind = ([self._runs[id] for id in ids] for ids in (_own(figure), figure.runs))
        judged, subject = any(run.judged for run in own), figure.cells.get("subject")
        return {
            "name": publication.name,
            "position": publication.size,
            "table": publication.table,
            "run": own[0].id if len(own) == 1 else None,
            "rests_on": " ".join(figure.runs),
            "subject": subject or _listed(run.subject.name for run in own),
            "battery": _listed(run.plan.battery for run in own),
            "model": _listed(r.subject.model for r in own if subject in (None, r.subject.name)),
            "origin": _listed(run.origin for run in behind),
            "metric": figure.metric,
            "value": figure.value,
            "superseded_by": self._superseding(behind, publication.size),
            "replaced_by": " ".join(id for run in behind for id in run.replaced_by) or None,
            "method_version": publication.method,
            "date": max(run.date for run in own),
            "time": datetime.fromisoformat(publication.time),
            "author": publication.author,
            "left_out": " ".join(event.left_out) or None,
            "unfinished": " ".join(event.unfinished) or None,
            "despite": " ".join(event.despite) or None,
            "drawn": _listed(note for run in behind for note in limit_notes(run)),
            "relaxed": rules and self._query.rules_named(rules).relaxed(judged=judged),
            "scripted": any(run.scripted for run in behind),
        }

    def _superseding(self, runs: Sequence[Run], size: int) -> str | None:
        ids = {run.id for run in runs}
        later = (entry.event for entry in self._restatements if entry.position > size)
        restated = (e.rules for e in later if any(each.run in ids for each in e.runs))
        corrected = (_standing_for(self._whole, run.id)[0].rules for run in runs if run.replaced_by)
        return next(restated, None) or next(corrected, None)


def _standing_for(query: Query, id: str) -> list[Run]:
    return [run for run in query.runs if run.answers_to(id)]


def _own(figure: StatedFigure) -> Sequence[str]:
    """The runs that a row is about. One of `drift` rests on others too."""
    return [figure.cells["run"]] if "run" in figure.cells else figure.runs


def _listed(values: Iterable[str | None]) -> str | None:
    return ", ".join(dict.fromkeys(filter(None, values))) or None


def _options(request: TableRequest) -> str | None:
    sides = zip("AB", request.sides or (), strict=False)
    words = [f"{name} is {' '.join(ids)}" for name, ids in sides]
    words += [f"--metric {metric}" for metric in request.metrics]
    for name, value in request.options.items():
        words += [f"--{name.replace('_', '-')}" + ("" if value is True else f" {value:.15g}")]
    return ", ".join(words) or None


def _as_published(row: Row) -> bool:
    compared = ("value", "worst", "best") if row["table"] == SCORES_TABLE else ("value",)
    return all(cell(row[f"{name}_now"]) == cell(row[name]) for name in compared)


def _rest_of_key(row: Row) -> str | None:
    """Without what has a column of its own."""
    words = f"{row['figure'] or ''}, "
    for name in ("run", "metric", "rules"):
        words = words.replace(f"{name} {row[name]}, ", "", 1)
    return words.removesuffix(", ") or None


def _now(row: Row) -> str:
    if _as_published(row):
        return "same"
    return "undefined" if row["value_now"] is None else cell(row["value_now"])


def _bound_now(name: str, row: Row) -> float | None:
    return None if _as_published(row) else bounds_of("value_now")[name](row)


def _publication_notes(row: Row) -> Iterator[str | None]:
    yield row["options"]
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
        Column("run", "text", "The run's id. Null for a figure of several runs."),
        c.SUBJECT,
        c.METRIC,
        c.RULES,
        Column("value", "number", "The score as published, or another table's `headline`."),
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
        c.BATTERY,
        Column("model", "text", "The model that the subject ran on."),
        Column("coverage", "number", "The share of its plan that the figure rests on."),
        Column("origin", "text", "`run`, `proxy`, `python` or `import`: how it was recorded."),
        Column("table", "text", "The table that it is a row of."),
        Column("figure", "text", "That row's key, in any table but `scores`."),
        Column("headline", "text", "The column of that table that `value` is."),
        Column("verdict", "text", "That of a comparison or of drift, as published."),
        Column("options", "text", "A comparison's sides, and the flags that it was made with."),
        Column("cells", "text", "All that was published of that row, as a JSON object."),
        Column("rests_on", "text", "The id of every run that the figure rests on."),
        Column("drawn", "text", "Says so where it rests on a run with `--limit`."),
    ),
    lambda query: _Rows(query).of(read_publications(query.snapshot)),
    key=["name", "position", "run", "metric", "rules", "figure"],
    layout=Layout(
        names(
            "name, position, table, run, subject, model, battery, origin, metric, figure, rules, "
            "headline, value, 95% interval, worst, best, verdict, rank, n, coverage, icc_2_k, "
            "icc_2_1, superseded_by, value now, worst_now, best_now"
        ),
        shared=names("name, position, table, battery, origin, metric, rules, headline"),
        optional=names(
            "run, model, metric, figure, rules, headline, worst, best, verdict, rank, coverage, "
            "icc_2_k, icc_2_1, superseded_by, worst_now, best_now"
        ),
        derived={
            "figure": _rest_of_key,
            "coverage": lambda row: percent(row["coverage"]),
            "rank": lambda row: rank_range(json.loads(row["cells"] or "{}")),
            "value now": _now,
            **bounds_of("value"),
        }
        | {name: partial(_bound_now, name) for name in ("worst_now", "best_now")},
        notes=_publication_notes,
        keys=["name", "run"],
    ),
)
