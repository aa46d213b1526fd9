"""The runs whose figures a reader of the publications has been shown."""

from collections.abc import Iterable

from evalledger.ledger.events import TablePublished
from evalledger.projections.state.publications import SCORES_TABLE, Publication

# Each of these states its runs' scores.
_WITH_SCORES = (SCORES_TABLE, "compare", "drift", "ranks")


def whole_table(table: str) -> str:
    """Such as `drift` for `drift_by_domain`."""
    return table.partition("_by_")[0]


def kind_of(table: str) -> str:
    """What a table's figures are of, however it is split."""
    # Leads over other subjects say nothing of a score's level.
    whole = table if table == "ranks_by_pair" else whole_table(table)
    return SCORES_TABLE if whole in _WITH_SCORES else whole


def shown_runs(publications: Iterable[Publication], table: str) -> set[str]:
    """The runs with published figures of this table's kind. A run's cost is not its score."""
    shown: set[str] = set()
    for each in publications:
        if kind_of(each.table) != kind_of(table):
            continue
        if not isinstance(each.event, TablePublished):
            shown.update(each.runs)
        # A row of `drift` rests on its whole series, and shows only its own run.
        elif each.table == table or not each.event.request.metrics:
            shown.update(each.event.request.runs)
    return shown
