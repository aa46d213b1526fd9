"""Gates for a pipeline. Each passes, fails or is inconclusive, and says why in one line."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from evalledger.cli.terminal.output import one_line, say
from evalledger.ledger.errors import CheckFailed, EvalledgerError, Inconclusive, Withheld
from evalledger.projections.analyses.drift.gate import outcomes
from evalledger.projections.analyses.drift.histories import History
from evalledger.projections.analyses.threshold import reaches
from evalledger.projections.query import ONLY_LIMITED, Query
from evalledger.projections.state.runs import OPEN_PLAN, UNGRADED
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.comparison import Comparison

Kind = Literal["fail", "withheld", "inconclusive", "pass"]
# In the order in which they decide the exit status.
_ERRORS: dict[Kind, type[EvalledgerError]] = {
    "fail": CheckFailed,
    "withheld": Withheld,
    "inconclusive": Inconclusive,
}
_VERDICTS: dict[str, Kind] = {"worse": "fail", "no_worse": "pass", "inconclusive": "inconclusive"}
_NAMED = 5
_NO_FLOOR = "lower is better for it, so a floor cannot judge it. Name others with --metric"
_PROTECTED = "it needs protected rules. Ask for a bundle with --disclose all"


class Result(NamedTuple):
    """One gate's verdict on one figure."""

    kind: Kind
    # Which figure it is about.
    name: str
    why: str


def name_of(row: Row) -> str:
    """Names a row by its run, subject, metric, and domain or slice."""
    parts = ("run", "subject", "metric", "domain", "field", "slice")
    return " ".join(filter(None, map(row.get, parts)))


def conclude(results: Sequence[Result]) -> None:
    """Raises the error of the gravest results, or says that all have passed."""
    for kind, error in _ERRORS.items():
        if found := [result for result in results if result.kind == kind]:
            raise error(_summary(found))
    if results:
        say(f"Passed: {_summary(results)}")


def _summary(results: Sequence[Result]) -> str:
    text = " ".join(f"{name}: {why}." if name else f"{why}." for _, name, why in results[:_NAMED])
    more = f" And {len(results) - _NAMED:,} more." if len(results) > _NAMED else ""
    return one_line(text + more)


def coverage(rows: Sequence[Row]) -> list[Result]:
    """Checks that no row has low coverage."""
    if not rows:
        return [_NO_SCORE]
    unknown = [row for row in rows if row["low_coverage"] is None]
    results = [Result("withheld", name_of(row), _PROTECTED) for row in unknown]
    thin = [row for row in rows if row["low_coverage"]]
    results += [Result("inconclusive", name_of(row), OPEN_PLAN) for row in thin if _is_open(row)]
    if low := ", ".join(name_of(row) for row in thin if not _is_open(row)):
        results.append(Result("fail", "Low coverage", low))
    return results or [Result("pass", "", "Coverage reaches `min_coverage`")]


def _is_open(row: Row) -> bool:
    return row.get("coverage", 0) is None and bool(row.get("planned"))


_NO_SCORE = Result("inconclusive", "", "There is no score to check. `runs` lists what is on record")


def threshold(query: Query, rows: Sequence[Row], score: float) -> list[Result]:
    """Checks that every score reaches `score`."""
    runs = {run.id: run for run in query.subjects_runs}
    results = [
        Result("inconclusive", run.id, "its import was interrupted. Repeat it to finish it")
        for run in runs.values()
        if not run.counts
    ]
    for row in rows:
        context = query.context(runs[row["run"]])
        if row["score"] is None and context.withheld(row["metric"]):
            results.append(Result("withheld", name_of(row), _PROTECTED))
        elif context.run.plan.open:
            results.append(Result("inconclusive", name_of(row), OPEN_PLAN))
        elif context.run.lower_is_better(row["metric"]):
            results.append(Result("inconclusive", name_of(row), _NO_FLOOR))
        else:
            scaled = context.rules_for(row["metric"]).scale is not None
            kind, why = reaches(row, score, scaled=scaled)
            results.append(Result(kind, name_of(row), why))
    return results or [_NO_SCORE]


def ungraded(query: Query, rows: Sequence[Row]) -> list[Result]:
    """Checks that no run passes for want of a score that the others of its battery have."""
    scored, batteries = ({row[name] for row in rows} for name in ("run", "battery"))
    return [
        Result("inconclusive", f"{run.id} {run.subject.name}", UNGRADED)
        for run in query.subjects_runs
        if run.counts and run.id not in scored
        if not run.metrics or run.plan.battery in batteries
    ]


def limited(query: Query) -> list[Result]:
    """Checks that no limited run passes in place of a full one."""
    return [
        Result("inconclusive", f"{run.id} {run.subject.name}", ONLY_LIMITED)
        for run in query.selection.stand_ins(query.runs)
    ]


def regression(comparison: Comparison, rows: Sequence[Row]) -> list[Result]:
    """Checks that B is no worse than A on any metric."""

    def kind(row: Row) -> Kind:
        withheld = any(each.context.withheld(row["metric"]) for each in comparison.sides.runs)
        return "withheld" if withheld else _VERDICTS[row["verdict"]]

    return [Result(kind(row), row["metric"], row["why"]) for row in rows]


def drift(
    histories: Sequence[History], metrics: Sequence[str], *, by_domain: bool, latest: bool
) -> list[Result]:
    """Checks that no run drifted or raised an alarm."""
    return [
        Result(kind, f"{run.id} {run.subject.name} {about}".rstrip(), why)
        for history in histories
        for kind, run, about, why in outcomes(history, metrics, by_domain=by_domain, latest=latest)
    ] or [_NO_SCORE]
