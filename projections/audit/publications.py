"""What a publication says. `publish` and `verify` both get it from here."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Caveat, PublishedFigure, PublishedRow, TableRequest
from evalledger.projections.query import Query
from evalledger.projections.scoring.methods import Method
from evalledger.projections.state.publications import MEASURED_UNDER, label
from evalledger.projections.state.runs import Run, read_runs
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.published import DerivedRow, derive_rows, find_publishable
from evalledger.projections.tables.scores import score_row


class PublishedRows(NamedTuple):
    """The rows of `scores` that a publication states, and the runs that it must mention."""

    rows: list[Row]
    left_out: tuple[str, ...]
    unfinished: tuple[str, ...]
    method: Method

    @property
    def figures(self) -> tuple[PublishedFigure, ...]:
        names = PublishedFigure.model_fields.keys() - self.method.unpublished
        return tuple(PublishedFigure(**{name: row[name] for name in names}) for row in self.rows)

    @property
    def caveats(self) -> dict[Caveat, list[str]]:
        """What a publisher has to allow in so many words, each with the figures it concerns."""
        return _caveats(self.rows)


def published_rows(query: Query, runs: Sequence[Run]) -> PublishedRows:
    """These runs' figures, and the runs of their batteries that a reader should know about."""
    rows = [
        score_row(measured, metric)
        for measured in map(query.measured, runs)
        for metric in measured.context.metrics
    ]
    return PublishedRows(rows, *_others(query, runs, {run.id for run in runs}), query.method)


class PublishedTable:
    """The rows of any other table that a publication states, and what it must mention."""

    def __init__(self, query: Query, request: TableRequest) -> None:
        """The query holds every run, since a row may rest on some that were not selected."""
        self._query, self._runs = query, {run.id: run for run in query.runs if run.counts}
        self.table, self.declared = find_publishable(request.table)
        selected = set(request.runs)
        if request.sides and selected != {*request.sides[0], *request.sides[1]}:
            raise BadInput("Its sides are not the runs that it selects.")
        if unknown := selected - self._runs.keys():
            raise BadInput(f"There is no run {min(unknown)}.")
        self.request, self.rows = request, derive_rows(query, request)
        self.groups = tuple(dict.fromkeys(row.runs for row in self.rows))
        ids = selected.union(*self.groups)
        self.runs = [run for run in self._runs.values() if run.id in ids]
        self.left_out, self.unfinished = _others(query, self.runs, set(request.runs))

    @property
    def stated(self) -> tuple[PublishedRow, ...]:
        numbers = {group: number for number, group in enumerate(self.groups)}
        return tuple(
            PublishedRow(group=numbers[row.runs], metric=row.metric, cells=row.cells)
            for row in self.rows
        )

    def withheld(self, runs: Iterable[str], metric: str | None) -> list[str]:
        """The protected rules that a row of these runs needs, and that are not at hand."""
        contexts = (self._query.context(self._runs[id]) for id in runs if id in self._runs)
        needs = (
            f"{name} of {context.rules.label}"
            for context in contexts
            for name in (context.withheld(metric) if metric else ())
            if name != "weighting" or self.declared.weighted
        )
        return list(dict.fromkeys(needs))

    @property
    def caveats(self) -> dict[Caveat, list[str]]:
        """Those of the scores behind its rows, and of any row that has low coverage itself."""
        behind = dict.fromkeys(
            (id, metric)
            for runs, own in dict.fromkeys((row.runs, row.metric) for row in self.rows)
            for id in runs
            for metric in self._query.context(self._runs[id]).metrics
            if own in (None, metric)
        )
        scores = (
            score_row(self._query.measured(self._runs[id]), metric)
            for id, metric in sorted(behind, key=lambda each: each[0])
            if not self._query.context(self._runs[id]).withheld(metric)
        )
        found = _caveats(scores)
        for row in filter(self._low_coverage, self.rows):
            key = (name for name in self.table.key if name not in MEASURED_UNDER)
            covered = f"{label(row.cells, key)}: {row.cells['coverage']:.1%} of its plan counts"
            found.setdefault("low_coverage", []).append(covered)
        return found

    def _low_coverage(self, row: DerivedRow) -> bool:
        """A rate or an effect can lose episodes that have a score, as to an unreadable claim."""
        if not {self.declared.names[0], "coverage"} <= row.cells.keys():
            return False
        least = max(self._query.rules_of(self._runs[id]).min_coverage for id in row.runs)
        return row.cells["coverage"] < least and not self.withheld(row.runs, row.metric)


def _caveats(scores: Iterable[Row]) -> dict[Caveat, list[str]]:
    found: dict[Caveat, list[str]] = {"escalations": [], "low_coverage": []}
    for row in scores:
        which = f"{row['run']} {row['subject']}, {row['metric']}"
        if row["escalated"]:
            found["escalations"].append(f"{which}: {row['escalated']} without a ruling")
        if row["low_coverage"]:
            counted = f"{which}: {row['measured']} of {row['planned']} measured"
            found["low_coverage"].append("; ".join(filter(None, (counted, row["notes"]))))
    return {caveat: cases for caveat, cases in found.items() if cases}


def _others(
    query: Query, runs: Sequence[Run], shown: set[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The runs of these runs' batteries that are not shown, and those that had not finished."""
    batteries = {run.plan.battery for run in runs}
    # Votes could not have been published in the place of a subject's run.
    votes = any(run.pairwise for run in runs)
    kin = [run for run in read_runs(query.snapshot) if run.plan.battery in batteries]
    kin = [run for run in kin if votes or not run.pairwise]
    return (
        tuple(run.id for run in kin if run.id not in shown),
        tuple(run.id for run in kin if run.state != "finished"),
    )
