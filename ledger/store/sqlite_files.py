"""A SQLite ledger's files: making one, reading one that may not be written, and locks."""

import os
import shutil
import sqlite3
import stat
import threading
import time
import weakref
from contextlib import ExitStack, closing, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from evalledger.ledger.errors import Stopped

# For how long a reader tries again while writers come and go.
SETTLE_SECONDS = 10
# What SQLite tells a reader who meets a journal that is just being made or removed.
_PASSING = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PROTOCOL)

# Closing any handle on a file drops the process's locks on it, so no thread may open it meanwhile.
_creating = threading.Lock()


def error_code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def create_file(path: Path, like: Path | None = None) -> None:
    """Creates a missing file, for its owner alone or with the permissions of another."""
    with _creating, suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
        if like:
            with suppress(OSError):  # Some file systems have no permissions.
                path.chmod(stat.S_IMODE(like.stat().st_mode))


class _Copy:
    """A private copy, which is removed once nothing refers to it."""

    def __init__(self, original: Path) -> None:
        self.path = Path(mkdtemp(prefix="evalledger-"), "ledger.db")
        weakref.finalize(self, shutil.rmtree, self.path.parent, ignore_errors=True)
        with (
            closing(sqlite3.connect(f"{original.as_uri()}?immutable=1", uri=True)) as source,
            closing(sqlite3.connect(self.path)) as target,
        ):
            target.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            source.backup(target)


@lru_cache(maxsize=1)
def _copy_of(path: Path, version: object) -> _Copy:
    """The viewer opens the ledger for every request."""
    return _Copy(path)


def _version(path: Path) -> tuple[int, ...] | None:
    """None while there is a journal. Without one, the file changes only if this does."""
    return None if Path(f"{path}-wal").exists() else file_version(path)


def file_version(path: Path) -> tuple[int, ...]:
    """Differs after a write, even if the time of modification was set back."""
    found = path.stat()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def connect_read_only(path: Path, **options: Any) -> sqlite3.Connection:
    """Connects a reader who may not make the journal's files, so that no writer disturbs it.

    While those exist, SQLite's locks in them protect a reader. Otherwise nothing would keep a
    writer from changing pages in the middle of a read, so a copy is read.
    """
    deadline = time.monotonic() + SETTLE_SECONDS
    while True:
        version = _version(path)
        try:
            if version is None:
                if connection := _join_journal(path, options):
                    return connection
            else:
                copy = _copy_of(path, version)
                if _version(path) == version:
                    return sqlite3.Connection(f"{copy.path.as_uri()}?immutable=1", **options)
                _copy_of.cache_clear()
        except sqlite3.Error as error:
            passing = version is None and error_code(error) in _PASSING
            if _version(path) == version and (not passing or time.monotonic() > deadline):
                raise
        time.sleep(0.01)


def _join_journal(path: Path, options: dict[str, Any]) -> sqlite3.Connection | None:
    """None if the last writer had just taken the journal away."""
    with ExitStack() as stack:
        connection = sqlite3.Connection(f"{path.as_uri()}?mode=ro&readonly_shm=1", **options)
        stack.callback(connection.close)
        try:
            # From its first read on, a connection keeps the journal in place.
            connection.execute("PRAGMA schema_version").fetchall()
        except sqlite3.Error:
            if _remove_own_journal(path):
                return None
            raise
        stack.pop_all()
        return connection


def _remove_own_journal(path: Path) -> bool:
    """In a folder open to all, SQLite makes an empty one, to which the owner could not write."""
    journal = Path(f"{path}-wal")
    with suppress(OSError):
        found = journal.stat()
        if not found.st_size and path.stat().st_uid != found.st_uid == os.geteuid():
            journal.unlink()
            return True
    return False


class FileLocks:
    """Locks beside a ledger: an empty file each, held by an open write transaction.

    SQLite's locking works on every system, and between threads as well as between processes.
    """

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
