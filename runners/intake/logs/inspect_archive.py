"""An Inspect `.eval` file: a ZIP archive of JSON members, deflated or in Zstandard."""

import copy
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import zstandard

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.archives import most_values, require_values, zip_members
from evalledger.runners.files.json import load_json, parse_json, require_size
from evalledger.runners.files.text import head_of

HEADERS = ("header.json", "_journal/start.json")
ZIP = b"PK\x03\x04"
_CONVERT = "If it is a real log, import it after `inspect log convert --to json`."
# Each value follows a comma or an opening bracket. This matches up to the next outside a string.
_TO_VALUE = re.compile(rb'(?:[^",\[{]++|"(?:[^"\\]++|\\.?)*+"?)*+[,\[{]?')
_ZIP_ZSTANDARD = 93
_DAMAGE = (BadZipFile, EOFError, NotImplementedError, OSError, zlib.error, zstandard.ZstdError)


def _member_json(path: Path, archive: ZipFile, member: ZipInfo) -> Any:
    """Read a member within the limits on unpacking."""
    where = f"{path}, member {member.filename!r}"
    require_size(member.file_size, where)
    with _as_bad_input(where):
        data = _member_bytes(archive, member)
    # The quick count includes those inside strings, and nearly always settles it.
    if sum(map(data.count, (b",", b"[", b"{"))) > most_values(path):
        require_values(path, (1 for _ in _TO_VALUE.finditer(data)), _CONVERT)
    return parse_json(data, where)


def _member_bytes(archive: ZipFile, member: ZipInfo) -> bytes:
    """No more than the size that the member declares, whatever it holds."""
    if member.compress_type != _ZIP_ZSTANDARD:
        with archive.open(member) as file:
            return file.read(member.file_size + 1)
    # Inspect writes a large member as several frames, and zipfile's backport reads only one.
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = ZIP_STORED, member.compress_size
    del packed.CRC
    with archive.open(packed) as file:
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
    if head_of(path, len(ZIP)) != ZIP:
        log = load_json(path)
        yield log, log.get("samples") or ()
        return
    with _as_bad_input(path):
        archive = ZipFile(path)
    with archive:
        # A sample that was run again is appended under the same name, and the last one counts.
        members = zip_members(path, archive, _CONVERT, own_method=_ZIP_ZSTANDARD)
        # A run that never ended has only the header with which it started.
        headers = [members[name] for name in HEADERS if name in members]
        if not headers:
            raise BadInput(f"{path}: the archive has no {HEADERS[0]}. Copy the log again.")
        samples = (
            m for n, m in members.items() if n.startswith("samples/") and n.endswith(".json")
        )
        read = partial(_member_json, path, archive)
        yield read(headers[0]), map(read, samples)
