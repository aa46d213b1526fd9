"""Rubrics and graders that were chosen once the answers were known."""

from collections.abc import Iterator
from dataclasses import replace

from evalledger.ledger.format.streams import run_stream
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.checks.wording import (
    citing,
    rank_in_words,
)
from evalledger.projections.audit.planned import added_graders, rubrics
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.layout import cell, first_few


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports the score under each rubric or grader that a metric was ever graded by."""
    run, snapshot = audited.run, audited.query.snapshot
    for metric, row in audited.rows.items():
        graded = list(_gradings(audited, metric))
        if not graded:
            continue
        others = [other for other, _ in graded if other != run]
        rows = (audited.row_under(metric, other) for other in _distinct(others))
        scores = [found["score"] if found else None for found in rows]
        facts = []
        if metric in run.graders and metric not in run.plan.metrics:
            facts.append("this metric was not planned, but added when the answers were known")
        if scores:
            listed = first_few([cell(score) for score in scores], 10)
            facts.append(
                f"it was graded in {len(scores) + 1} ways, and the score that counts is "
                f"{rank_in_words(row['score'], scores)}. The others: {listed}"
            )
        effect = audited.effect(metric, audited.row_without(metric, "regrading"))
        entries = [snapshot.entry(at) for _, at in graded if at]
        entries += audited.restatements
        finding = Finding("qualified", "; ".join(facts), None, metric, effect)
        yield citing(finding, audited.query.present, entries)


def _gradings(audited: AuditedRun, metric: str) -> Iterator[tuple[Run, int | None]]:
    """The run under each way of grading the metric, with where that was added. None if only one."""
    run, snapshot = audited.run, audited.query.snapshot
    parts = audited.parts_of(metric)
    editions = rubrics(snapshot, run)
    if len({*editions, run.rubric}) > 1 and {*parts} & {*run.judged}:
        yield from ((replace(run, rubric=edition), at) for edition, at in editions.items())
    for part in parts:
        added = added_graders(run, part)
        for edition in added:
            at = snapshot.numbered(run_stream(run.id), edition).position
            yield replace(run, graders={**run.graders, part: edition}), at
        if added and part in run.plan.metrics:
            yield replace(run, graders={m: e for m, e in run.graders.items() if m != part}), None


def _distinct(runs: list[Run]) -> list[Run]:
    return [run for index, run in enumerate(runs) if run not in runs[:index]]
