"""Opening the database, and its two kinds of transaction."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, QueuePool, create_engine, insert, select
from sqlalchemy.exc import DBAPIError, IntegrityError

from evalledger.ledger import schema
from evalledger.ledger.errors import BadInput, CheckFailed, EvalledgerError, Stopped
from evalledger.ledger.events import FORMAT
from evalledger.ledger.leaves import UPGRADE
from evalledger.ledger.merkle import Frontier

# SQLite is unfair between writers, so a wait of some seconds is normal.
BUSY_SECONDS = 120
# A reader may stay for hours, so scrubbing gives up early and says so.
SCRUB_SECONDS = 5


class IsBundle(BadInput):
    """Not a database, but a reader can still open it."""


def starts_as_zip(path: Path) -> bool:
    """Never ask this of an open database: closing any handle on it drops the process's locks."""
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


class Database:
    def __init__(self, location: str | os.PathLike[str], *, write: bool) -> None:
        self.name = os.fspath(location)
        if "://" in self.name:
            raise BadInput("The ledger must be a file: this release opens no database by URL.")
        self._path, self._write = Path(location).resolve(), write
        if self._path.is_dir():
            raise BadInput(f"{self.name} is a folder. Name the ledger's file with --ledger.")
        if not write and not self._path.exists():
            raise BadInput(
                f"There is no ledger at {self.name}. Name one with --ledger or EVALLEDGER_LEDGER, "
                "or record one with `run`, `import` or `demo`."
            )
        if write and not self._path.parent.is_dir():
            raise BadInput(f"{self.name}: there is no folder {self._path.parent}. Make it first.")
        # SQLite takes a file of one byte for an empty one.
        if self._path.exists() and self._path.stat().st_size == 1:
            raise self._foreign()
        if write and self._path.exists() and not os.access(self._path, os.W_OK):
            Database(location, write=False).close()  # A bundle gets its own message.
            raise BadInput(f"{self.name} is read-only. Check the file's permissions.")
        self._engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1
        )
        self._writer = threading.Lock()
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _connect(self) -> sqlite3.Connection:
        uri = self._path.as_uri()
        if not self._write:
            writable = os.access(self._path, os.W_OK) and os.access(self._path.parent, os.W_OK)
            # A connection that may write tidies the journal's files away when it closes. Where
            # none can be made, SQLite has to be told that nobody else is writing.
            journal = Path(f"{self._path}-wal").exists()
            uri += "?mode=rw" if writable else "?mode=ro" if journal else "?immutable=1"
        connection = sqlite3.connect(
            uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        # Text that is not UTF-8 has to reach the checks, which can say where it is.
        connection.text_factory = lambda text: text.decode(errors="surrogateescape")
        connection.execute("PRAGMA trusted_schema = OFF")
        connection.execute("PRAGMA synchronous = FULL" if self._write else "PRAGMA query_only = ON")
        return connection

    def _prepare(self) -> None:
        with self.reading() as connection:
            try:
                blank = _is_blank(connection)
            except UnicodeDecodeError as error:  # SQLite's complaint quotes the damaged schema.
                raise CheckFailed(f"{self.name} is damaged: its schema is malformed.") from error
        if blank and self._write:
            with self._explaining(), self._engine.connect() as connection:
                _start_journal(connection)
            with self.writing() as connection:
                if _is_blank(connection):
                    _create(connection)
        with self.reading() as connection:
            if not _is_ledger(connection):
                raise self._foreign()
            self.require_format(connection.scalar(select(schema.head.c.format)))

    def _foreign(self) -> BadInput:
        return BadInput(f"{self.name} is not a ledger. Name another file with --ledger.")

    def require_format(self, found: object) -> None:
        if isinstance(found, int) and found > FORMAT:
            raise BadInput(
                f"{self.name} has format {found}, from a newer release; this one reads formats "
                f"up to {FORMAT}. {UPGRADE}"
            )

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One unchanging view, whatever is appended meanwhile."""
        with self._explaining(), self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Holds the head lock. What was written is on disk when this ends."""
        with self._writer, self._explaining(), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def scrub(self) -> bool:
        """Leaves no deleted byte in the file or its journal. False if a reader prevented that."""
        with self._writer, self._explaining(), self._engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {SCRUB_SECONDS * 1000}")
            busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
        return not busy

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except DBAPIError as error:
            raise self._explain(error.orig) from error

    def _explain(self, error: BaseException | None) -> EvalledgerError:
        code = _code(error)
        if code == sqlite3.SQLITE_NOTADB and starts_as_zip(self._path):
            return IsBundle(
                f"{self.name} is a bundle, which can only be read. Name a ledger with --ledger."
            )
        if code == sqlite3.SQLITE_NOTADB:
            return self._foreign()
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
            return BadInput(f"{self.name}: {error}. Check the file's and the folder's permissions.")
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY):
            return Stopped(f"{self.name}: {error}. What was recorded before this is safe.")
        return CheckFailed(f"{self.name} is damaged: {error}.")

    def close(self) -> None:
        self._engine.dispose()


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
            if _code(error.orig) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _create(connection: Connection) -> None:
    for statement in schema.SQLITE:
        connection.exec_driver_sql(statement)
    empty = {"format": FORMAT, "size": 0, "root": Frontier().root(), "time": ""}
    connection.execute(insert(schema.head), empty)
