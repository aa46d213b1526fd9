"""Values as bytes and back, exactly, and the digest of the code that derives them."""

import hashlib
import io
import pickle
import sys
from dataclasses import is_dataclass
from datetime import datetime, timedelta, timezone
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

import evalledger.ledger
import evalledger.projections

_PLAIN: dict[tuple[str, str], type] = {
    (kind.__module__, kind.__name__): kind for kind in (datetime, timedelta, timezone, np.float64)
}
_CHECKSUM_BYTES = 32


class _Writer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.float64):
            return np.float64, (float(value),)
        if isinstance(value, datetime) and value.tzinfo and type(value.tzinfo) is not timezone:
            # pydantic has its own class for a fixed offset.
            return value.replace(tzinfo=timezone(value.utcoffset() or timedelta())).__reduce__()
        return NotImplemented


class _Reader(pickle.Unpickler):
    """Builds data and nothing else: it imports no module and calls no function."""

    def find_class(self, module: str, name: str) -> type:
        if (module, name) in _PLAIN:
            return _PLAIN[module, name]
        kind = getattr(sys.modules.get(module), name, None)
        if isinstance(kind, type) and _is_our_record(kind):
            return kind
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


def _is_our_record(kind: type) -> bool:
    ours = kind.__module__.startswith("evalledger.projections.")
    return ours and (issubclass(kind, tuple) or is_dataclass(kind))


def encode(key: str, value: object) -> bytes:
    """A value behind a checksum, which also ties it to its key."""
    file = io.BytesIO()
    _Writer(file).dump(value)
    return _checksum(key, file.getvalue()) + file.getvalue()


def decode(key: str, stored: object) -> Any:
    """The value that `encode` was given. Raises LookupError if this is not it."""
    if isinstance(stored, bytes):
        checksum, data = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == _checksum(key, data):
            try:
                return _Reader(io.BytesIO(data)).load()
            except pickle.UnpicklingError as error:
                raise LookupError(key) from error
    raise LookupError(key)


def _checksum(key: str, data: bytes) -> bytes:
    # With the code's digest, so that no class is ever filled with the fields of another version.
    return hashlib.sha256(code_digest() + key.encode() + data).digest()


@cache
def code_digest() -> bytes:
    """Of the source itself, since a checkout changes without changing its version."""
    import scipy  # type: ignore[import-untyped, unused-ignore]

    versions = sys.version, np.__version__, scipy.__version__, pydantic.VERSION
    digest = hashlib.sha256(repr(versions).encode())
    for folder in (*evalledger.ledger.__path__, *evalledger.projections.__path__):
        for file in sorted(Path(folder).rglob("*.py")):
            # An editor's lock file can be a link to nowhere.
            digest.update(hashlib.sha256(file.read_bytes()).digest() if file.is_file() else b"")
    return digest.digest()
