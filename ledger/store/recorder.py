"""The recorder: gapless positions, content and tree nodes, written in one transaction."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NoReturn
from uuid import UUID

from eventsourcing.persistence import ApplicationRecorder, IntegrityError, Notification, StoredEvent
from sqlalchemy import Connection, delete, exc, select, update

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import Event
from evalledger.ledger.events.since import FORMAT, format_needed
from evalledger.ledger.format.erasures import ERASURE_TYPES, Erasures
from evalledger.ledger.format.leaves import SALTED_SINCE, Entry, decode, salted, stamp, timestamp
from evalledger.ledger.proofs.merkle import Frontier
from evalledger.ledger.store.database import Database
from evalledger.ledger.store.queries import Head, insert_rows, read_head, stored_subtrees
from evalledger.ledger.store.schema import content, events, head

Clock = Callable[[], datetime]
# An entry's leaf gets its time under the head lock. The library's own events are stored as given.
Batch = Sequence[Entry[Event] | StoredEvent]

_UPDATE_HEAD = update(head)
_STORED = (events.c.stream, events.c.seq, events.c.type, events.c.leaf)


def wall_clock() -> datetime:
    return datetime.now(UTC)


def _erase_before(connection: Connection, erasure: Entry[Event]) -> None:
    """In the erasure's own transaction, so that neither is ever seen without the other."""
    erased = Erasures([erasure])
    earlier = select(events.c.position, events.c.leaf).where(
        events.c.stream == erasure.stream, events.c.seq < erasure.seq
    )
    for position, leaf in connection.execute(earlier).all():
        entry = decode(leaf)
        if names := [name for name in entry.content if erased.of(entry, name)]:
            doomed = content.c.position == position, content.c.name.in_(names)
            connection.execute(delete(content).where(*doomed))


class Recorder(ApplicationRecorder):
    """Appends leaves to the log and its tree, for the eventsourcing library."""

    def __init__(self, database: Database, clock: Clock = wall_clock) -> None:
        self._database, self._clock = database, clock
        self._known: tuple[Head, Frontier] | None = None

    def insert_events(self, stored_events: Batch, **_: Any) -> Sequence[int]:
        if not stored_events:
            return []
        try:
            with self._database.writing() as connection:
                return self._append(connection, stored_events)
        except exc.IntegrityError as error:
            raise IntegrityError(str(error.orig)) from error

    def _append(self, connection: Connection, batch: Batch) -> list[int]:
        before = read_head(connection)
        frontier = self._take_frontier(connection, before)
        time = max(before.time, timestamp(self._clock()))
        event_rows, content_rows, erasures, format = [], [], [], before.format
        for position, stored in enumerate(batch, before.size + 1):
            if isinstance(stored, Entry):
                stream, seq, kind = stored.stream, stored.seq, stored.event.TYPE
                leaf = stamp(stored.unstamped, time)
                if format < FORMAT:
                    format = max(format, format_needed(stored.event))
                if stored.sealed:
                    for name, (salt, packed) in stored.sealed.items():
                        content_rows.append((position, name, salt, packed))
                elif format >= SALTED_SINCE:
                    leaf = salted(leaf)
            else:
                stream, seq = str(stored.originator_id), stored.originator_version
                kind, leaf = stored.topic, stored.state
            if kind in ERASURE_TYPES:
                erasures.append(decode(leaf))
            event_rows.append((position, stream, seq, kind, leaf, frontier.append(leaf)))
        insert_rows(connection, events, event_rows)
        insert_rows(connection, content, content_rows)
        for erasure in erasures:
            _erase_before(connection, erasure)
        after = Head(format, frontier.size, frontier.root(), time)
        connection.execute(_UPDATE_HEAD, after._asdict())
        self._known = after, frontier
        return list(range(before.size + 1, after.size + 1))

    def _take_frontier(self, connection: Connection, current: Head) -> Frontier:
        """The one from the last append, unless that failed or another writer came between."""
        known, self._known = self._known, None
        if known and known[0] == current:
            return known[1]
        self._database.require_format(current.format)
        frontier = Frontier.at(current.size, stored_subtrees(connection))
        if frontier.root() != current.root:
            raise CheckFailed("The ledger's tree does not match its head. Run `verify`.")
        return frontier

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> Sequence[StoredEvent]:
        query = select(*_STORED).where(events.c.stream == str(originator_id))
        if gt is not None:
            query = query.where(events.c.seq > gt)
        if lte is not None:
            query = query.where(events.c.seq <= lte)
        query = query.order_by(events.c.seq.desc() if desc else events.c.seq).limit(limit)
        with self._database.reading() as connection:
            return [StoredEvent(*row) for row in connection.execute(query)]

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> Sequence[Notification]:
        query = select(*_STORED, events.c.position).order_by(events.c.position).limit(limit)
        if start is not None:
            query = query.where(events.c.position >= start + (not inclusive_of_start))
        if stop is not None:
            query = query.where(events.c.position <= stop)
        if topics:
            query = query.where(events.c.type.in_(topics))
        with self._database.reading() as connection:
            return [Notification(*row) for row in connection.execute(query)]

    def max_notification_id(self) -> int | None:
        with self._database.reading() as connection:
            return read_head(connection).size or None

    def subscribe(self, gt: int | None = None, topics: Sequence[str] = ()) -> NoReturn:
        raise NotImplementedError("Projections read snapshots; they do not subscribe.")
