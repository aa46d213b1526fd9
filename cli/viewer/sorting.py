"""The order that an address asks for: `sort=score` is lowest first, and `sort=-score` highest."""

import re
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

from evalledger.cli.viewer.request import PageRequest
from evalledger.ledger.errors import BadInput
from evalledger.projections.tables.columns import Row, Table
from evalledger.projections.tables.layout import INTERVAL

# The columns that a layout derives under a name of its own, and what each is sorted by.
_DERIVED_FROM = {
    INTERVAL: "ci_low",
    "its interval": "hat_ci_low",
    "provisional bands": "bands",
    "rank": "rank_low",
    "value now": "value_now",
}
_DIGITS = re.compile(r"[0-9]+")

# The columns that rows can be sorted by, each with what gives a row's value.
Sortable = Mapping[str, Callable[[Row], Any]]


class Order(NamedTuple):
    """A column, and which way it is sorted."""

    column: str
    descending: bool
    value: Callable[[Row], Any]

    def apply(self, rows: Iterable[Row]) -> list[Row]:
        """Sorts rows. Ties keep their order, and a null is neither lowest nor highest, but last."""
        known: list[Row] = []
        nulls: list[Row] = []
        for row in rows:
            (nulls if self.value(row) is None else known).append(row)
        return sorted(known, key=self._key, reverse=self.descending) + nulls

    def _key(self, row: Row) -> Any:
        value = self.value(row)
        if not isinstance(value, str):
            return value
        # So that q9 comes before q10.
        return _DIGITS.sub(lambda digits: digits[0].zfill(20), value.casefold()), value


class Heading(NamedTuple):
    """Where a column's heading leads, and its `aria-sort` if the rows are sorted by it."""

    link: str
    sorted: str | None


def sortable(table: Table) -> Sortable:
    """Gives a table's columns, with those that only its layout has."""
    derived = table.layout.derived if table.layout else {}
    return {**derived, **{name: itemgetter(name) for name in table.names}}


def order_of(request: PageRequest, columns: Sortable) -> Order | None:
    """Reads the order that the URL asks for, which must be by one of these columns."""
    if (text := request.params.get("sort")) is None:
        return None
    if (column := text.removeprefix("-")) not in columns:
        raise BadInput(f"This table has no column {column!r} to sort by.")
    return Order(column, text.startswith("-"), columns[column])


def headings(
    request: PageRequest, shown: Iterable[str], columns: Sortable, anchor: str = ""
) -> dict[str, Heading]:
    """Gives the headings of the columns on show. Each sorts upwards, and then downwards."""
    order, found = order_of(request, columns), {}
    for name in shown:
        if column := next((n for n in (_DERIVED_FROM.get(name), name) if n in columns), None):
            state = None
            if order and order.column == column:
                state = "descending" if order.descending else "ascending"
            sort = f"-{column}" if state == "ascending" else column
            found[name] = Heading(request.here({"sort": sort, "from": None}) + anchor, state)
    return found
