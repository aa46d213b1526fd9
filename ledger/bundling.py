"""Writing a bundle: every event, a checkpoint, and the content that its manifest discloses."""

import os
import secrets
from collections.abc import Collection, Iterator
from io import BufferedWriter
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from sqlalchemy import select

from evalledger.ledger.archive import (
    CHECKPOINT,
    CONTENT,
    LEAVES,
    MANIFEST,
    MAX_MEMBER_BYTES,
    too_dense,
)
from evalledger.ledger.content import TIERS, Sealed, Tier, unseal
from evalledger.ledger.disclosure import Disclosure
from evalledger.ledger.errors import BadInput
from evalledger.ledger.manifest import Bundle, Manifest
from evalledger.ledger.schema import content, events
from evalledger.ledger.snapshot import Snapshot, read_leaf
from evalledger.ledger.unbundling import Piece

_PIECES = (
    select(content, events.c.leaf)
    .join_from(content, events, content.c.position == events.c.position)
    .order_by(content.c.position, content.c.name)
)


def manifest_for(format: int, key: str, tier: Tier, runs: Collection[str] | None) -> Manifest:
    listed = None if runs is None else tuple(sorted(runs))
    return Manifest(format=format, key=key, disclose=tier, runs=listed)


def narrowed(source: Bundle, tier: Tier, runs: Collection[str] | None) -> Manifest:
    """A bundle made from a bundle can hold less than it, never more."""
    has = source.manifest
    if TIERS.index(tier) > TIERS.index(has.disclose):
        raise BadInput(
            f"{source.path} discloses only `{has.disclose}`, so a bundle of it cannot disclose "
            f"`{tier}`. Give --disclose {has.disclose}."
        )
    if runs and has.runs is not None and (lacking := set(runs) - set(has.runs)):
        raise BadInput(f"{source.path} withholds the text of run {min(lacking)}. Leave it out.")
    return manifest_for(has.format, has.key, tier, has.runs if runs is None else runs)


def require_target(target: Path, ledger: Path) -> None:
    """A bundle replaces an earlier bundle, and nothing else."""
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


def write_bundle(snapshot: Snapshot, target: Path, manifest: Manifest, checkpoint: str) -> None:
    """The caller has verified the snapshot. The file appears whole or not at all."""
    aside = target.with_name(f".bundle-{secrets.token_hex(8)}")
    try:
        # Text so repetitive that a reader would take it for an attack is stored as it is.
        for method in (ZIP_DEFLATED, ZIP_STORED):
            with aside.open("wb") as file:
                with ZipFile(file, "w", method) as archive:
                    _fill(archive, snapshot, manifest, checkpoint)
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


def _fill(archive: ZipFile, snapshot: Snapshot, manifest: Manifest, checkpoint: str) -> None:
    archive.writestr(MANIFEST, manifest.model_dump_json(indent=2) + "\n")
    archive.writestr(CHECKPOINT, checkpoint)
    leaves = (leaf + b"\n" for _, leaf in snapshot.leaves())
    pieces = map(Piece.line, _pieces(snapshot, Disclosure.of(snapshot, manifest)))
    for name, lines in ((LEAVES, leaves), (CONTENT, pieces)):
        with BufferedWriter(archive.open(name, "w", force_zip64=True), 2**16) as member:
            member.writelines(lines)


def _pieces(snapshot: Snapshot, disclosure: Disclosure) -> Iterator[Piece]:
    with snapshot.connection.execute(_PIECES) as rows:
        for position, name, salt, packed, leaf in rows:
            entry = read_leaf(position, leaf)
            if disclosure.covers(entry, name):
                yield Piece(position, name, salt, unseal(entry.content[name], Sealed(salt, packed)))


def _require_sizes(target: Path, members: list[ZipInfo]) -> None:
    for member in members:
        if member.file_size > (limit := MAX_MEMBER_BYTES[member.filename]):
            raise BadInput(
                f"{target}: {member.filename} would be over {limit:,} bytes. Select fewer runs."
            )
