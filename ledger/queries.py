"""The look-ups that the recorder and snapshots share."""

import re
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from evalledger.ledger.content import Sealed
from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.leaves import TIME_PATTERN
from evalledger.ledger.merkle import HASH_BYTES, Subtree
from evalledger.ledger.schema import content, events, head

_HEAD = select(head)
_NODES = select(events.c.nodes).where(events.c.position == bindparam("position"))
_SEALED = select(events.c.seq, content.c.name, content.c.salt, content.c.packed).join_from(
    events, content, events.c.position == content.c.position
)
_SEALED_IN = _SEALED.where(events.c.stream == bindparam("stream"))
_SEALED_AT = _SEALED.where(events.c.position == bindparam("position"))


class Head(NamedTuple):
    format: int
    size: int
    root: bytes
    time: str


def read_head(connection: Connection) -> Head:
    rows = connection.execute(_HEAD).fetchmany(2)
    if len(rows) == 1 and tuple(map(type, rows[0])) == (int, int, bytes, str):
        found = Head(*rows[0])
        # A writer may copy this time into its leaves.
        if found.size >= 0 and (not found.time or re.fullmatch(TIME_PATTERN, found.time)):
            return found
    raise CheckFailed("The ledger is damaged: its head is not one well-formed row.")


def stored_subtrees(connection: Connection) -> Subtree:
    def subtree(level: int, index: int) -> bytes:
        # A subtree's hash is kept with its last leaf.
        position = (index + 1) << level
        nodes = connection.scalar(_NODES, {"position": position})
        if not isinstance(nodes, bytes) or len(nodes) < (level + 1) * HASH_BYTES:
            raise CheckFailed(f"The ledger is damaged at position {position}. Run `verify`.")
        return nodes[level * HASH_BYTES : (level + 1) * HASH_BYTES]

    return subtree


def sealed_content(connection: Connection, stream: str) -> dict[tuple[int, str], Sealed]:
    rows = connection.execute(_SEALED_IN, {"stream": stream}).all()
    return {(seq, name): Sealed(salt, packed) for seq, name, salt, packed in rows}


def sealed_at(connection: Connection, position: int) -> dict[tuple[int, str], Sealed]:
    rows = connection.execute(_SEALED_AT, {"position": position}).all()
    return {(seq, name): Sealed(salt, packed) for seq, name, salt, packed in rows}
