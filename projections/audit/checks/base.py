"""The Check seam: a check is a function from a record to findings.

A check of integrity is given a query with every run, and `verify` runs it:

    def check(query: Query) -> Iterator[Finding]:
        for run in query.runs:
            if run.subject.name in run.panel.called:
                yield Finding("fault", f"{run.subject.name} judged itself in run {run.id}")

A check of figures is given one run as it stood when it was published, and only `audit` runs it:

    def check(audited: AuditedRun) -> Iterator[Finding]:
        if audited.run.plan.temperature is None:
            yield Finding("qualified", "the plan states no temperature")

A check of rows is given a publication of another table than `scores`, and yields pairs of a
published row and a finding.

Put it in a file of this folder, and list it in `__init__.py`. The record's hashes are already
verified. A check only reads: it calls no model, and runs none of a user's code. It may also raise
CheckFailed, as any reader does on a record that makes no sense.
"""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.audited_table import AuditedTable
from evalledger.projections.query import Query
from evalledger.projections.state.publications import StatedFigure

Kind = Literal[
    # The record contradicts itself. `verify` exits 1.
    "fault",
    # A published figure was derived again, with the same result.
    "derived",
    # What the present method gives for a sound publication under an earlier one.
    "erratum",
    # A published figure needs content that is withheld. `verify` exits 4.
    "unchecked",
    # A text rule's result is taken as recorded, since its text is withheld or erased.
    "unsearched",
    # A search's time on this machine does not fit the record. `verify` exits 4.
    "unrepeated",
    # The figure follows from the record, but a reader should weigh this. `audit` exits 5.
    "qualified",
]


class Finding(NamedTuple):
    """One thing that a check found. It gives facts, since most have an innocent cause."""

    kind: Kind
    message: str
    # Of the event that it is about, or of the first of several.
    position: int | None = None
    # The rest is for checks of figures. Without a metric, it is about all of the run's figures.
    metric: str | None = None
    # By how many points the score is higher because of it.
    effect: float | None = None
    author: str | None = None
    reason: str | None = None
    other_positions: tuple[int, ...] = ()


Check = Callable[[Query], Iterable[Finding]]
FigureCheck = Callable[[AuditedRun], Iterable[Finding]]
RowFinding = tuple[StatedFigure, Finding]
RowCheck = Callable[[AuditedTable], Iterable[RowFinding]]
