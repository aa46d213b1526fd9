"""Writing a bundle: a checkpoint, each event or its hash, and the content that is disclosed."""

import os
import secrets
from collections.abc import Callable, Collection, Iterator, Sequence
from io import BufferedWriter
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from sqlalchemy import select

from evalledger.ledger.bundle.archive import (
    CHECKPOINT,
    CONTENT,
    LEAVES,
    MANIFEST,
    MAX_MEMBER_BYTES,
    too_dense,
)
from evalledger.ledger.bundle.disclosure import Disclosure
from evalledger.ledger.bundle.load import Piece, hidden_line
from evalledger.ledger.bundle.selection import Narrowing
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Event
from evalledger.ledger.events.since import format_needed
from evalledger.ledger.format.content import TIERS, Sealed, Tier, unseal
from evalledger.ledger.format.leaves import Entry, guessable
from evalledger.ledger.manifest import Bundle, Manifest
from evalledger.ledger.proofs.merkle import HASH_BYTES
from evalledger.ledger.store.schema import content, events
from evalledger.ledger.store.snapshot import Snapshot, read_leaf

# The default of 6 takes over twice as long, for a bundle that is a tenth smaller.
DEFLATE_LEVEL = 3
# Verifies a snapshot, handing over each piece of content on the way, and returns its checkpoint.
Vouch = Callable[[Callable[[Entry[Event], str, bytes, bytes], None]], str]

_EVENTS = select(events).order_by(events.c.position).execution_options(yield_per=2000)
_LEAVES = _EVENTS.with_only_columns(events.c.leaf)
_PIECES = (
    select(content, events.c.leaf)
    .join_from(content, events, content.c.position == events.c.position)
    .order_by(content.c.position, content.c.name)
)


def manifest_for(format: int, key: str, tier: Tier, runs: Collection[str] | None) -> Manifest:
    """The manifest of a bundle with every event, and these runs' content up to this tier."""
    listed = None if runs is None else tuple(sorted(runs))
    return Manifest(format=format, key=key, disclose=tier, runs=listed)


def narrowed(manifest: Manifest, partial_history: Collection[str]) -> Manifest:
    """The manifest with other runs' events as hashes only."""
    return _with(manifest, narrowed=True, partial_history=tuple(sorted(partial_history)) or None)


def withholding(manifest: Manifest, positions: Collection[int]) -> Manifest:
    """The manifest without the content of the events at these positions."""
    return _with(manifest, withheld=tuple(sorted(positions)) or None)


def _with(manifest: Manifest, **fields: object) -> Manifest:
    found = manifest.model_copy(update=fields)
    return found.model_copy(update={"format": max(found.format, format_needed(found))})


def require_within(source: Bundle, manifest: Manifest) -> None:
    """Refuses to make a bundle that would hold more than the bundle that it is made from."""
    has = source.manifest
    if TIERS.index(manifest.disclose) > TIERS.index(has.disclose):
        raise BadInput(
            f"{source.path} discloses only `{has.disclose}`, so a bundle of it cannot disclose "
            f"`{manifest.disclose}`. Give --disclose {has.disclose}."
        )
    if has.runs is not None and (lacking := set(manifest.runs or ()) - set(has.runs)):
        raise BadInput(f"{source.path} withholds the text of run {min(lacking)}. Leave it out.")
    if has.narrowed and not manifest.narrowed:
        raise BadInput(f"{source.path} has only hashes of some events. Leave out --all-events.")


class Contents:
    """The events and content of a snapshot that a manifest puts into a bundle."""

    def __init__(self, snapshot: Snapshot, manifest: Manifest) -> None:
        self.snapshot, self.manifest = snapshot, manifest
        self._narrowing = Narrowing(snapshot, manifest) if manifest.narrowed else None
        self._disclosure = Disclosure.of(snapshot, manifest)

    def shows(self, stream: str, seq: int) -> bool:
        return self._narrowing is None or self._narrowing.shows(stream, seq)

    def discloses(self, entry: Entry[Event], name: str) -> bool:
        return self.shows(entry.stream, entry.seq) and self._disclosure.covers(entry, name)

    def leaves(self) -> Iterator[Sequence[bytes]]:
        """Each event's line, a batch at a time."""
        if self._narrowing is None:
            with self.snapshot.connection.execute(_LEAVES) as rows:
                yield from rows.scalars().partitions()
            return
        with self.snapshot.connection.execute(_EVENTS) as rows:
            for batch in rows.partitions():
                yield [
                    leaf if self.shows(stream, seq) else hidden_line(nodes[:HASH_BYTES])
                    for _, stream, seq, _, leaf, nodes in batch
                ]

    def pieces(self, *names: str) -> Iterator[Piece]:
        """The disclosed pieces of content that have one of these names."""
        with self.snapshot.connection.execute(_PIECES.where(content.c.name.in_(names))) as rows:
            for position, name, salt, packed, leaf in rows:
                entry = read_leaf(position, leaf)
                if self.discloses(entry, name):
                    data = unseal(entry.content[name], Sealed(salt, packed))
                    yield Piece(position, name, salt, data)

    def unsalted(self) -> int:
        """How many of the hidden leaves hold nothing random, so that a guess can be tested."""
        with self.snapshot.connection.execute(_EVENTS) as rows:
            hidden = (row for row in rows if row.leaf and not self.shows(row.stream, row.seq))
            return sum(guessable(row.leaf) for row in hidden)


def require_target(target: Path, ledger: Path) -> None:
    """Refuses to write a bundle over any file but an earlier bundle."""
    own = [Path(f"{ledger.resolve()}{suffix}") for suffix in ("", "-wal", "-shm")]
    try:
        if target.resolve() in own or (
            target.exists() and ledger.exists() and target.samefile(ledger)
        ):
            raise BadInput(f"{target} is the ledger itself. Name another file for the bundle.")
        if not target.parent.is_dir():
            raise BadInput(f"{target}: there is no folder {target.parent}. Make it first.")
        replaceable = target.is_file() and (not target.stat().st_size or _is_bundle(target))
        if target.exists() and not replaceable:
            raise BadInput(f"{target} exists and is not a bundle. Name another file.")
    except OSError as error:
        raise BadInput(f"{target}: {error.strerror}. Name another file.") from error


def _is_bundle(path: Path) -> bool:
    """Workbooks and other tools' logs are ZIP files too."""
    try:
        with ZipFile(path) as archive:
            return {MANIFEST, CHECKPOINT} <= {*archive.namelist()}
    except BadZipFile:
        return False


def write_bundle(contents: Contents, target: Path, vouch: Vouch) -> None:
    """Writes a snapshot's bundle. The file appears once it is whole and `vouch` has returned."""
    aside = target.with_name(f".bundle-{secrets.token_hex(8)}")
    try:
        # Text so repetitive that a reader would take it for an attack is stored as it is.
        for method in (ZIP_DEFLATED, ZIP_STORED):
            with aside.open("wb") as file:
                with ZipFile(file, "w", method, compresslevel=DEFLATE_LEVEL) as archive:
                    _fill(archive, contents, vouch)
                file.flush()
                os.fsync(file.fileno())
            if not any(map(too_dense, archive.infolist())):
                break
        _require_sizes(target, archive.infolist())
        aside.replace(target)
    except OSError as error:
        raise BadInput(f"{target}: {error.strerror}. No bundle was written.") from error
    finally:
        aside.unlink(missing_ok=True)


def _fill(archive: ZipFile, contents: Contents, vouch: Vouch) -> None:
    # A release that reads only format 1 refuses a field that it does not know.
    manifest = contents.manifest.model_dump_json(indent=2, exclude_defaults=True)
    archive.writestr(MANIFEST, manifest + "\n")
    with _member(archive, CONTENT) as member:

        def keep(entry: Entry[Event], name: str, salt: bytes, data: bytes) -> None:
            if contents.discloses(entry, name):
                member.write(Piece(entry.position, name, salt, data).line())

        checkpoint = vouch(keep)
    archive.writestr(CHECKPOINT, checkpoint)
    with _member(archive, LEAVES) as member:
        member.writelines(b"\n".join([*batch, b""]) for batch in contents.leaves())


def _member(archive: ZipFile, name: str) -> BufferedWriter:
    return BufferedWriter(archive.open(name, "w", force_zip64=True), 2**16)


def _require_sizes(target: Path, members: list[ZipInfo]) -> None:
    for member in members:
        if member.file_size > (limit := MAX_MEMBER_BYTES[member.filename]):
            raise BadInput(
                f"{target}: {member.filename} would be over {limit:,} bytes. Select fewer runs."
            )
