"""A ledger in one SQLite file."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, QueuePool, create_engine
from sqlalchemy.exc import DBAPIError

from evalledger.ledger.errors import BadInput, CheckFailed, EvalledgerError, Stopped
from evalledger.ledger.store import schema
from evalledger.ledger.store.database import Database, create, schema_faults
from evalledger.ledger.store.locations import Location
from evalledger.ledger.store.sqlite_files import (
    FileLocks,
    connect_read_only,
    create_file,
    error_code,
    file_version,
)

# SQLite is unfair between writers, so a wait of some seconds is normal.
BUSY_SECONDS = 120
# A reader may stay for hours, so scrubbing gives up early and says so.
SCRUB_SECONDS = 5


class IsBundle(BadInput):
    """The file is a bundle and not a database. A reader can still open it."""


def starts_as_zip(path: Path) -> bool:
    """Whether a file is a ZIP. Never ask of an open database: closing it drops its locks."""
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


class SQLite(Database):
    BEGIN_READING = "BEGIN"
    BEGIN_WRITING = "BEGIN IMMEDIATE"

    def __init__(self, location: Location, *, write: bool) -> None:
        self.name = os.fspath(location)
        self._path, self._write, self._opened = Path(location).resolve(), write, False
        if self._path.is_dir():
            raise BadInput(f"{self.name} is a folder. Name the ledger's file with --ledger.")
        if not write and not self._path.exists():
            raise self._absent()
        if write and not self._path.parent.is_dir():
            raise BadInput(f"{self.name}: there is no folder {self._path.parent}. Make it first.")
        if self._path.exists() and not os.access(self._path, os.R_OK):
            raise BadInput(
                f"{self.name}: its permissions do not let you read it. Its owner can share it "
                "with chmod, or give you a bundle."
            )
        # SQLite takes a file of one byte for an empty one.
        if self._path.exists() and self._path.stat().st_size == 1:
            raise self._foreign()
        if write and self._path.exists() and not os.access(self._path, os.W_OK):
            SQLite(location, write=False).close()  # A bundle gets its own message.
            raise BadInput(f"{self.name} is read-only. Check the file's permissions.")
        if write:
            # SQLite gives the journal's files the same permissions, and reports a failure here.
            with suppress(OSError):
                create_file(self._path)
        self._open(
            create_engine("sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1)
        )
        self._opened = True

    def _connect(self) -> sqlite3.Connection:
        options: dict[str, Any] = {
            "uri": True,
            "timeout": BUSY_SECONDS,
            "isolation_level": None,
            "check_same_thread": False,
        }
        connection: sqlite3.Connection
        if self._write or all(os.access(path, os.W_OK) for path in (self._path, self._path.parent)):
            # Even for a reader: the last such connection to close tidies the journal away.
            connection = sqlite3.connect(f"{self._path.as_uri()}?mode=rw", **options)
        else:
            connection = connect_read_only(self._path, **options)
        # Text that is not UTF-8 has to reach the checks, which can say where it is.
        connection.text_factory = lambda text: text.decode(errors="surrogateescape")
        connection.execute("PRAGMA trusted_schema = OFF")
        # On macOS a plain fsync leaves the data in the drive's cache. Elsewhere this does nothing.
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute("PRAGMA synchronous = FULL" if self._write else "PRAGMA query_only = ON")
        return connection

    def _prepare(self) -> None:
        with self.reading() as connection:
            try:
                blank = _is_blank(connection)
            except UnicodeDecodeError as error:  # SQLite's complaint quotes the damaged schema.
                raise CheckFailed(f"{self.name} is damaged: its schema is malformed.") from error
        if blank and not self._write:
            raise self._absent()
        if blank:
            with self._explaining(), self._engine.connect() as connection:
                _start_journal(connection)
            with self.writing() as connection:
                if _is_blank(connection):
                    create(connection, schema.SQLITE)
        with self.reading() as connection:
            if not _is_ledger(connection):
                raise self._foreign()

    def locks(self) -> FileLocks:
        return FileLocks(self._path)

    def close(self) -> None:
        if self._write and self._opened:
            self._opened = False
            # SQLite moves the journal into the file only if no other program has it open.
            with suppress(DBAPIError), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
        super().close()

    def scrub(self) -> bool:
        """Leaves no deleted byte in the file or its journal. False if a reader prevented that."""
        with self._writer, self._explaining(), self._engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {SCRUB_SECONDS * 1000}")
            busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
        return not busy

    def faults(self, connection: Connection) -> Iterator[str]:
        # An altered index hides rows from projections and from nothing else, not even quick_check.
        for message in connection.exec_driver_sql("PRAGMA integrity_check(5)").scalars():
            if message != "ok":
                yield f"SQLite's integrity check: {message}"
        found = connection.exec_driver_sql(
            "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL "
            "AND name NOT IN ('sqlite_stat1', 'sqlite_stat4')"
        )
        yield from schema_faults(set(found.scalars()), schema.SQLITE)

    def revision(self, connection: Connection) -> object:
        file, journal = None, None
        with suppress(FileNotFoundError):
            file = file_version(self._path)
            # Readers make an empty journal, and take it away again.
            if (found := Path(f"{self._path}-wal").stat()).st_size:
                journal = found.st_size, found.st_mtime_ns
        return file, journal

    def _explain(self, error: BaseException | None) -> EvalledgerError:
        code = error_code(error)
        if code == sqlite3.SQLITE_NOTADB and starts_as_zip(self._path):
            return IsBundle(
                f"{self.name} is a bundle, which can only be read. Name a ledger with --ledger."
            )
        if code == sqlite3.SQLITE_NOTADB:
            return self._foreign()
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
            return BadInput(f"{self.name}: {error}. Check the file's and the folder's permissions.")
        # Where the journal's index cannot grow, a full disk shows as an I/O error.
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return Stopped(
                f"{self.name}: {error}. Check the disk's free space. What was recorded before "
                "this is safe."
            )
        if code == sqlite3.SQLITE_BUSY:
            return Stopped(f"{self.name}: {error}. What was recorded before this is safe.")
        return CheckFailed(f"{self.name} is damaged: {error}.")


def _is_blank(connection: Connection) -> bool:
    return not connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar()


def _is_ledger(connection: Connection) -> bool:
    """Other programs have tables of these names. A damaged ledger may have lost one."""
    query = "SELECT name FROM pragma_table_info(?)"
    return any(
        set(table.c.keys()) <= set(connection.exec_driver_sql(query, (table.name,)).scalars())
        for table in (schema.head, schema.events)
    )


def _start_journal(connection: Connection) -> None:
    """SQLite's own timeout does not cover this, and two writers may create a ledger at once."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        except DBAPIError as error:
            if error_code(error.orig) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
