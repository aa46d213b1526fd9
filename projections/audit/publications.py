"""What a publication says. `publish` and `verify` both get it from here."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from evalledger.ledger.events import PublishedFigure
from evalledger.projections.query import Query
from evalledger.projections.scoring.methods import Method
from evalledger.projections.state.runs import Run, read_runs
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.scores import score_row

Caveat = Literal["low_coverage", "escalations"]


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
        found: dict[Caveat, list[str]] = {"escalations": [], "low_coverage": []}
        for row in self.rows:
            which = f"{row['run']} {row['subject']}, {row['metric']}"
            if row["escalated"]:
                found["escalations"].append(f"{which}: {row['escalated']} without a ruling")
            if row["low_coverage"]:
                counted = f"{which}: {row['measured']} of {row['planned']} measured"
                found["low_coverage"].append("; ".join(filter(None, (counted, row["notes"]))))
        return {caveat: cases for caveat, cases in found.items() if cases}


def published_rows(query: Query, runs: Sequence[Run]) -> PublishedRows:
    """These runs' figures, and the runs of their batteries that a reader should know about."""
    batteries, ids = {run.plan.battery for run in runs}, {run.id for run in runs}
    kin = [run for run in read_runs(query.snapshot) if run.plan.battery in batteries]
    rows = [
        score_row(measured, metric)
        for measured in map(query.measured, runs)
        for metric in measured.context.metrics
    ]
    return PublishedRows(
        rows,
        left_out=tuple(run.id for run in kin if run.id not in ids),
        unfinished=tuple(run.id for run in kin if run.state != "finished"),
        method=query.method,
    )
