"""A bundle's ZIP file: its members and their limits. Nothing is ever extracted."""

import hashlib
import json
import os
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import cast
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from pydantic import ValidationError

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events.since import FORMAT
from evalledger.ledger.format.content import MAX_CONTENT_BYTES
from evalledger.ledger.format.leaves import MAX_LEAF_BYTES, UPGRADE
from evalledger.ledger.manifest import Manifest
from evalledger.ledger.proofs.notes import MAX_NOTE_BYTES

MANIFEST, CHECKPOINT = "manifest.json", "checkpoint"
LEAVES, CONTENT = "leaves.jsonl", "content.jsonl"
MAX_MEMBER_BYTES = {
    MANIFEST: 4 * 2**20,
    CHECKPOINT: MAX_NOTE_BYTES,
    LEAVES: 64 * 2**30,
    CONTENT: 64 * 2**30,
}
MAX_LINE_BYTES = {LEAVES: MAX_LEAF_BYTES, CONTENT: MAX_CONTENT_BYTES + 1024}
# A small member may compress as well as it likes.
MAX_RATIO, SMALL_BYTES = 200, 16 * 2**20

_AGAIN = "Ask for it again."
# What the standard library raises on a damaged archive. RuntimeError is for an encrypted one.
_DAMAGE = (BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, RuntimeError)


def too_dense(member: ZipInfo) -> bool:
    """Whether a member is compressed so far that it may be a ZIP bomb."""
    return member.file_size > max(SMALL_BYTES, MAX_RATIO * member.compress_size)


class Archive:
    """A bundle's open ZIP file. Opening it checks only its manifest and its list of members."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._zip = ZipFile(path)
        except _DAMAGE:
            raise BadInput(
                f"{path} is cut off or damaged: the list of members at its end is unreadable. "
                f"{_AGAIN}"
            ) from None
        self._file = cast(BufferedReader, self._zip.fp)
        try:
            # First, since a newer format may have other members.
            self.manifest = self._read_manifest()
            self._check_members()
        except BaseException:
            self.close()
            raise

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def digest(self, prefix: bytes) -> bytes:
        """The SHA-256 of a prefix and the open file, whatever has since been given its name."""
        self._file.seek(0)
        return hashlib.file_digest(self._file, lambda: hashlib.sha256(prefix)).digest()

    def close(self) -> None:
        self._zip.close()

    def altered(self, how: str) -> CheckFailed:
        return CheckFailed(f"{self.path} was altered: {how}. {_AGAIN}")

    def _oversized(self, how: str) -> BadInput:
        return BadInput(
            f"{self.path} is oversized: {how}. `evalledger bundle` writes no such file."
        )

    def _read_manifest(self) -> Manifest:
        if MANIFEST not in self._zip.namelist():
            raise BadInput(f"{self.path} is a ZIP file but not a bundle: it has no {MANIFEST}.")
        self._check_size(self._zip.getinfo(MANIFEST))
        try:
            fields = json.loads(text := self.read(MANIFEST))
            found = fields["format"]
            if found > FORMAT:
                raise BadInput(
                    f"{self.path} has format {found}, from a newer release; this one reads "
                    f"formats up to {FORMAT}. {UPGRADE}"
                )
            return Manifest.model_validate_json(text, strict=True)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise self.altered(f"{MANIFEST} is malformed ({place}: {problem['msg']})") from None
        except (ValueError, TypeError, KeyError, RecursionError):
            raise self.altered(f"{MANIFEST} is not a JSON object with a format") from None

    def _check_members(self) -> None:
        names = Counter(self._zip.namelist())
        for name, times in names.items():
            if name not in MAX_MEMBER_BYTES:
                raise self.altered(f"it has the extra member {name[:100]!r}")
            if times > 1:
                raise self.altered(f"it has a duplicate of the member {name}")
        for name in MAX_MEMBER_BYTES:
            if name not in names:
                raise self.altered(f"it lacks the member {name}")
            self._check_size(self._zip.getinfo(name))

    def _check_size(self, member: ZipInfo) -> None:
        """The library hands out no more of a member than its declared size."""
        name, limit = member.filename, MAX_MEMBER_BYTES[member.filename]
        # The other methods are unpacked with no bound on memory.
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise self.altered(f"{name} is neither stored nor deflated")
        if member.file_size > limit:
            raise self._oversized(f"{name} has {member.file_size:,} bytes, over {limit:,}")
        if member.compress_size > self.size:
            raise self.altered(f"{name} claims more bytes than the file has")
        if too_dense(member):
            raise self._oversized(f"{name} unpacks to over {MAX_RATIO} times its size")

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise self.altered(f"{name} cannot be unpacked ({error})") from None

    def read(self, name: str) -> bytes:
        with self._reading(name), self._zip.open(name) as member:
            return member.read(MAX_MEMBER_BYTES[name] + 1)

    def lines(self, name: str) -> Iterator[tuple[int, bytes]]:
        """Each line with its number, and without its newline."""
        limit = MAX_LINE_BYTES[name]
        with self._reading(name), self._zip.open(name) as member:
            for number, line in enumerate(iter(lambda: member.readline(limit + 1), b""), 1):
                if line.endswith(b"\n"):
                    yield number, line[:-1]
                elif len(line) > limit:
                    raise self._oversized(f"line {number:,} of {name} is over {limit:,} bytes")
                else:
                    raise self.altered(f"{name} is cut off in line {number:,}")
