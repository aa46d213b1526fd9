"""The first N events of a ledger: all that a projection ever sees."""

import json
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from functools import cache
from itertools import chain, groupby, starmap
from typing import Any, TypeVar, cast

from sqlalchemy import ColumnElement, Connection, Executable, and_, bindparam, func, or_, select

from evalledger.ledger.errors import BadInput, CheckFailed, Withheld
from evalledger.ledger.events import Event, LedgerCreated
from evalledger.ledger.format.content import Sealed
from evalledger.ledger.format.erasures import ERASURE_TYPES, Erasures
from evalledger.ledger.format.leaves import Entry, decode, timestamp
from evalledger.ledger.format.streams import Stream
from evalledger.ledger.manifest import Bundle
from evalledger.ledger.proofs import merkle
from evalledger.ledger.store.database import Database
from evalledger.ledger.store.queries import (
    WITH_CONTENT,
    Row,
    events_with_content,
    read_head,
    sealed_content,
    stored_subtrees,
)
from evalledger.ledger.store.schema import HIDDEN, events

E = TypeVar("E", bound=Event)

_LEAVES = select(events.c.position, events.c.leaf)
_AT = _LEAVES.where(events.c.position == bindparam("position"))
_LAST_SHOWN = (
    _LEAVES.where(events.c.position <= bindparam("position"), events.c.type != HIDDEN)
    .order_by(events.c.position.desc())
    .limit(1)
)
_STREAM = _LEAVES.where(events.c.stream == bindparam("stream")).order_by(events.c.seq)
_NUMBERED = _STREAM.where(events.c.seq == bindparam("seq"))
_ERASURES = _LEAVES.where(
    events.c.stream == bindparam("stream"), events.c.type.in_(ERASURE_TYPES)
).order_by(events.c.position + 0)
_IN_STREAMS = events.c.stream.in_(bindparam("streams", expanding=True))
_UNDER = and_(events.c.stream > bindparam("above"), events.c.stream < bindparam("below"))
_BY_STREAM = events.c.stream, events.c.seq
_NO_MORE: tuple[None, Iterator[Any]] = None, iter(())

STREAMS_PER_QUERY = 500

# One stream, or several.
Streams = str | Sequence[str] | None


@dataclass(frozen=True)
class Snapshot:
    """A read-only view of the first `size` events, within one transaction."""

    database: Database
    connection: Connection
    size: int
    # Set when this was opened from a bundle.
    bundle: Bundle | None = None

    @classmethod
    def of(cls, database: Database, connection: Connection) -> "Snapshot":
        snapshot = cls(database, connection, read_head(connection).size)
        # A later release may begin a ledger in another way. If it is damaged, `verify` says so.
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            _, leaf = connection.execute(_AT, {"position": 1}).all()[0]
            database.require_format(json.loads(leaf)["data"]["format"])
        return snapshot

    @property
    def format(self) -> int:
        """The oldest format whose readers can read the whole ledger."""
        return read_head(self.connection).format

    @property
    def id(self) -> str:
        first = self.entry(1).event
        if not isinstance(first, LedgerCreated):
            raise CheckFailed("The ledger is damaged at position 1. Run `verify`.")
        return first.id

    @property
    def hidden(self) -> int:
        """How many events are only hashes, as in a narrowed bundle."""
        return self.bundle.hidden if self.bundle else 0

    def hidden_so_far(self) -> int:
        """How many of those are among the first `size`."""
        query = select(func.count()).where(events.c.type == HIDDEN, events.c.position <= self.size)
        return self.connection.execute(query).scalar_one() if self.hidden else 0

    def hides(self, run: str) -> bool:
        """Whether a run that an event names may be among those that are only hashes."""
        listed = self.bundle.manifest.runs if self.bundle and self.hidden else None
        return listed is not None and run not in listed

    def time_at(self, position: int) -> str:
        """When the last event up to there that is not hidden was recorded."""
        if not self.hidden:
            return self.entry(position).time
        return read_leaf(*self.connection.execute(_LAST_SHOWN, {"position": position}).one()).time

    def as_of(self, moment: int | date) -> "Snapshot":
        """The first N events, or those recorded by a time, or by the end of a day in UTC."""
        if isinstance(moment, date):
            if not isinstance(moment, datetime):
                moment = datetime.combine(moment, time.max, UTC)
            positions = range(1, self.size + 1)
            moment = bisect_right(positions, timestamp(moment), key=self.time_at)
        if not 0 <= moment <= self.size:
            raise BadInput(f"--as-of {moment}: the ledger holds {self.size:,} events.")
        return replace(self, size=moment)

    @property
    def subtree(self) -> merkle.Subtree:
        return stored_subtrees(self.connection)

    def root(self) -> bytes:
        return merkle.root(self.size, self.subtree)

    def entry(self, position: int) -> Entry[Event]:
        return read_leaf(position, self.leaf(position))

    def leaf(self, position: int) -> bytes:
        """The exact bytes of the event at a position."""
        row = self.connection.execute(_AT, {"position": position}).first()
        if row is None or not isinstance(row.leaf, bytes):
            raise CheckFailed(f"The ledger has no event at position {position}. Run `verify`.")
        if self.hidden and not row.leaf:
            raise Withheld(f"Event {position} is about other runs: this bundle has only its hash.")
        return row.leaf

    def leaves(
        self, *kinds: type[Event], stream: Streams = None, under: str | None = None
    ) -> Iterator[tuple[int, bytes]]:
        """Positions and exact bytes, in order: of some types, in some streams or under one."""
        whole = not kinds and stream is None and under is None
        query = _leaves_query(kinds, stream is not None, under is not None)
        rows = self.connection.execute(query, _parameters(stream, under))
        try:
            for count, (position, leaf) in enumerate(chain.from_iterable(rows.partitions()), 1):
                if position > self.size:
                    break
                if not isinstance(leaf, bytes) or (whole and position != count):
                    at = count if whole else position
                    raise CheckFailed(f"The ledger is damaged at position {at}. Run `verify`.")
                if leaf or not self.hidden:
                    yield position, leaf
        finally:
            # A traceback can keep this generator alive for longer than its connection.
            if not self.connection.closed:
                rows.close()

    def entries(
        self, *kinds: type[E], stream: Streams = None, under: str | None = None
    ) -> Iterator[Entry[E]]:
        """The decoded events that `leaves` selects."""
        leaves = self.leaves(*kinds, stream=stream, under=under)
        return cast("Iterator[Entry[E]]", starmap(read_leaf, leaves))

    def stream(self, id: str) -> Stream:
        """One stream with its content."""
        rows = self.connection.execute(_STREAM, {"stream": id}).all()
        entries = [read_leaf(position, leaf) for position, leaf in rows if position <= self.size]
        stream = Stream(id, entries, sealed_content(self.connection, id))
        if len(entries) < len(rows):
            stream.erasures = self.erasures(id)
        return stream

    def streams(self, ids: Iterable[str], *, without: Collection[type[Event]]) -> Iterator[Stream]:
        """What `stream` gives for each id, less some types of event, with one query for many."""
        wanted = events.c.type.not_in([kind.TYPE for kind in without])
        for batch in _ascending(ids):
            query = WITH_CONTENT.where(events.c.stream.in_(batch), wanted)
            rows = events_with_content(self.connection, query.order_by(*_BY_STREAM))
            groups = groupby(rows, lambda row: row[0][1])
            found, group = next(groups, _NO_MORE)
            for id in batch:
                if id == found:
                    yield self._assembled(id, group)
                    found, group = next(groups, _NO_MORE)
                else:
                    yield Stream(id)

    def part(self, id: str, seqs: Collection[int]) -> Stream:
        """The events of a stream that have these numbers, with their content."""
        query = WITH_CONTENT.where(events.c.stream == id, events.c.seq.in_(seqs))
        rows = events_with_content(self.connection, query.order_by(*_BY_STREAM))
        return self._assembled(id, rows)

    def _assembled(self, id: str, rows: Iterable[tuple[Row, list[Row]]]) -> Stream:
        entries, sealed, cut_short = [], {}, False
        for (position, _, seq, _, leaf, _), pieces in rows:
            if position > self.size:
                cut_short = True
                continue
            entries.append(read_leaf(position, leaf))
            for name, salt, packed in pieces:
                sealed[seq, name] = Sealed(salt, packed)
        stream = Stream(id, entries, sealed)
        if cut_short:
            stream.erasures = self.erasures(id)
        return stream

    def erasures(self, id: str) -> Erasures:
        """A stream's erasures, however late: what is erased is gone from earlier snapshots too."""
        rows = self.connection.execute(_ERASURES, {"stream": id}).all()
        return Erasures(read_leaf(*row) for row in rows)

    def numbered(self, id: str, seq: int) -> Entry[Event]:
        """What `Stream.at` gives, without reading the rest of the stream."""
        row = self.connection.execute(_NUMBERED, {"stream": id, "seq": seq}).first()
        if row is None or row.position > self.size:
            raise CheckFailed(f"The record refers to event {seq} of {id}, which it lacks.")
        return read_leaf(*row)

    def content(self, id: str, seq: int, name: str) -> Any:
        """What `Stream.read` gives for one event, without reading the rest of its stream."""
        entry = self.numbered(id, seq)
        return Stream(id, [entry], sealed_content(self.connection, id, seq)).read(entry, name)

    def reason(self, entry: Entry[Event]) -> str:
        """What `Stream.reason` gives, without reading the rest of the stream."""
        alone = Stream(
            entry.stream, [entry], sealed_content(self.connection, entry.stream, entry.seq)
        )
        alone.erasures = self.erasures(entry.stream)
        return alone.reason(entry)

    def last_position(self, stream: str) -> int:
        """That of the latest event in a stream or under it, or 0."""
        query = select(func.max(events.c.position + 0)).where(
            or_(_IN_STREAMS, _UNDER), events.c.position + 0 <= self.size
        )
        return self.connection.execute(query, _parameters(stream, stream)).scalar() or 0

    def types_after(self, position: int, stream: str) -> set[str]:
        """The types of the later events in a stream or under it."""
        later = (events.c.position + 0).between(position + 1, self.size)
        query = select(events.c.type).distinct().where(or_(_IN_STREAMS, _UNDER), later)
        return set(self.connection.execute(query, _parameters(stream, stream)).scalars())

    def count_streams(self, kind: type[Event], *, under: str) -> int:
        """How many of the streams under one have an event of this type."""
        where = events.c.type == kind.TYPE, _UNDER, events.c.position + 0 <= self.size
        query = select(func.count(events.c.stream.distinct())).where(*where)
        return self.connection.execute(query, _parameters(None, under)).scalar_one()


def _ascending(ids: Iterable[str]) -> Iterator[list[str]]:
    """Batches in the index's own order, so that no stream has to wait in memory for its turn."""
    batch: list[str] = []
    for id in ids:
        if batch and (id <= batch[-1] or len(batch) == STREAMS_PER_QUERY):
            yield batch
            batch = []
        batch.append(id)
    if batch:
        yield batch


@cache
def _leaves_query(kinds: tuple[type[Event], ...], in_streams: bool, under: bool) -> Executable:
    """Building a query costs more than running it on a short stream, so each is built once."""
    where: list[ColumnElement[bool]] = []
    if kinds:
        where.append(events.c.type.in_([kind.TYPE for kind in kinds]))
    if in_streams:
        where.append(_IN_STREAMS)
    if under:
        where.append(_UNDER)
    # `+ 0` keeps the planner from walking the whole log just to save itself a sort.
    order = events.c.position + 0 if where else events.c.position
    return _LEAVES.where(*where).order_by(order).execution_options(yield_per=2000)


def _parameters(stream: Streams, under: str | None) -> dict[str, object]:
    """The values for `_IN_STREAMS` and `_UNDER`."""
    streams = [stream] if isinstance(stream, str) else stream
    # "0" is the character after "/".
    return {"streams": streams, "above": f"{under}/", "below": f"{under}0"}


def read_leaf(position: int, leaf: bytes) -> Entry[Event]:
    """Decodes a leaf, with its position in any error."""
    try:
        return decode(leaf, position)
    except CheckFailed as error:
        raise CheckFailed(f"Position {position}: {error}. Run `verify`.") from error
