"""Who was put on a leaderboard, and who was not. The checks `baseline` and `siblings` use it."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from evalledger.projections.audit.audited_table import AuditedTable
from evalledger.projections.audit.checks.base import Finding, RowFinding
from evalledger.projections.audit.checks.missing import LEAST_COVERAGE
from evalledger.projections.audit.siblings import Siblings
from evalledger.projections.groups import grouped
from evalledger.projections.state.publications import StatedFigure
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.layout import cell, first_few


def left_off(audited: AuditedTable) -> Iterator[RowFinding]:
    """Reports a subject that is behind on the board, or not on it, and is ahead over all runs."""
    finder, runs = Siblings(audited.query), audited.runs
    boards = grouped(((each.runs, each.metric), each) for each in _scored(audited))
    for (ids, metric), figures in boards.items():
        # Rules as planned, or a restatement would be enough to take a rival off the board.
        tests = {_test(runs[id]) for id in ids}
        alike = [r for r in runs.values() if r.counts and r.state == "finished"]
        alike = [run for run in alike if _test(run) in tests]
        if not (left := {run.id for run in alike} - _ranked_with(audited, ids, metric)):
            continue
        repeats = grouped(((run.plan.subject, run.plan.prompt), run) for run in alike).values()
        means = [(same, _mean(finder, same, metric)) for same in repeats]
        for figure in figures:
            name = figure.cells["subject"]
            level = {
                f.cells["subject"] for f in figures if f.cells["score"] >= figure.cells["score"]
            }
            for own, score in means:
                if score is None or own[0].subject.name != name or not _any_in(own, set(ids)):
                    continue
                ahead = [
                    f"{rival[0].subject.name} ({cell(mean)})"
                    for rival, mean in means
                    if rival[0].subject.name not in level
                    and _any_in([*own, *rival], left)
                    and mean is not None
                    and round(mean - score, 9) > 0
                ]
                if ahead:
                    message = (
                        f"the ranks leave out runs of the same test. With those, {name} "
                        f"({cell(score)}) is behind {first_few(ahead)}"
                    )
                    yield figure, Finding("qualified", message)


def lost_judges(audited: AuditedTable) -> Iterator[RowFinding]:
    """A rival from a harsh judge's company takes that judge out of every subject's score."""
    finder, runs = Siblings(audited.query), audited.runs
    for figure in _scored(audited):
        name, metric = figure.cells["subject"], figure.metric or ""
        own = [runs[id] for id in figure.runs if runs[id].subject.name == name]
        contexts = [audited.query.context(runs[id]) for id in figure.runs]
        if not own or not all(metric in each.by_any_panel for each in contexts):
            continue
        seated = [set(each.for_metric(metric).seating.counted) for each in contexts]
        lost = set.union(*seated) - set.intersection(*seated)
        if not lost or (score := _mean(finder, own, metric)) is None:
            continue
        lowest, highest = contexts[0].rules_for(metric).bounds or (0, abs(score))
        gain = figure.cells["score"] - score
        if round(gain - (1 - LEAST_COVERAGE) * (highest - lowest), 9) > 0:
            message = (
                f"the ranks leave out {first_few(sorted(lost))}, who do not count for every "
                f"subject. By its own judges {name} has {cell(score)}"
            )
            yield figure, Finding("qualified", message, effect=gain)


def _scored(audited: AuditedTable) -> list[StatedFigure]:
    """Votes say nothing of a subject that they are not about."""
    return [figure for figure in audited.publication.figures if "score" in figure.cells]


def _test(run: Run) -> tuple[object, ...]:
    return run.plan.battery, run.plan.edition, run.plan.limit, run.plan.rules


def _ranked_with(audited: AuditedTable, ids: Sequence[str], metric: str | None) -> set[str]:
    """These runs, and the others of any published board that has them all."""
    ranks = (each for each in audited.publications if each.table == audited.publication.table)
    boards = {figure.runs for each in ranks for figure in each.figures if figure.metric == metric}
    return set(ids).union(*(board for board in boards if {*ids} <= {*board}))


def _any_in(runs: Sequence[Run], ids: set[str]) -> bool:
    return any(run.id in ids for run in runs)


def _mean(finder: Siblings, runs: Sequence[Run], metric: str | None) -> float | None:
    scores = (finder.scores(run.id).get(metric or "") for run in runs)
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None
