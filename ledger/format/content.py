"""Free text, kept beside the log so that it can be withheld or erased while proofs hold.

A piece of content is one JSON value in ASCII. Its event names it as `TIER:HASH`, where HASH is
the SHA-256, in hex, of 32 random bytes followed by that JSON.
"""

import hashlib
import json
import os
import zlib
from typing import Any, Literal, NamedTuple

from evalledger.ledger.errors import BadInput, CheckFailed

Tier = Literal["public", "shared", "all"]
TIERS: tuple[Tier, ...] = ("public", "shared", "all")
SALT_BYTES = 32
MAX_CONTENT_BYTES = 256 * 2**20

compact_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Content(NamedTuple):
    """A value to record, serialised at once so that later changes cannot reach the record."""

    tier: Tier
    data: bytes

    @classmethod
    def of(cls, value: Any, tier: Tier = "shared") -> "Content":
        data = compact_json(value).encode()
        if len(data) > MAX_CONTENT_BYTES:
            raise BadInput(f"A text of {len(data):,} bytes is over {MAX_CONTENT_BYTES:,}.")
        return cls(tier, data)


class Sealed(NamedTuple):
    """A piece of content as it is stored: its salt, and its compressed JSON."""

    salt: bytes
    packed: bytes


def digest(salt: bytes, data: bytes) -> str:
    return hashlib.sha256(salt + data).hexdigest()


def seal(content: Content) -> tuple[str, Sealed]:
    """Salts and compresses content. Returns its name for the leaf, and what to store."""
    salt = os.urandom(SALT_BYTES)
    return f"{content.tier}:{digest(salt, content.data)}", Sealed(salt, zlib.compress(content.data))


def unseal(name: str, sealed: tuple[bytes, bytes]) -> bytes:
    """Returns stored content's JSON, if it has the hash in its name. No reader skips this."""
    (salt, packed), unpacker = sealed, zlib.decompressobj()
    try:
        data = unpacker.decompress(packed, MAX_CONTENT_BYTES + 1)
        # With a salt of any other length, the start of the text could be moved into it.
        whole = unpacker.eof and not unpacker.unused_data and len(salt) == SALT_BYTES
        small = len(data) <= MAX_CONTENT_BYTES
        if whole and small and digest(salt, data) == name.partition(":")[2]:
            return data
    except (zlib.error, TypeError):
        pass
    raise CheckFailed("stored content does not match the hash in its event")
