"""Unpublished runs that measured the same thing, of which this one may be the best."""

from collections.abc import Iterator

from evalledger.ledger.events import PREFERENCE, TablePublished
from evalledger.ledger.format.streams import run_stream
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.audited_table import AuditedTable
from evalledger.projections.audit.checks.base import Finding, RowFinding
from evalledger.projections.audit.checks.ranks import left_off
from evalledger.projections.audit.checks.wording import (
    citing,
    rank_in_words,
    unpublished_in,
)
from evalledger.projections.audit.shown import kind_of, shown_runs
from evalledger.projections.audit.siblings import Siblings
from evalledger.projections.groups import grouped
from evalledger.projections.scoring.changes import close
from evalledger.projections.state.publications import SCORES_TABLE
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.layout import cell, first_few


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports such runs with their scores. Other subjects' runs are no finding."""
    run, query = audited.run, audited.query
    if hidden := query.snapshot.hidden_so_far():
        yield Finding(
            "unchecked",
            f"{hidden:,} earlier events are only hashes, and could hold other runs of this "
            "subject, or later choices about this one. Ask for a bundle made with --all-events",
        )
    finder = audited.siblings
    others = [r for r in query.runs if r.id != run.id and r.id not in audited.published_runs]
    siblings = list(finder.of(run, others))
    if uncertain := list(finder.uncertain(run, [r for r in others if r not in siblings])):
        message = (
            "the items of other, unpublished runs of the same subject or model are erased or "
            f"withheld, and could be these: {first_few([other.id for other in uncertain])}"
        )
        plans = [query.snapshot.numbered(run_stream(other.id), 1) for other in uncertain]
        yield citing(Finding("unchecked", message), query.snapshot, plans)
    if not siblings:
        return
    entries = [query.snapshot.numbered(run_stream(other.id), 1) for other in siblings]
    if run.pairwise:
        listed = first_few([other.id for other in siblings])
        message = f"other votes on these subjects and items are not published: {listed}"
        yield citing(Finding("qualified", message), query.snapshot, entries)
        return
    unpublished = unpublished_in(audited.table)
    for metric, row in audited.rows.items():
        scores = {other.id: _comparable(finder.scores(other.id), metric) for other in siblings}
        listed = first_few([f"{id} ({cell(score)})" for id, score in scores.items()])
        message = (
            f"runs of the same subject or model on these items are {unpublished}: {listed}. "
            f"This score is {rank_in_words(row['score'], scores.values())}"
        )
        known = [score for score in (row["score"], *scores.values()) if score is not None]
        effect = None
        if row["score"] is not None and len(known) > 1:
            effect = row["score"] - sum(known) / len(known)
        yield citing(Finding("qualified", message, None, metric, effect), query.snapshot, entries)


def _comparable(scores: dict[str, float | None], metric: str) -> float | None:
    """A metric can be renamed as easily as a battery."""
    return next(iter(scores.values())) if len(scores) == 1 else scores.get(metric)


def check_rows(audited: AuditedTable) -> Iterator[RowFinding]:
    """Reports the metrics and runs that were left out of a table."""
    if audited.event.request.metrics:
        yield from _other_metrics(audited)
    if audited.publication.table == "ranks":
        yield from left_off(audited)
    elif audited.publication.table == "compare" and (sides := audited.event.request.sides):
        yield from _other_repeats(audited, *sides)
    elif audited.is_drift:
        yield from _later_runs(audited)
    elif kind_of(audited.publication.table) == "reliability":
        yield from _whole_pools(audited)


def _other_metrics(audited: AuditedTable) -> Iterator[RowFinding]:
    event = audited.event
    shown = {
        figure.metric
        for each in (audited.publication, *audited.publications)
        if isinstance(each.event, TablePublished)
        and (each.table, each.event.request.runs) == (event.request.table, event.request.runs)
        for figure in each.figures
    }
    scores = {
        (figure.runs[0], figure.metric)
        for each in audited.publications
        if each.table == SCORES_TABLE
        for figure in each.figures
    }
    left = [
        row
        for row in audited.rows_with(metrics=())
        if row.metric not in shown and not all((id, row.metric) in scores for id in row.runs)
    ]
    for figure in audited.publication.figures:
        # Votes are a test of their own, and no other metric of the scored runs.
        own = [row for row in left if (row.metric == PREFERENCE) == (figure.metric == PREFERENCE)]
        if event.request.table == "ranks":
            own = [row for row in own if row.cells["subject"] == figure.cells["subject"]]
        if own:
            listed = first_few([f"{r.metric} ({cell(r.cells.get(event.headline))})" for r in own])
            message = f"the rows of other metrics are not published: {listed}"
            yield figure, Finding("qualified", message)


def _other_repeats(
    audited: AuditedTable, a: tuple[str, ...], b: tuple[str, ...]
) -> Iterator[RowFinding]:
    """Even with every run's score published, B's best could be set against A's worst."""
    runs = audited.runs
    finished = (run for run in runs.values() if run.state == "finished")
    repeats = grouped((_set_up(run), run.id) for run in finished)
    first, second = (_set_up(runs[side[0]]) for side in (a, b))
    # With one set-up on both sides, nothing says to which side another run belongs.
    if first == second:
        return
    sides = [
        tuple(dict.fromkeys((*side, *repeats.get(each, ()))))
        for side, each in ((a, first), (b, second))
    ]
    if not (left := sorted({*sides[0], *sides[1]} - {*a, *b})):
        return
    rows = audited.rows_with(runs=(*audited.event.request.runs, *left), sides=tuple(sides))
    deltas = {row.metric: row.cells.get("delta") for row in rows}
    for figure in audited.publication.figures:
        delta = deltas.get(figure.metric)
        if figure.value is None or delta is None:
            continue
        if round(abs(figure.value - delta) - figure.cells.get("margin", 0), 9) > 0:
            message = (
                f"it leaves out repeats of its sides: {first_few(left)}. With those, B minus A is "
                f"{cell(delta)}"
            )
            yield figure, Finding("qualified", message, effect=figure.value - delta)


def _set_up(run: Run) -> tuple[object, ...]:
    plan = run.plan
    return plan.subject, plan.battery, plan.edition, plan.limit, plan.prompt, run.rules, run.rubric


def _later_runs(audited: AuditedTable) -> Iterator[RowFinding]:
    """A row of `drift` allows for its series' earlier runs, and says nothing of later ones."""
    publication = audited.publication
    shown = shown_runs((publication, *audited.publications), publication.table)
    finder = Siblings(audited.query)
    for figure in publication.figures:
        since = figure.runs[figure.runs.index(figure.cells["run"]) + 1 :]
        if later := [id for id in since if id not in shown]:
            scores = {id: finder.scores(id).get(figure.metric or "") for id in later}
            listed = first_few([f"{id} ({cell(score)})" for id, score in scores.items()])
            message = f"later runs of this series had finished, and are not published: {listed}"
            yield figure, Finding("qualified", message)


def _whole_pools(audited: AuditedTable) -> Iterator[RowFinding]:
    """A panel's agreement is a figure of the panel, whichever subjects it graded."""
    event, publication = audited.event, audited.publication
    shown = shown_runs((publication, *audited.publications), publication.table)
    batteries = {audited.runs[id].plan.battery for id in publication.runs}
    kin = (run for run in audited.query.runs if run.counts and run.plan.battery in batteries)
    if not (left := [run.id for run in kin if run.id not in shown]):
        return
    rows = audited.rows_with(runs=(*event.request.runs, *left))
    pooled = {tuple(map(row.cells.get, event.key)): row.cells.get(event.headline) for row in rows}
    for figure in publication.figures:
        value = pooled.get(tuple(map(figure.cells.get, event.key)))
        if not close(value, figure.value):
            message = (
                "the same judges graded these items in runs that it leaves out. With those, the "
                f"row for {figure.label} is {cell(value)}"
            )
            yield figure, Finding("qualified", message)
