"""An Inspect `.eval` file: a ZIP archive of JSON members, deflated or in Zstandard."""

import copy
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import zstandard

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.archives import most_values, require_values, zip_members
from evalledger.runners.files.json import load_json, parse_json, require_size

HEADERS = ("header.json", "_journal/start.json")
ZIP = b"PK\x03\x04"
_CONVERT = "If it is a real log, import it after `inspect log convert --to json`."
# Each value follows a comma or an opening bracket. This matches up to the next outside a string.
_TO_VALUE = re.compile(rb'(?:[^",\[{]++|"(?:[^"\\]++|\\.?)*+"?)*+[,\[{]?')
_ZIP_ZSTANDARD = 93
_DAMAGE = (BadZipFile, EOFError, NotImplementedError, OSError, zlib.error, zstandard.ZstdError)


class Archive:
    """Reads an archive's members within the limits on unpacking."""

    def __init__(self, path: Path, file: ZipFile) -> None:
        self._path, self._file = path, file
        # A sample that was run again is appended under the same name, and the last one counts.
        self._members = zip_members(path, file, _CONVERT, own_method=_ZIP_ZSTANDARD)

    def header(self) -> Any:
        """Read the header. A run that never ended has only the one with which it started."""
        for name in HEADERS:
            if name in self._members:
                return self._json(self._members[name])
        raise BadInput(f"{self._path}: the archive has no {HEADERS[0]}. Copy the log again.")

    def samples(self) -> Iterator[Any]:
        """Read the samples, one at a time."""
        for name, member in self._members.items():
            if name.startswith("samples/") and name.endswith(".json"):
                yield self._json(member)

    def _json(self, member: ZipInfo) -> Any:
        where = f"{self._path}, member {member.filename!r}"
        require_size(member.file_size, where)
        with _as_bad_input(where):
            data = self._bytes(member)
        # The quick count includes those inside strings, and nearly always settles it.
        if sum(map(data.count, (b",", b"[", b"{"))) > most_values(self._path):
            require_values(self._path, (1 for _ in _TO_VALUE.finditer(data)), _CONVERT)
        return parse_json(data, where)

    def _bytes(self, member: ZipInfo) -> bytes:
        """No more than the size that the member declares, whatever it holds."""
        if member.compress_type != _ZIP_ZSTANDARD:
            with self._file.open(member) as file:
                return file.read(member.file_size + 1)
        # Inspect writes a large member as several frames, and zipfile's backport reads only one.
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
def _as_bad_input(where: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise BadInput(
            f"{where}: the archive is damaged or cut short ({error}). Copy the log again, once "
            "its run has ended."
        ) from None


@contextmanager
def open_log(path: Path) -> Iterator[tuple[Any, Iterable[Any]]]:
    """The header and the samples, of an archive or of a log in JSON."""
    with path.open("rb") as start:
        zipped = start.read(len(ZIP)) == ZIP
    if not zipped:
        log = load_json(path)
        yield log, log.get("samples") or ()
        return
    with _as_bad_input(path):
        file = ZipFile(path)
    with file:
        archive = Archive(path, file)
        yield archive.header(), archive.samples()
