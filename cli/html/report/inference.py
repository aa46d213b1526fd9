"""Refusing a report whose figures give protected weights away."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evalledger.cli.html.report import evidence
from evalledger.cli.html.report.sources import Sources, grouped, key_of, protects_weights
from evalledger.ledger.format.content import Tier
from evalledger.projections.analyses.experiments import METRIC
from evalledger.projections.audit.inference import (
    ESTIMATE,
    SCORE,
    Equations,
    protected_weights,
)
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.scoring.measure import measure
from evalledger.projections.scoring.methods import METHODS
from evalledger.projections.state.publications import SCORES_TABLE, read_publications
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import names
from evalledger.projections.tables.passes import pass_rows

# The report's tables that give one statistic for a total and for each of its metrics.
_BY_METRIC = {
    "scores": ("score", "uncapped", "worst", "best"),
    "scores_by_domain": ("score", "worst", "best"),
    "diagnostics": ("value",),
    "cells": ("value",),
    "effects": ("value",),
    "drift": ("score", "worst", "best", "delta", "baseline"),
    "findings": ("value",),
    "publications": ("value", "worst", "best"),
    "restatements": ("before", "after", "worst_before", "worst_after", "best_before", "best_after"),
}
_OF_PASSES = names(
    "pass_at_k, ci_low, ci_high, worst, best, pass_hat_k, hat_ci_low, hat_ci_high, "
    "hat_worst, hat_best"
)


def refuse_inference(query: Query, disclose: Tier) -> None:
    """Raises an error if the report's figures would determine protected weights."""
    labels = {label for run in query.runs for label in (run.rules, *dict(run.earlier).values())}
    rule_sets = [*map(query.rules_named, labels), *filter(None, [query.preview])]
    # The rules of a run that was replaced are found only with its figures.
    replaced = any(run.replaces for run in query.runs)
    protected = any(map(protects_weights, rule_sets))
    if disclose == "all" or not (protected or replaced):
        return
    equations, sources, totals = Equations(), Sources(query), {}
    for then, rows, columns in _scores_shown(sources):
        runs = {run.id: run for run in then.runs}
        for row in rows:
            if row["run"] not in runs:
                continue
            # A publication keeps the interval of its own method.
            method = METHODS.get(row.get("method_version", 0), then.method)
            measured = replace(then.measured(runs[row["run"]]), method=method)
            if row["metric"] in measured.context.metrics:
                equations.add_figure(measured, row["metric"], columns, ["weighting"])
            if protected_weights(measured.context, "weights"):
                totals[measured.rules.label, measured.context.dimensions] = measured.context
    present = {run.id: run for run in query.runs}
    for row, *_ in grouped(sources.table("passes"), "run", "metric"):
        measured, metric = sources.query.measured(present[row["run"]]), row["metric"]
        equations.add_figure(
            measured, metric, list(_passes(measured, metric)), ["weighting"], _passes
        )
    tables = {row["name"] for row in sources.table("publications") if row["table"] != SCORES_TABLE}
    for publication in read_publications(query.snapshot):
        if publication.name in tables:
            equations.add_publication(query.present, publication)
    by_metric = [*_by_metric(sources), *_evidence(sources, disclose)] if totals else []
    for context in totals.values():
        equations.add_totals(context, by_metric)
    equations.require_undetermined("the figures in this report")


def _scores_shown(sources: Sources) -> Iterator[tuple[Query, list[Row], tuple[str, ...]]]:
    """The present scores, and those of each publication and restatement."""
    query = sources.query
    yield query, sources.table("scores"), (*ESTIMATE, "uncapped")
    scores = (row for row in sources.table("publications") if row["table"] == SCORES_TABLE)
    for rows in grouped(scores, "position"):
        yield query.at(rows[0]["position"]), rows, ESTIMATE
    for rows in grouped(sources.table("restatements"), "position"):
        at = rows[0]["position"]
        for size in (at - 1, at) if at else (query.snapshot.size,):
            yield query.at(size), rows, SCORE


def _passes(measured: ScoredRun, metric: str) -> Row:
    """The figures for every k, as one row."""
    rows = pass_rows(measured, metric)
    figures = {f"{name} {row['k']}": row[name] for row in rows for name in _OF_PASSES}
    return figures | {"n": rows[0]["n"]}


def _by_metric(sources: Sources) -> Iterable[dict[str, float]]:
    statistics: dict[tuple[object, ...], dict[str, float]] = defaultdict(dict)
    for table, columns in _BY_METRIC.items():
        for row in sources.table(table):
            key = key_of(row, table)
            metric = key.pop("metric", None) or key.pop("measure", "").removeprefix(METRIC)
            for column in columns:
                if row[column] is not None:
                    statistics[table, column, *key.values()][metric] = row[column]
    return statistics.values()


def _evidence(sources: Sources, disclose: Tier) -> Iterator[dict[str, float]]:
    """A capped episode is shown with its grades, and its total may be under the ceiling."""
    cases = evidence.cases(sources, only_capped=True) if disclose == "shared" else ()
    for context, episode, _ in cases:
        scores = {metric: measure(episode, metric, context).score for metric in context.metrics}
        yield {metric: score for metric, score in scores.items() if score is not None}
