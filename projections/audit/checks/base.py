"""The Check seam: a check is a function from a query to findings.

    def check(query: Query) -> Iterator[Finding]:
        for run in query.runs:
            if run.subject.name in run.panel.called:
                yield Finding("fault", f"{run.subject.name} judged itself in run {run.id}")

Put it in a file of this folder, and list it in `__init__.py`. The query holds every run of a
record whose hashes are already verified. A check only reads: it calls no model, and runs none of
a user's code. It may also raise CheckFailed, as any reader does on a record that makes no sense.
"""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from evalledger.projections.query import Query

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
]


class Finding(NamedTuple):
    """One thing that a check found, with the position of the event that it is about."""

    kind: Kind
    message: str
    position: int | None = None


Check = Callable[[Query], Iterable[Finding]]
