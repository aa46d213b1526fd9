"""The ledger, open for writing."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, Protocol, cast

from eventsourcing.application import Application
from eventsourcing.persistence import IntegrityError, Mapper, StoredEvent
from eventsourcing.utils import Environment

from evalledger.ledger.errors import Conflict
from evalledger.ledger.events import Event, LedgerCreated
from evalledger.ledger.events.since import FIRST_FORMAT
from evalledger.ledger.format.leaves import Entry, decode
from evalledger.ledger.format.streams import LEDGER_STREAM, Stream
from evalledger.ledger.store.connect import open_database
from evalledger.ledger.store.locations import Location
from evalledger.ledger.store.queries import sealed_content
from evalledger.ledger.store.recorder import Clock, Recorder, wall_clock
from evalledger.ledger.store.snapshot import Snapshot

# How long a commit waits for company. Most of a commit's cost does not depend on its size.
GATHER_SECONDS = 0.002


class LeafMapper(Mapper[str]):
    """Maps events to leaves by a closed registry. The library's own imports what a row names."""

    def to_stored_event(self, domain_event: Any) -> StoredEvent:
        # An entry holds its leaf from the start, and the recorder takes it as it is.
        return cast(StoredEvent, domain_event)

    def to_domain_event(self, stored_event: StoredEvent) -> Entry[Event]:
        return decode(stored_event.state)


class Ledger(Application[str]):
    """Opens the ledger at a location, and creates it if there is none."""

    def __init__(self, location: Location, *, clock: Clock = wall_clock) -> None:
        self.database = open_database(location, write=True)
        self._clock = clock
        super().__init__()
        try:
            self.id = self._begin()
        except BaseException:
            self.close()
            raise

    def _begin(self) -> str:
        if self.recorder.max_notification_id() is None:
            first = Stream(LEDGER_STREAM)
            first.record(LedgerCreated(format=FIRST_FORMAT, id=secrets.token_hex(16)))
            with suppress(Conflict):
                self.commit(first)
        with self.snapshot() as snapshot:
            return snapshot.id

    def construct_env(self, name: str, env: Any = None) -> Environment:
        # Variables meant for another eventsourcing application must not configure this one.
        return Environment(name, {})

    def construct_mapper(self) -> Mapper[str]:
        return LeafMapper(self.construct_transcoder())

    def construct_recorder(self) -> Recorder:
        return Recorder(self.database, self._clock)

    def stream(self, id: str) -> Stream:
        """A stream as it stands, ready for more events. One that does not exist yet is empty."""
        entries = cast(list[Entry[Event]], list(self.events.get(id)))
        with self.database.reading() as connection:
            return Stream(id, entries, sealed_content(connection, id))

    def commit(self, *streams: Stream) -> None:
        """Makes what these streams have recorded durable: all of it, or none."""
        batch = {stream: stream.pending() for stream in streams}
        pending = cast(list[StoredEvent], list(chain.from_iterable(batch.values())))
        try:
            # Not `events.put`, which also makes a notification of each event, for nobody.
            self.recorder.insert_events(pending)
        except IntegrityError as error:
            raise Conflict(
                "Another process is writing to the same part of the ledger. Nothing was counted "
                "twice; try again when it is done."
            ) from error
        for stream, entries in batch.items():
            if entries:
                stream.mark_saved(entries[-1].seq)

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """Gives an unchanging view of the events so far."""
        with self.database.reading() as connection:
            yield Snapshot.of(self.database, connection)

    def close(self) -> None:
        self.database.close()
        super().close()


class Committer(Protocol):
    """A ledger, or something that adds events of its own to each commit."""

    def commit(self, *streams: Stream) -> None: ...


class SharedCommits:
    """Lets concurrent episodes wait for one write to disk, not one each."""

    def __init__(self, ledger: Committer) -> None:
        self._ledger = ledger
        self._streams: dict[str, Stream] = {}
        self._waiting: list[asyncio.Future[None]] = []
        self._failure: Exception | None = None

    async def durable(self, stream: Stream) -> None:
        """Returns once everything that the stream has recorded is on disk."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_later(GATHER_SECONDS, self.flush)
        self._streams[stream.id] = stream
        self._waiting.append(waiter := loop.create_future())
        await waiter

    def flush(self) -> None:
        """Commits the waiting streams, and wakes whoever waits for them."""
        streams, waiting = self._streams, self._waiting
        self._streams, self._waiting = {}, []
        # After a failed commit, anything later would leave a gap in its stream.
        if self._failure is None:
            try:
                # On the loop itself: a thread would spend longer waiting for the GIL than on disk.
                self._ledger.commit(*streams.values())
            except Exception as error:
                self._failure = error
        for waiter in waiting:
            if waiter.cancelled():
                continue
            if self._failure is None:
                waiter.set_result(None)
            else:
                waiter.set_exception(self._failure)
