"""The cache's file. Whatever goes wrong with it, the caller only finds nothing there."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from eventsourcing.persistence import IntegrityError, OperationalError, PersistenceError, Tracking

from evalledger.projections.read_model.encoding import decode
from evalledger.projections.read_model.recorder import CacheRecorder

_FILE = "derived.db"
# The file is locked, full or read-only, or another process is ahead. None of that is damage.
_PASSING = OSError, sqlite3.OperationalError, OperationalError, IntegrityError


class Store:
    """One ledger's part of the cache. After any failure it is empty, and stores nothing."""

    def __init__(self, folder: Path, ledger: str) -> None:
        self._folder, self._ledger = folder, ledger
        self._recorder: CacheRecorder | None = None
        with self._tolerant():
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
