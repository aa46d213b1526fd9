"""Scores as a page shows them: in groups that share a scale, each with its plot."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from evalledger.cli.html.axes import Axis, Bounds
from evalledger.cli.html.plots import Point, axis_for, point_of
from evalledger.cli.viewer.request import PageRequest
from evalledger.cli.viewer.tables import Grid, Line
from evalledger.projections.groups import grouped
from evalledger.projections.query import Selection
from evalledger.projections.scoring.combine import STATUSES
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.tables.layout import describe_relaxed, names

# The columns that have a place of their own: in a heading, in a row's name or beside its score.
_PLACED = names(
    "run, subject, battery, metric, domain, field, slice, rules, instrument, date, "
    "score, 95% interval, worst, best, uncapped"
)


class Basis(NamedTuple):
    """What scores must have in common to be set side by side."""

    battery: str
    metric: str
    rules: str
    instrument: Instrument
    scale: Bounds | None
    lower_is_better: bool

    @classmethod
    def of(cls, context: ScoringContext, metric: str) -> "Basis":
        return cls(
            context.run.plan.battery,
            metric,
            context.rules.label,
            Instrument.of_metric(context, metric),
            context.rules_for(metric).bounds,
            context.run.lower_is_better(metric),
        )


class Score(NamedTuple):
    """A line of a grid, with its point in the plot."""

    line: Line
    point: Point
    limited: bool
    # The other columns that say anything of it.
    details: Sequence[str]

    @property
    def notes(self) -> list[str]:
        row = self.line.row
        relaxed = row["relaxed"] and describe_relaxed(row["relaxed"], row["rules"])
        return [note for note in (row["reason"], row["notes"], relaxed) if note]


@dataclass(frozen=True)
class Group:
    """Scores that share an axis."""

    # That of the first score.
    basis: Basis
    scores: Sequence[Score]

    @cached_property
    def axis(self) -> Axis:
        return axis_for([score.point for score in self.scores], self.basis.scale)

    @cached_property
    def common_notes(self) -> list[str]:
        """The notes that are true of several scores and of all, and so are said once."""
        first, *others = self.scores
        return [note for note in first.notes if others and all(note in x.notes for x in others)]


def score_groups(request: PageRequest, grid: Grid, *, of_one_run: bool = False) -> list[Group]:
    """Groups a grid of scores by their basis. A run's own metrics need only share a scale."""
    query = request.read(Selection([line.row["run"] for line in grid.lines]))
    contexts = {run.id: query.context(run) for run in query.runs}
    found = []
    for line in grid.lines:
        context = contexts[line.row["run"]]
        basis = Basis.of(context, line.row["metric"])
        details = [name for name in grid.columns if name not in _PLACED and _says(line, name)]
        score = Score(line, point_of("", line.row, "score"), bool(context.run.plan.limit), details)
        key: Hashable = basis, line.row.get("field")
        if of_one_run and grid.name == "scores" and basis.scale:
            key = basis.scale, basis.lower_is_better
        found.append((key, (basis, score)))
    return [Group(own[0][0], [score for _, score in own]) for own in grouped(found).values()]


def _says(line: Line, column: str) -> bool:
    return bool(line.cell(column)) if column in STATUSES else line.cell(column) is not None
