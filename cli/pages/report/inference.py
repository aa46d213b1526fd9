"""Refusing a report whose figures give protected weights away."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evalledger.cli.formats import Row
from evalledger.cli.pages.report import evidence
from evalledger.cli.pages.report.sources import Sources, grouped, key_of
from evalledger.ledger.content import Tier
from evalledger.projections.experiments import METRIC
from evalledger.projections.inference import ESTIMATE, FIELDS, SCORE, Equations, protected_weights
from evalledger.projections.measuring import measure
from evalledger.projections.methods import METHODS
from evalledger.projections.reading import Measured, Reading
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
_OF_PASSES = (
    *("pass_at_k", "ci_low", "ci_high", "worst", "best"),
    *("pass_hat_k", "hat_ci_low", "hat_ci_high", "hat_worst", "hat_best"),
)


def refuse_inference(reading: Reading, disclose: Tier) -> None:
    """Its reader has figures by domain and by metric, but not the grades behind them."""
    labels = {label for run in reading.runs for label in (run.rules, *dict(run.earlier).values())}
    rule_sets = [*map(reading.rules_named, labels), *filter(None, [reading.preview])]
    # The rules of a run that was replaced are found only with its figures.
    replaced = any(run.replaces for run in reading.runs)
    protected = any(set(FIELDS) & set(rules.protected) for rules in rule_sets)
    if disclose == "all" or not (protected or replaced):
        return
    equations, sources, totals = Equations(), Sources(reading), {}
    for then, rows, columns in _scores_shown(sources):
        runs = {run.id: run for run in then.runs}
        for row in rows:
            if row["run"] not in runs:
                continue
            # A publication keeps the interval of its own method.
            method = METHODS.get(row.get("method_version", 0), then.method)
            measured = replace(then.measured(runs[row["run"]]), method=method)
            if row["metric"] in measured.footing.metrics:
                equations.add_figure(measured, row["metric"], columns, ["weighting"])
            if protected_weights(measured.footing, "weights"):
                totals[measured.rules.label, measured.footing.dimensions] = measured.footing
    present = {run.id: run for run in reading.runs}
    for row, *_ in grouped(sources.table("passes"), "run", "metric"):
        measured, metric = sources.reading.measured(present[row["run"]]), row["metric"]
        equations.add_figure(
            measured, metric, list(_passes(measured, metric)), ["weighting"], _passes
        )
    by_metric = [*_by_metric(sources), *_evidence(sources, disclose)] if totals else []
    for footing in totals.values():
        equations.add_totals(footing, by_metric)
    equations.require_undetermined("the figures in this report")


def _scores_shown(sources: Sources) -> Iterator[tuple[Reading, list[Row], tuple[str, ...]]]:
    """The present scores, and those of each publication and restatement."""
    reading = sources.reading
    yield reading, sources.table("scores"), (*ESTIMATE, "uncapped")
    for rows in grouped(sources.table("publications"), "position"):
        yield reading.at(rows[0]["position"]), rows, ESTIMATE
    for rows in grouped(sources.table("restatements"), "position"):
        at = rows[0]["position"]
        for size in (at - 1, at) if at else (reading.snapshot.size,):
            yield reading.at(size), rows, SCORE


def _passes(measured: Measured, metric: str) -> Row:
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
    for footing, episode, _ in cases:
        scores = {metric: measure(episode, metric, footing).score for metric in footing.metrics}
        yield {metric: score for metric, score in scores.items() if score is not None}
