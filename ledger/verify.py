"""Checks a stored ledger against itself: every byte that a reader could be shown."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import length_hint
from typing import Self

from sqlalchemy import Connection, func, select

from evalledger.ledger.bundle.disclosure import Disclosure
from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import ContentErased, Event, LedgerCreated, RulesAdopted
from evalledger.ledger.events.since import FIRST_FORMAT, FORMAT, format_needed
from evalledger.ledger.format.content import unseal
from evalledger.ledger.format.erasures import ERASURE_TYPES, Erasures
from evalledger.ledger.format.leaves import Entry, decode
from evalledger.ledger.format.streams import locate
from evalledger.ledger.proofs.merkle import HASH_BYTES, Frontier
from evalledger.ledger.store.queries import Row, events_with_content, read_head
from evalledger.ledger.store.schema import HIDDEN, content, events
from evalledger.ledger.store.snapshot import Snapshot

# Sees each event with its content once both are hashed, and raises CheckFailed to object.
Observer = Callable[[Entry[Event], Mapping[str, bytes]], None]
# Is then given each piece of that event's content, in order: its name, salt and text.
Keeper = Callable[[Entry[Event], str, bytes, bytes], None]
_LINE_FEED, _RETURN = b"\n\r"
# Of the leaves that are checked together. Decoded, they take many times as much memory.
_BATCH_BYTES = 2**15


@dataclass(frozen=True)
class Fault:
    """Something that is wrong with the record, and where."""

    message: str
    position: int | None = None

    def __str__(self) -> str:
        return f"position {self.position}: {self.message}" if self.position else self.message


@dataclass(slots=True)
class Stored:
    """The position that comes next, and the content and the row that were found there."""

    position: int
    pieces: list[Row]
    numbered: int
    stream: str
    seq: int
    type: str
    leaf: bytes
    nodes: bytes
    # Set by the first check.
    entry: Entry[Event] = field(init=False)


@dataclass
class LeafVerifier:
    """Checks leaves in order, and keeps what those seen so far add up to."""

    disclosure: Disclosure
    # By stream, for those that have any.
    erasures: Mapping[str, Erasures]
    tree: Frontier = field(default_factory=Frontier)
    time: str = ""
    format: int = FIRST_FORMAT
    versions: dict[str, int] = field(default_factory=dict)
    pieces: int = 0
    erased: int = 0
    withheld: int = 0
    # The stream, seq and name of each erased piece that has passed.
    gone: set[tuple[str, int, str]] = field(default_factory=set)

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        bundle = snapshot.bundle
        disclosure = Disclosure.of(snapshot, bundle.manifest) if bundle else Disclosure()
        return cls(disclosure, _erasures(snapshot.connection))

    def first_fault(
        self, events: Iterable[Stored], observe: Observer, keep: Keeper | None = None
    ) -> Fault | None:
        """Makes every check of the next events and their content."""
        check_content = partial(self.check_content, observe, keep)
        for batch in _batches(events):
            fault = None
            # One check at a time is a quarter faster than one event at a time.
            for check in (self.read, self.check_leaf, self.check_row, check_content):
                for passed, stored in enumerate(batch):
                    try:
                        check(stored)
                    except CheckFailed as error:
                        # The remaining checks may yet find a fault before this one.
                        fault = Fault(str(error), stored.position)
                        del batch[passed:]
                        break
            if fault:
                return fault
        return None

    def read(self, stored: Stored) -> None:
        if stored.numbered != stored.position:
            raise CheckFailed(f"the event is missing (the next row is numbered {stored.numbered})")
        stored.entry = decode(stored.leaf, stored.position)

    def check_leaf(self, stored: Stored) -> None:
        """Checks the next leaf's form, its time and its place in its stream."""
        leaf, entry = stored.leaf, stored.entry
        kind, stream = type(entry.event), entry.stream
        if not leaf.isascii() or _LINE_FEED in leaf or _RETURN in leaf:
            raise CheckFailed("the event is not one line of ASCII")
        if (kind is LedgerCreated) != (entry.position == 1):
            raise CheckFailed("ledger.created is the first event, and only the first")
        if entry.time < self.time:
            raise CheckFailed("the event is dated before the one that precedes it")
        skipped = entry.seq - self.versions.get(stream, 0) - 1
        if skipped < 0 or (skipped and not self.in_part(stream)):
            raise CheckFailed(f"the event is out of sequence in {stream}")
        if kind is ContentErased and locate(stream)[1] is None:
            raise CheckFailed("only an episode's content can be erased")
        self.time, self.versions[stream] = entry.time, entry.seq
        if self.format < FORMAT:
            self.format = max(self.format, format_needed(entry.event))

    def in_part(self, stream: str) -> bool:
        """A narrowed bundle shows only part of what runs share. Opening it checked which part."""
        return self.disclosure.narrowed and locate(stream)[0] is None

    def check_row(self, stored: Stored) -> None:
        """Checks the columns beside the leaf."""
        self.check_hash(stored)
        entry = stored.entry
        if (stored.stream, stored.seq, stored.type) != (entry.stream, entry.seq, entry.event.TYPE):
            raise CheckFailed("the index columns do not match the event")

    def check_hash(self, stored: Stored) -> None:
        if self.tree.append(stored.leaf) != stored.nodes:
            raise CheckFailed("the event does not match its hash in the tree")

    def check_content(self, observe: Observer, keep: Keeper | None, stored: Stored) -> None:
        """Checks what an event erases and what it holds, and only then hands it on."""
        entry, pieces = stored.entry, stored.pieces
        if stored.type in ERASURE_TYPES and not self.in_part(stream := entry.stream):
            named = self.erasures.get(stream, Erasures()).named_by(entry)
            if any((stream, *piece) not in self.gone for piece in named):
                raise CheckFailed(f"it erases content that no earlier event of {stream} names")
        texts = self.unseal(entry, pieces) if pieces or entry.content else {}
        observe(entry, texts)
        if keep and pieces:
            for name, salt, _ in sorted(pieces):
                keep(entry, name, salt, texts[name])

    def unseal(self, entry: Entry[Event], pieces: Sequence[Row]) -> dict[str, bytes]:
        """Checks an event's stored content against its hashes, and returns it by name."""
        texts = {}
        for name, salt, packed in pieces:
            if name not in entry.content:
                raise CheckFailed(f"there is content {name!r} that the event does not name")
            texts[name] = unseal(entry.content[name], (salt, packed))
        self.pieces += len(texts)
        if (
            len(texts) < len(entry.content)
            or self.disclosure.partial
            or entry.stream in self.erasures
        ):
            for name in entry.content:
                self.check_presence(entry, name, name in texts)
        return texts

    def check_presence(self, entry: Entry[Event], name: str, present: bool) -> None:
        """Requires a piece of content to be present exactly when nothing explains its absence."""
        erasures = self.erasures.get(entry.stream)
        if erasure := erasures and erasures.of(entry, name):
            by = f"position {erasure.position}"
            if present:
                raise CheckFailed(f"content {name!r} is there, though {by} erased it")
            # Otherwise a forged figure could be put beyond checking.
            if type(entry.event) is RulesAdopted:
                raise CheckFailed(f"{by} erases a rule set, which figures need")
            self.erased += 1
            self.gone.add((entry.stream, entry.seq, name))
        elif not self.disclosure.covers(entry, name):
            if present:
                raise CheckFailed(f"content {name!r} is there, though the manifest withholds it")
            self.withheld += 1
        elif not present:
            raise CheckFailed(f"content {name!r} is missing")


@dataclass(frozen=True)
class Verified:
    """How much was hashed again. The record is sound only if there are no faults."""

    size: int
    root: bytes
    pieces: int
    faults: tuple[Fault, ...]
    # Pieces of content that are absent for a reason.
    erased: int
    withheld: int
    # Events, among `size`, of which a narrowed bundle has only the hash.
    hidden: int


def verify_record(snapshot: Snapshot, observe: Observer, keep: Keeper | None = None) -> Verified:
    """Hashes every event and piece of content again, and shows each to `observe`."""
    verifier = LeafVerifier.of(snapshot)
    return conclude(snapshot, verifier, _check_events(snapshot.connection, verifier, observe, keep))


def conclude(snapshot: Snapshot, verifier: LeafVerifier, found: Iterable[Fault]) -> Verified:
    """Adds the checks of the head and of the database to what was found in the events."""
    connection, faults = snapshot.connection, list(found)
    if not faults:
        faults += _check_head(connection, verifier)
    faults += map(Fault, snapshot.database.faults(connection))
    tree, absent = verifier.tree, (verifier.erased, verifier.withheld, snapshot.hidden)
    return Verified(tree.size, tree.root(), verifier.pieces, tuple(faults), *absent)


def _erasures(connection: Connection) -> dict[str, Erasures]:
    """Finds erasures by the index columns, which the verifier then compares with the leaves."""
    query = select(events.c.position, events.c.leaf).where(events.c.type.in_(ERASURE_TYPES))
    found: dict[str, Erasures] = {}
    for position, leaf in connection.execute(query.order_by(events.c.position)).all():
        # The verifier reports a leaf that cannot be read.
        with suppress(CheckFailed):
            entry = decode(leaf, position)
            found.setdefault(entry.stream, Erasures()).add(entry)
    return found


def _batches(events: Iterable[Stored]) -> Iterator[list[Stored]]:
    batch, size = [], 0
    for stored in events:
        batch.append(stored)
        # A damaged leaf may be empty, or a number.
        size += length_hint(stored.leaf) or _BATCH_BYTES
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _check_events(
    connection: Connection, verifier: LeafVerifier, observe: Observer, keep: Keeper | None
) -> Iterator[Fault]:
    """Stops at the first bad position: every hash after it is in doubt."""
    narrowed = verifier.disclosure.narrowed
    with closing(events_with_content(connection)) as rows:
        found = (Stored(at, pieces, *row) for at, (row, pieces) in enumerate(rows, 1))
        for hidden, stretch in groupby(found, lambda each: narrowed and each.stream == HIDDEN):
            if hidden:
                for stored in stretch:
                    verifier.tree.append_hash(stored.nodes[:HASH_BYTES])
            elif fault := verifier.first_fault(stretch, observe, keep):
                yield fault
                return


def _check_head(connection: Connection, verifier: LeafVerifier) -> Iterator[Fault]:
    head, size = read_head(connection), verifier.tree.size
    if head.size != size or not size:
        message = f"the head counts {head.size:,} events, but there are {size:,}"
        yield Fault(message, max(0, min(head.size, size)) + 1)
    elif (head.root, head.time) != (verifier.tree.root(), verifier.time):
        yield Fault("the head does not match the last event", size)
    if not FIRST_FORMAT <= head.format <= FORMAT:
        yield Fault(f"the head has the unknown format {head.format}")
    elif head.format < verifier.format:
        # An older release would open it, skip what it does not know, and print wrong numbers.
        yield Fault(f"it claims format {head.format}, but its events need format {verifier.format}")
    if connection.scalar(select(func.count()).select_from(content)) != verifier.pieces:
        yield Fault("there is content that belongs to no event")
