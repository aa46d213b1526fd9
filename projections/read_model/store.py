"""The user's cache folder. Whatever goes wrong in it, the caller only finds nothing there."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from eventsourcing.persistence import IntegrityError, OperationalError, PersistenceError, Tracking
from platformdirs import user_cache_dir

from evalledger.projections.read_model.encoding import decode
from evalledger.projections.read_model.recorder import CacheRecorder

VARIABLE, OFF = "EVALLEDGER_CACHE", "off"
_FILE = "derived.db"
# The file is locked, full or read-only, or another process is ahead. None of that is damage.
_PASSING = OSError, sqlite3.OperationalError, OperationalError, IntegrityError


def cache_folder() -> Path | None:
    """Where the cache is, or None if it is turned off."""
    named = os.environ.get(VARIABLE) or user_cache_dir("evalledger")
    return None if named == OFF else Path(named).expanduser().absolute() / "read-model"


class Store:
    """One ledger's part of the cache. After any failure it is empty, and stores nothing."""

    def __init__(self, folder: Path, ledger: str) -> None:
        self._folder, self._ledger = folder, ledger
        self._recorder: CacheRecorder | None = None
        with self._tolerant():
            if _make_private(folder):
                (folder / _FILE).touch(0o600)
                self._recorder = CacheRecorder(folder / _FILE)
                self._recorder.create_table()

    def position(self) -> int | None:
        """How far the ledger has been followed."""
        with self._tolerant():
            position = self._recorder and self._recorder.max_tracking_id(self._ledger)
            return position if isinstance(position, int) else None
        return None

    def get(self, key: str) -> Any:
        """Raises LookupError unless the key has a value that is intact."""
        stored = None
        with self._tolerant():
            stored = self._recorder and self._recorder.select(self._ledger, key)
        return decode(key, stored)

    def save(self, position: int, values: Mapping[str, bytes], *, restart: bool) -> None:
        with self._tolerant():
            if self._recorder:
                self._recorder.insert(Tracking(self._ledger, position), values, restart=restart)

    def close(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            recorder.datastore.close()

    @contextmanager
    def _tolerant(self) -> Iterator[None]:
        try:
            yield
        except _PASSING:
            self.close()
        except (sqlite3.Error, PersistenceError, UnicodeError):
            # The file is damaged. The next process makes a new one.
            self.close()
            for ending in ("", "-wal", "-shm"):
                with suppress(OSError):
                    (self._folder / f"{_FILE}{ending}").unlink()


def _make_private(folder: Path) -> bool:
    """False for a folder in which someone else could read figures, or leave some."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = folder.stat()
    return found.st_uid == os.getuid() and not found.st_mode & 0o077
