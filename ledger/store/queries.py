"""The look-ups that the recorder and snapshots share."""

import re
from collections.abc import Generator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import Connection, Executable, TableClause, bindparam, select

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.format.content import Sealed
from evalledger.ledger.format.leaves import TIME_PATTERN
from evalledger.ledger.proofs.merkle import HASH_BYTES, Subtree
from evalledger.ledger.store.schema import content, events, head

_HEAD = select(head)
_NODES = select(events.c.nodes).where(events.c.position == bindparam("position"))
_SEALED = select(events.c.seq, content.c.name, content.c.salt, content.c.packed).join_from(
    events, content, events.c.position == content.c.position
)
_SEALED_IN = _SEALED.where(events.c.stream == bindparam("stream"))
_SEALED_AT = _SEALED_IN.where(events.c.seq == bindparam("seq"))
WITH_CONTENT = (
    select(events, content.c.name, content.c.salt, content.c.packed)
    .outerjoin_from(events, content, events.c.position == content.c.position)
    .execution_options(yield_per=200)
)
_WHOLE = WITH_CONTENT.order_by(events.c.position)
Row = tuple[Any, ...]


class Head(NamedTuple):
    """The one row that says how far the log has got."""

    format: int
    size: int
    root: bytes
    time: str


def insert_rows(connection: Connection, table: TableClause, rows: Sequence[Row]) -> None:
    """Inserts tuples of all a table's columns. SQLAlchemy's own work on a row exceeds SQLite's."""
    mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    names, marks = ", ".join(table.c.keys()), ", ".join([mark] * len(table.c))
    if rows:
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({marks})", rows)


def read_head(connection: Connection) -> Head:
    """Reads the head, and raises CheckFailed if it is malformed."""
    rows = connection.execute(_HEAD).fetchmany(2)
    if len(rows) == 1 and tuple(map(type, rows[0])) == (int, int, bytes, str):
        found = Head(*rows[0])
        # A writer may copy this time into its leaves.
        if found.size >= 0 and (not found.time or re.fullmatch(TIME_PATTERN, found.time)):
            return found
    raise CheckFailed("The ledger is damaged: its head is not one well-formed row.")


def stored_subtrees(connection: Connection) -> Subtree:
    """Gives the Merkle functions their access to the stored hashes."""

    def subtree(level: int, index: int) -> bytes:
        # A subtree's hash is kept with its last leaf.
        position = (index + 1) << level
        nodes = connection.scalar(_NODES, {"position": position})
        if not isinstance(nodes, bytes) or len(nodes) < (level + 1) * HASH_BYTES:
            raise CheckFailed(f"The ledger is damaged at position {position}. Run `verify`.")
        return nodes[level * HASH_BYTES : (level + 1) * HASH_BYTES]

    return subtree


def sealed_content(
    connection: Connection, stream: str, seq: int | None = None
) -> dict[tuple[int, str], Sealed]:
    """The stored content of a stream, or of one of its events, by `seq` and name."""
    query = _SEALED_IN if seq is None else _SEALED_AT
    rows = connection.execute(query, {"stream": stream, "seq": seq}).all()
    return {(seq, name): Sealed(salt, packed) for seq, name, salt, packed in rows}


def events_with_content(
    connection: Connection, query: Executable = _WHOLE
) -> Generator[tuple[Row, list[Row]], None, None]:
    """Rows of `events`, by default all in order, with each piece's name, salt and stored bytes."""
    result = connection.execute(query)
    try:
        row: Row = ()
        pieces: list[Row] = []
        # A partition at a time: fetching row by row costs as much as hashing the row.
        for position, stream, seq, kind, leaf, nodes, name, salt, packed in chain.from_iterable(
            result.partitions()
        ):
            if not row or position != row[0]:
                if row:
                    yield row, pieces
                row, pieces = (position, stream, seq, kind, leaf, nodes), []
            if name is not None:
                pieces.append((name, salt, packed))
        if row:
            yield row, pieces
    finally:
        # A traceback can keep this generator alive for longer than its connection.
        if not connection.closed:
            result.close()
