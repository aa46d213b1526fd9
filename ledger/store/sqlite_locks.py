"""Locks beside a SQLite ledger: an empty file each, held by an open write transaction.

SQLite's locking works on every system, and between threads as well as between processes.
"""

import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from evalledger.ledger.errors import Stopped
from evalledger.ledger.store.sqlite_files import create_file, error_code


class FileLocks:
    def __init__(self, ledger: Path) -> None:
        self._ledger, self._held = ledger, ExitStack()

    def take(self, key: int) -> bool:
        path = Path(f"{self._ledger}-lock-{key:016x}")
        while True:
            try:
                create_file(path, like=self._ledger)
                # A holder removes the file as it leaves, and a lock on that one keeps nobody out.
                with suppress(FileNotFoundError), ExitStack() as attempt:
                    before = path.stat().st_ino
                    connection = sqlite3.connect(path, timeout=0, isolation_level=None)
                    attempt.enter_context(closing(connection))
                    connection.execute("PRAGMA journal_mode = OFF")
                    connection.execute("BEGIN IMMEDIATE")
                    if path.stat().st_ino == before:
                        attempt.callback(_remove, path)
                        self._held.push(attempt.pop_all())
                        return True
            except (OSError, sqlite3.Error) as error:
                if error_code(error) == sqlite3.SQLITE_BUSY:
                    return False
                raise Stopped(
                    f"{path}: {error}. Check the disk's free space and the folder's permissions."
                ) from None

    def close(self) -> None:
        self._held.close()


def _remove(path: Path) -> None:
    """A file that stays behind, as after `kill -9`, locks nothing."""
    with suppress(OSError):
        path.unlink()
