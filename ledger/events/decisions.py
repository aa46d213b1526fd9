"""What people decide: voids, erasures, restatements and publications."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from evalledger.ledger.events.base import Event, Fact, Name
from evalledger.ledger.events.since import Since


class MeasurementVoided(Event):
    """Voids measurements: under one rule set, if it names one, or else under all.

    A person's is in the run's stream, with the content `reason` (public).
    """

    TYPE = "measurement.voided"
    metrics: tuple[Name, ...]
    cause: Name
    rules: Name | None = None
    author: Name | None = None
    episodes: tuple[int, ...] | None = Field(None, description="A person's: by default, all.")


class VoidLifted(Event):
    """Undoes voids that name no rule set. In the run's stream. Content: `reason` (public)."""

    TYPE = "void.lifted"
    metrics: tuple[Name, ...]
    author: Name
    episodes: tuple[int, ...] | None = Field(None, description="By default, all.")


class ContentErased(Event):
    """Destroys its stream's earlier content, unless public. Content: `reason` (public)."""

    TYPE = "content.erased"
    author: Name


class ErasedPiece(Fact):
    """Names one piece of an earlier event's content."""

    seq: int = Field(ge=1, description="Of an earlier event in the same stream.")
    name: Name


class PiecesErased(Event):
    """Destroys these pieces of its stream's content, in any stream. Content: `reason` (public)."""

    TYPE = "pieces.erased"
    SINCE = 2
    author: Name
    pieces: tuple[ErasedPiece, ...] = Field(min_length=1)


class Moved(Fact):
    """A run that a restatement moves, with the grades that count for it afterwards."""

    run: Name
    rubric: int | None = Field(None, description="The edition whose grades count from now on.")
    graders: Annotated[dict[Name, int] | None, Since(2)] = Field(
        None, description="For each of these metrics, the added grader that counts from now on."
    )


class RunsRestated(Event):
    """These runs are under this rule set from here on. Content: `reason` (public)."""

    TYPE = "runs.restated"
    rules: Name
    author: Name
    runs: tuple[Moved, ...]


class RunsReplaced(Event):
    """The old runs misread their files, and the new ones count. Content: `reason` (public)."""

    TYPE = "runs.replaced"
    SINCE = 2
    old: tuple[Name, ...] = Field(min_length=1)
    new: tuple[Name, ...] = Field(min_length=1)


class PublishedFigure(Fact):
    """One run's figure for one metric, as it was published."""

    run: Name
    metric: Name
    rules: Name
    score: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    n: int
    measured: int
    planned: int
    icc_2_k: float | None = None
    icc_2_1: float | None = None
    flagged: bool | None = Field(None, description="Whether it is held under a ceiling.")
    worst: Annotated[float | None, Since(2)] = Field(None, description="With each gap the lowest.")
    best: Annotated[float | None, Since(2)] = Field(None, description="With each gap the highest.")


Caveat = Literal["low_coverage", "escalations"]


class FiguresPublished(Event):
    """A named publication, whose figures `verify` derives again."""

    TYPE = "figures.published"
    name: Name
    author: Name
    size: int = Field(description="The figures follow from this many events.")
    method: int
    figures: tuple[PublishedFigure, ...]
    left_out: tuple[Name, ...] = Field((), description="Other runs of the same batteries.")
    unfinished: tuple[Name, ...] = Field((), description="Runs of them that had not finished.")
    despite: tuple[Caveat, ...] = ()


class TableRequest(Fact):
    """A table, and all that its rows were asked for with."""

    table: Name
    runs: tuple[Name, ...] = Field(min_length=1, description="The ids of the selected runs.")
    sides: tuple[tuple[Name, ...], tuple[Name, ...]] | None = Field(
        None, description="A comparison's runs: those of A, and those of B."
    )
    metrics: tuple[Name, ...] = Field((), description="By default, all.")
    options: dict[Name, bool | float] = Field({}, description="Flags that change its figures.")


class PublishedRow(Fact):
    """One row of a table, as it was published."""

    group: int = Field(ge=0, description="Which of the `groups` of runs it rests on, from 0.")
    metric: Name | None = Field(None, description="The metric that it rests on, if just one.")
    cells: dict[Name, bool | int | float | Name] = Field(description="By column, without nulls.")


class TablePublished(Event):
    """A named publication of any table but `scores`, whose rows `verify` derives again."""

    TYPE = "table.published"
    SINCE = 2
    name: Name
    author: Name
    size: int = Field(description="The rows follow from this many events.")
    method: int
    request: TableRequest
    key: tuple[Name, ...] = Field(description="The columns that name a row.")
    headline: Name = Field(description="The column that holds a row's main figure.")
    groups: tuple[tuple[Name, ...], ...] = Field(description="Each set of runs behind a row.")
    rows: tuple[PublishedRow, ...] = Field(min_length=1)
    left_out: tuple[Name, ...] = Field((), description="Other runs of the same batteries.")
    unfinished: tuple[Name, ...] = Field((), description="Runs of them that had not finished.")
    despite: tuple[Caveat, ...] = ()

    @model_validator(mode="after")
    def _rows_have_runs(self) -> Self:
        if not all(self.groups) or any(row.group >= len(self.groups) for row in self.rows):
            raise ValueError("a row rests on no run")
        return self

    @property
    def runs(self) -> tuple[str, ...]:
        """Every run that it selects or rests on."""
        groups = (self.request.runs, *(self.request.sides or ()), *self.groups)
        return tuple(dict.fromkeys(run for group in groups for run in group))
