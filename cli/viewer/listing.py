"""The list that an address describes: its rows, filtered and in order, apart from any page."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from math import inf

from evalledger.cli.viewer.evidence import POOLS
from evalledger.cli.viewer.filters import AT_LEAST, AT_MOST, blanks, matcher
from evalledger.cli.viewer.pagination import RowsOf, episodes, rows_about
from evalledger.cli.viewer.request import SCOPE, SELECTION, NotFound, PageRequest
from evalledger.cli.viewer.sorting import Order, order_of, sortable
from evalledger.cli.viewer.subsets import FILTERS, PLANNED
from evalledger.cli.viewer.tables import title_of
from evalledger.ledger.errors import BadInput
from evalledger.projections.query import Query
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import Episode
from evalledger.projections.tables import EXPORTED
from evalledger.projections.tables.columns import RESTS_ON, Row, Table

LISTED = {table.name: table for table in EXPORTED if table.browsable}
BY_EPISODE = ("measurements", "grades", "self_reports")
# A sorted list keeps this many rows, however many it reads.
MOST_ROWS = 10_000
# A table shows only the start of these, so a list keeps no more.
_LONG, _KEPT_CHARACTERS = ("text", "error", "arguments", "output", "data", "leaf"), 1000


class OutOfTime(Exception):
    """A list could not be read in the time that was allowed."""


@dataclass(frozen=True)
class Whole:
    """The first rows of a list that was read to its end, and how many it has in all."""

    rows: list[Row]
    total: int
    # How many have no value to be sorted by.
    nulls: int = 0

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Listing:
    """A list, with the request for its page."""

    request: PageRequest
    title: str
    # Its rows as they are read. A None is something that did not fit: a chance to give up.
    read: Callable[[], Iterable[Row | None]]
    order: Order | None = None
    # Where it is read an episode at a time, and so can start at any.
    rows_of: RowsOf | None = None

    @property
    def key(self) -> Hashable:
        """What tells it from other lists."""
        params = self.request.params
        return self.request.path, *sorted((n, params[n]) for n in params.keys() - {"from"})

    def rows(self, seconds: float = inf) -> Iterator[Row]:
        """Gives its rows before they are sorted, or raises OutOfTime."""
        deadline = time.monotonic() + seconds
        for row in self.read():
            if time.monotonic() > deadline:
                raise OutOfTime
            if row is not None:
                yield row

    def whole(self, seconds: float = inf) -> Whole:
        """Reads all of it, unless that is in the cache, or raises OutOfTime."""
        return self.request.memo.get(("whole", self.key), lambda: self._whole(seconds))

    def keep(self, rows: list[Row]) -> Whole:
        """Caches all of its rows, where one page has turned out to hold them."""
        return self.request.memo.get(("whole", self.key), lambda: Whole(rows, len(rows)))

    def _whole(self, seconds: float) -> Whole:
        rows, total, nulls = self.rows(seconds), 0, 0
        kept: list[Row] = []
        while batch := list(islice(rows, MOST_ROWS)):
            total += len(batch)
            kept += batch
            if self.order:
                nulls += sum(self.order.value(row) is None for row in batch)
                kept = self.order.apply(kept)
            del kept[MOST_ROWS:]
        return Whole(kept, total, nulls)


def by_episode(
    request: PageRequest, title: str, rows_of: RowsOf, order: Order | None = None
) -> Listing:
    """Makes a list that is read an episode at a time."""

    def read() -> Iterator[Row | None]:
        for context, episode, fits in episodes(request):
            yield None
            for row in rows_of(context, episode) if fits else ():
                yield row and row | {"episode": episode.number}

    return Listing(request, title, read, order, None if order else rows_of)


def filters_of(table: Table) -> list[str]:
    """Gives the parameters that narrow a table, beside those that select runs."""
    numbers = [column.name for column in table.columns if column.kind in ("integer", "number")]
    return [
        *_own_columns(table),
        *(end + name for name in numbers for end in (AT_LEAST, AT_MOST)),
        *(FILTERS if table.name in BY_EPISODE else ["among"] if "run" in table.names else ()),
        *(["judges"] if table.name == "grades" else ()),
        "blank",
    ]


def _own_columns(table: Table) -> list[str]:
    return [name for name in table.names if name not in (*SCOPE, *SELECTION)]


def table_listing(
    request: PageRequest, name: str, source: Callable[[Query], Iterable[Row]] | None = None
) -> Listing:
    """Makes the list of a table's rows that the request asks for. `source` may reorder them."""
    if name not in LISTED:
        raise NotFound(f"There is no table {name!r}.")
    table, title = LISTED[name], title_of(name)
    request.accept(*SELECTION, *filters_of(table), "sort", "from", "columns")
    columns, order = _own_columns(table), order_of(request, sortable(table))
    blankable = {*columns, *((*PLANNED, "slice") if name in BY_EPISODE else ())}
    if unknown := {*blanks(request)} - blankable:
        raise BadInput(f"The table {name} has no column {min(unknown)!r} that can be blank.")
    in_columns, params = matcher(request, columns), request.params

    def fits(row: Row) -> bool:
        return (
            in_columns(row)
            and ("among" not in params or row["run"] in params["among"].split())
            and ("judges" not in params or f", {row['judge']}, " in f", {params['judges']}, ")
        )

    def rows_of(context: ScoringContext, episode: Episode) -> Iterator[Row]:
        return filter(fits, rows_about(table, request.query, context, episode))

    def read() -> Iterator[Row | None]:
        kept, rows = partial(_kept, table.names), (source or table.source)(request.query)
        return (kept(row) if fits(row) else None for row in rows)

    if name in BY_EPISODE:
        return by_episode(request, title, rows_of, order)
    return Listing(request, title, read, order)


def _kept(names: list[str], row: Row) -> Row:
    starts = {n: row[n][:_KEPT_CHARACTERS] for n in _LONG if n in names and row[n]}
    return {name: row[name] for name in names} | starts | {POOLS: row.get(RESTS_ON)}
