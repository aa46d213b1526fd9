"""A large bundle's scratch database, kept in the user's cache for the next command.

It is encrypted with a key that is a hash of the bundle's bytes. So it tells nothing to anyone who
lacks the bundle, it is unreadable once the bundle is deleted, and a changed copy or one of another
bundle does not decrypt. Whatever goes wrong here, the bundle is simply unpacked.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from evalledger.ledger.bundle.archive import Archive
from evalledger.ledger.events.since import FORMAT
from evalledger.ledger.store import schema
from evalledger.ledger.store.cache_folder import private_cache

# A smaller bundle is unpacked in about a second.
MIN_BUNDLE_BYTES = 2 * 2**20
MAX_COPIES, MAX_IDLE_SECONDS = 3, 7 * 24 * 3600
_NONCE_BYTES, _TAG_BYTES, _CHUNK_BYTES = 12, 16, 2**20
# It comes before the bundle's bytes, since their plain hash may be published.
_PURPOSE = f"evalledger unpacked {FORMAT} {schema.SQLITE}".encode()


class UnpackedCopy:
    """The place of one bundle's copy: a nonce, the database in AES-GCM, and its tag."""

    def __init__(self, folder: Path, key: bytes) -> None:
        self._key, self._path = key, folder / hashlib.sha256(key).hexdigest()

    @classmethod
    def of(cls, archive: Archive) -> Self | None:
        """None for a small bundle, and where there is no cache."""
        if archive.size < MIN_BUNDLE_BYTES or not (folder := private_cache("bundles")):
            return None
        return cls(folder, archive.digest(_PURPOSE))

    def restore(self, database: Path) -> bool:
        """Writes the database to a new file. False, with no file, unless the copy is intact."""
        with suppress(OSError, InvalidTag, ValueError):
            with self._path.open("rb") as sealed, database.open("wb") as plain:
                self._decrypt(sealed, plain)
            os.utime(self._path)
            _drop_old(self._path.parent)
            return True
        database.unlink(missing_ok=True)
        return False

    def _decrypt(self, sealed: IO[bytes], plain: IO[bytes]) -> None:
        cipher = self._cipher(sealed.read(_NONCE_BYTES)).decryptor()
        size = os.fstat(sealed.fileno()).st_size - _NONCE_BYTES - _TAG_BYTES
        for done in range(0, size, _CHUNK_BYTES):
            plain.write(cipher.update(sealed.read(min(_CHUNK_BYTES, size - done))))
        cipher.finalize_with_tag(sealed.read())

    def keep(self, database: Path) -> None:
        """Replaces the copy with this closed database, if there is room for it."""
        nonce = os.urandom(_NONCE_BYTES)
        cipher = self._cipher(nonce).encryptor()
        # ValueError is for a database past the 64 GiB that GCM can take.
        with (
            suppress(OSError, ValueError),
            database.open("rb") as plain,
            NamedTemporaryFile(dir=self._path.parent) as sealed,
        ):
            sealed.write(nonce)
            while chunk := plain.read(_CHUNK_BYTES):
                sealed.write(cipher.update(chunk))
            sealed.write(cipher.finalize() + cipher.tag)
            sealed.flush()
            self._path.unlink(missing_ok=True)
            os.link(sealed.name, self._path)
        _drop_old(self._path.parent)

    def _cipher(self, nonce: bytes) -> Cipher[modes.GCM]:
        return Cipher(algorithms.AES(self._key), modes.GCM(nonce))


def _drop_old(folder: Path) -> None:
    with suppress(OSError):
        copies = sorted(((path.stat().st_mtime, path) for path in folder.iterdir()), reverse=True)
        for rank, (used, path) in enumerate(copies):
            if rank >= MAX_COPIES or time.time() - used > MAX_IDLE_SECONDS:
                path.unlink()
