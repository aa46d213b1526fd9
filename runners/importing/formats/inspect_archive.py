"""An Inspect `.eval` file: a ZIP archive of JSON members, deflated or in Zstandard."""

import copy
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import zstandard

from evalledger.ledger.errors import BadInput
from evalledger.runners.importing.loading import parse_json, require_size

HEADERS = ("header.json", "_journal/start.json")
# An archive may unpack to this many times its size, or to FREE_BYTES if that is more.
MAX_RATIO = 1000
FREE_BYTES = 2**30
_ZIP_ZSTANDARD = 93
_DAMAGE = (BadZipFile, EOFError, NotImplementedError, OSError, zlib.error, zstandard.ZstdError)


class Archive:
    def __init__(self, path: Path, file: ZipFile) -> None:
        self._path, self._file = path, file
        # A sample that was run again is appended under the same name, and the last one counts.
        self._members = {member.filename: member for member in file.infolist()}
        unpacked = sum(member.file_size for member in self._members.values())
        if unpacked > max(FREE_BYTES, MAX_RATIO * path.stat().st_size):
            raise BadInput(
                f"{path}: it unpacks to {unpacked:,} bytes, over the limit of {MAX_RATIO:,} times "
                "its size. If it is a real log, import it after `inspect log convert --to json`."
            )

    def header(self) -> Any:
        """A run that never ended has only the header with which it started."""
        for name in HEADERS:
            if name in self._members:
                return self._json(self._members[name])
        raise BadInput(f"{self._path}: the archive has no {HEADERS[0]}. Copy the log again.")

    def samples(self) -> Iterator[Any]:
        for name, member in self._members.items():
            if name.startswith("samples/") and name.endswith(".json"):
                yield self._json(member)

    def _json(self, member: ZipInfo) -> Any:
        where = f"{self._path}, member {member.filename!r}"
        require_size(member.file_size, where)
        if member.flag_bits & 1:
            raise BadInput(f"{where}: it is encrypted. Import the log as Inspect wrote it.")
        with _refusing(where):
            return parse_json(self._bytes(member), where)

    def _bytes(self, member: ZipInfo) -> bytes:
        """No more than the size that the member declares, whatever it holds."""
        if member.compress_type in (ZIP_STORED, ZIP_DEFLATED):
            with self._file.open(member) as file:
                return file.read(member.file_size + 1)
        if member.compress_type != _ZIP_ZSTANDARD:
            raise BadZipFile(f"Inspect does not use compression method {member.compress_type}")
        # zipfile has no Zstandard before Python 3.14, so it is asked for the packed bytes.
        packed = copy.copy(member)
        packed.compress_type, packed.file_size = ZIP_STORED, member.compress_size
        del packed.CRC
        with self._file.open(packed) as file:
            reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            data = reader.read(member.file_size + 1)
        if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
            raise BadZipFile("its size or checksum is wrong")
        return data


@contextmanager
def _refusing(where: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise BadInput(
            f"{where}: the archive is damaged or cut short ({error}). Copy the log again, once "
            "its run has ended."
        ) from None


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    with _refusing(path):
        file = ZipFile(path)
    with file:
        yield Archive(path, file)
