"""Opening a bundle: it is checked, and loaded into a scratch database that every reader knows."""

import re
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from sqlalchemy import Connection, func, select, update
from sqlalchemy.exc import IntegrityError

from evalledger.ledger.bundle.archive import CHECKPOINT, CONTENT, LEAVES, Archive
from evalledger.ledger.bundle.unpacked import UnpackedCopy
from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import Event, LedgerCreated
from evalledger.ledger.format.content import digest
from evalledger.ledger.format.leaves import Entry, decode
from evalledger.ledger.manifest import Bundle
from evalledger.ledger.proofs.checkpoints import Checkpoint
from evalledger.ledger.proofs.merkle import Frontier, leaf_hash
from evalledger.ledger.proofs.notes import Verifier
from evalledger.ledger.store import schema
from evalledger.ledger.store.connect import open_database
from evalledger.ledger.store.database import Database
from evalledger.ledger.store.queries import Row, insert_rows

BATCH_BYTES = 2**20
_PIECE = re.compile(
    rb'\{"position":([1-9][0-9]{0,17}),"name":"(\w+)","salt":"([0-9a-f]{64})","value":(.+)\}'
)
_HIDDEN = re.compile(rb'\{"hidden":"([0-9a-f]{64})"\}')
_COUNT_HIDDEN = select(func.count()).where(schema.events.c.type == schema.HIDDEN)


def hidden_line(hashed: bytes) -> bytes:
    """What stands for a leaf in a narrowed bundle."""
    return b'{"hidden":"%s"}' % hashed.hex().encode()


class Piece(NamedTuple):
    """A piece of content, as a line of `content.jsonl`."""

    position: int
    name: str
    salt: bytes
    data: bytes

    def line(self) -> bytes:
        fields = self.position, self.name.encode(), self.salt.hex().encode(), self.data
        return b'{"position":%d,"name":"%s","salt":"%s","value":%s}\n' % fields


@contextmanager
def open_bundle(path: Path, *, reuse: bool = False) -> Iterator[tuple[Database, Bundle]]:
    """Checks a bundle's signature and root, and loads it into a temporary database.

    With `reuse`, a copy from an earlier opening of the same bytes stands in for both.
    """
    with closing(Archive(path)) as archive, TemporaryDirectory(prefix="evalledger-") as folder:
        checkpoint, file = _read_checkpoint(archive), Path(folder, "bundle.db")
        copy = UnpackedCopy.of(archive)
        if not (reuse and copy and copy.restore(file)):
            _unpack(archive, checkpoint, file)
            if copy:
                copy.keep(file)
        with closing(open_database(file, write=True)) as database:
            database.name = str(path)
            with database.reading() as connection:
                hidden = connection.execute(_COUNT_HIDDEN).scalar_one()
            yield database, Bundle(path, archive.manifest, checkpoint, file, hidden)


def _unpack(archive: Archive, checkpoint: Checkpoint, file: Path) -> None:
    # In a pass of its own: nothing is parsed or written until it is known to be signed.
    _check_root(archive, checkpoint)
    with closing(open_database(file, write=True)) as database:
        database.name = str(archive.path)
        try:
            with database.writing() as connection:
                _load(archive, checkpoint, connection)
        except (IntegrityError, OverflowError):
            raise archive.altered("the events of a stream are out of sequence") from None


def _read_checkpoint(archive: Archive) -> Checkpoint:
    text = archive.read(CHECKPOINT).decode(errors="surrogateescape")
    try:
        checkpoint = Checkpoint.parse(text, f"the checkpoint in {archive.path}")
        key = Verifier.parse(archive.manifest.key)
    except BadInput:
        raise archive.altered("its checkpoint is malformed") from None
    except ValueError as error:
        raise archive.altered(f"its manifest has no verifier key ({error})") from None
    if not key.accepts(checkpoint.note):
        raise archive.altered("its checkpoint's signature does not fit the key in its manifest")
    return checkpoint


def _leaves(archive: Archive) -> Iterator[tuple[int, bytes | None, bytes]]:
    """Each position with its leaf, unless that is hidden, and the leaf's hash."""
    for position, line in archive.lines(LEAVES):
        # The first event says which ledger this is.
        if archive.manifest.narrowed and position > 1 and (match := _HIDDEN.fullmatch(line)):
            yield position, None, bytes.fromhex(match[1].decode())
        else:
            yield position, line, leaf_hash(line)


def _check_root(archive: Archive, checkpoint: Checkpoint) -> None:
    tree, signed = Frontier(), f"the {checkpoint.size:,} that its checkpoint signs"
    for number, _, hashed in _leaves(archive):
        if number > checkpoint.size:
            raise archive.altered(f"it holds more events than {signed}")
        tree.append_hash(hashed)
    if tree.size < checkpoint.size:
        raise archive.altered(f"it holds {tree.size:,} events of {signed}")
    if tree.root() != checkpoint.root:
        raise archive.altered("its events do not hash to the root in its checkpoint")


def _load(archive: Archive, checkpoint: Checkpoint, connection: Connection) -> None:
    tree, batch, pieces = Frontier(), _RowBuffer(connection), _pieces(archive)
    piece, time = next(pieces, None), ""
    for position, leaf, hashed in _leaves(archive):
        nodes = tree.append_hash(hashed)
        if leaf is None:
            row = position, schema.HIDDEN, position, schema.HIDDEN, b"", nodes
            batch.add(batch.events, row, len(nodes))
            continue
        try:
            entry = decode(leaf, position)
        except CheckFailed as error:
            raise CheckFailed(f"{archive.path}, position {position}: {error}.") from error
        if isinstance(entry.event, LedgerCreated):
            checkpoint.require_origin(entry.event.id)
        batch.add(batch.events, _event_row(entry, leaf, nodes), len(leaf))
        while piece and piece.position == position:
            batch.add(batch.content, _content_row(archive, entry, piece), len(piece.data))
            piece = next(pieces, None)
        time = entry.time
    if piece:
        raise archive.altered(f"it has content for position {piece.position}, but no such event")
    batch.flush()
    head = {"size": checkpoint.size, "root": checkpoint.root, "time": time}
    connection.execute(update(schema.head), head | {"format": archive.manifest.format})


def _pieces(archive: Archive) -> Iterator[Piece]:
    last = 0, ""
    for number, line in archive.lines(CONTENT):
        if not (match := _PIECE.fullmatch(line)):
            raise archive.altered(f"line {number:,} of {CONTENT} is malformed")
        piece = Piece(int(match[1]), match[2].decode(), bytes.fromhex(match[3].decode()), match[4])
        if (piece.position, piece.name) <= last:
            raise archive.altered(f"line {number:,} of {CONTENT} is repeated or out of order")
        last = piece.position, piece.name
        yield piece


def _event_row(entry: Entry[Event], leaf: bytes, nodes: bytes) -> Row:
    return entry.position, entry.stream, entry.seq, entry.event.TYPE, leaf, nodes


def _content_row(archive: Archive, entry: Entry[Event], piece: Piece) -> Row:
    position, name, salt, data = piece
    if entry.content.get(name, "").partition(":")[2] != digest(salt, data):
        raise archive.altered(f"content {name!r} of position {position} does not match its hash")
    return position, name, salt, zlib.compress(data, 1)


class _RowBuffer:
    def __init__(self, connection: Connection) -> None:
        self.events: list[Row] = []
        self.content: list[Row] = []
        self._connection, self._size = connection, 0

    def add(self, rows: list[Row], row: Row, size: int) -> None:
        rows.append(row)
        self._size += size
        if self._size >= BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        for table, rows in ((schema.events, self.events), (schema.content, self.content)):
            insert_rows(self._connection, table, rows)
            rows.clear()
        self._size = 0
