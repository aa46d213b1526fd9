"""What a check of rows is given: a published table, and the history up to its publication."""

from dataclasses import dataclass
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import TablePublished
from evalledger.projections.audit.shown import whole_table
from evalledger.projections.query import Query
from evalledger.projections.state.publications import Publication
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.published import DerivedRow, derive_rows


@dataclass(frozen=True)
class AuditedTable:
    """A publication of any table but `scores`."""

    # Every run of that history.
    query: Query
    publication: Publication
    event: TablePublished
    # Every publication on record, earlier or later.
    publications: list[Publication]

    @property
    def runs(self) -> dict[str, Run]:
        return {run.id: run for run in self.query.runs}

    @property
    def is_drift(self) -> bool:
        return whole_table(self.publication.table) == "drift"

    def rows_with(self, **changes: Any) -> list[DerivedRow]:
        """The rows that another request would have given. There are none if it is refused."""
        try:
            return derive_rows(self.query, self.event.request.model_copy(update=changes))
        except BadInput:
            return []
