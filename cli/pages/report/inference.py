"""Refusing a report whose figures give protected weights away."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from evalledger.cli.formats import Row
from evalledger.cli.pages.report import evidence
from evalledger.cli.pages.report.sources import Sources, grouped, key_of
from evalledger.ledger.content import Tier
from evalledger.projections.experiments import METRIC
from evalledger.projections.inference import ESTIMATE, FIELDS, SCORE, Equations, protected_weights
from evalledger.projections.measuring import measure
from evalledger.projections.reading import Reading

# The report's tables that give one statistic for a total and for each of its metrics.
_BY_METRIC = {
    "scores": ("score", "uncapped"),
    "scores_by_domain": ("score",),
    "diagnostics": ("value",),
    "cells": ("value",),
    "effects": ("value",),
    "drift": ("score", "delta", "baseline"),
    "findings": ("value",),
    "publications": ("value",),
    "restatements": ("before", "after"),
}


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
            measured = then.measured(runs[row["run"]])
            if row["metric"] in measured.footing.metrics:
                equations.add_figure(measured, row["metric"], columns, ["weighting"])
            if protected_weights(measured.footing, "weights"):
                totals[measured.rules.label, measured.footing.dimensions] = measured.footing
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
