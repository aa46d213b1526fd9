"""Following the log: where the events after a position were recorded."""

from collections.abc import Iterator

from sqlalchemy import func, select

from evalledger.ledger.format.erasures import ERASURE_TYPES
from evalledger.ledger.store.schema import events
from evalledger.ledger.store.snapshot import Snapshot


def recorded_after(snapshot: Snapshot, position: int) -> Iterator[tuple[str, str]]:
    """The stream and the type of each later event in the snapshot. No leaf is decoded."""
    later = events.c.position.between(position + 1, snapshot.size)
    query = select(events.c.stream, events.c.type).where(later).execution_options(yield_per=2000)
    with snapshot.connection.execute(query) as rows:
        yield from ((stream, kind) for stream, kind in rows)


def last_erasure(snapshot: Snapshot) -> int:
    """The position of the whole ledger's latest erasure, or 0."""
    query = select(func.max(events.c.position + 0)).where(events.c.type.in_(ERASURE_TYPES))
    return snapshot.connection.execute(query).scalar() or 0
