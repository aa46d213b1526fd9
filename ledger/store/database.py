"""What the two kinds of database have in common: transactions to read and write, and locks."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import ClassVar, Protocol

from sqlalchemy import Connection, Engine, insert, select
from sqlalchemy.exc import DBAPIError, IntegrityError

from evalledger.ledger.errors import BadInput, EvalledgerError
from evalledger.ledger.events.since import FIRST_FORMAT, FORMAT
from evalledger.ledger.format.leaves import UPGRADE
from evalledger.ledger.proofs.merkle import Frontier
from evalledger.ledger.store import schema

_NEW_HEAD = {"format": FIRST_FORMAT, "size": 0, "root": Frontier().root(), "time": ""}


class NoLedger(BadInput):
    """There is no ledger at the location yet. A writer would create one."""


class Locks(Protocol):
    """A holder of named, advisory locks, which end with their process."""

    def take(self, key: int) -> bool:
        """Takes a lock, or returns False at once if another holds it."""

    def close(self) -> None:
        """Gives up all that were taken."""


def lock_key(*names: str) -> int:
    """The number of a named lock. It fits PostgreSQL's bigint."""
    return int.from_bytes(sha256(ascii(names).encode()).digest()[:8]) >> 1


class Database(ABC):
    """An open ledger's database. SQLite and PostgreSQL fill in what differs."""

    BEGIN_READING: ClassVar[str]
    # Takes the head lock.
    BEGIN_WRITING: ClassVar[str]
    # For messages: it holds no password.
    name: str
    _write: bool

    def _open(self, engine: Engine) -> None:
        self._engine, self._writer = engine, threading.Lock()
        # By thread, since when it has been waiting for a transaction to begin.
        self._waiting: dict[int, float] = {}
        try:
            self._prepare()
            with self.reading() as connection:
                self.require_format(connection.scalar(select(schema.head.c.format)))
                # The tables come before the first event, and a writer may die between the two.
                if not self._write and _is_empty(connection):
                    raise self._absent()
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def _prepare(self) -> None:
        """Creates the tables if that is wanted, and refuses what is no ledger."""

    @abstractmethod
    def _explain(self, error: BaseException | None) -> EvalledgerError: ...

    @abstractmethod
    def scrub(self) -> bool:
        """Clears what it can of deleted content. False if a reader prevented that."""

    @abstractmethod
    def faults(self, connection: Connection) -> Iterator[str]:
        """What is wrong with the database itself, apart from its rows."""

    @abstractmethod
    def revision(self, connection: Connection) -> object:
        """A value that differs after any write, even one that leaves the head as it was."""

    @abstractmethod
    def locks(self) -> Locks:
        """A new holder of locks, which has none yet."""

    def _foreign(self) -> BadInput:
        return BadInput(f"{self.name} is not a ledger. Name another with --ledger.")

    def _absent(self) -> NoLedger:
        return NoLedger(
            f"There is no ledger at {self.name}. Name one with --ledger or EVALLEDGER_LEDGER, "
            "or record one with `run`, `import` or `demo`."
        )

    def require_format(self, found: object) -> None:
        """Refuses a ledger whose format is newer than this release."""
        if isinstance(found, int) and found > FORMAT:
            raise BadInput(
                f"{self.name} has format {found}, from a newer release; this one reads formats "
                f"up to {FORMAT}. {UPGRADE}"
            )

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A read transaction: one unchanging view, whatever is appended meanwhile."""
        with self._transaction(self.BEGIN_READING) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A write transaction under the head lock. It is on disk when this ends."""
        with self._writer, self._transaction(self.BEGIN_WRITING) as connection:
            yield connection
            connection.commit()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        thread = threading.get_ident()
        self._waiting[thread] = time.monotonic()
        try:
            with self._explaining(), self._engine.connect() as connection:
                connection.exec_driver_sql(begin)
                del self._waiting[thread]
                yield connection
        finally:
            self._waiting.pop(thread, None)

    def _longest_wait(self) -> float:
        now = time.monotonic()
        return now - min(self._waiting.copy().values(), default=now)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except DBAPIError as error:
            raise self._explain(error.orig) from None

    def close(self) -> None:
        self._engine.dispose()


def _is_empty(connection: Connection) -> bool:
    """As `create` leaves it. A ledger that was emptied later is damaged, not absent."""
    if [row._asdict() for row in connection.execute(select(schema.head).limit(2))] != [_NEW_HEAD]:
        return False
    return connection.scalar(select(schema.events.c.position).limit(1)) is None


def create(connection: Connection, statements: Iterable[str]) -> None:
    """Creates the tables of an empty ledger."""
    for statement in statements:
        connection.exec_driver_sql(statement)
    connection.execute(insert(schema.head), _NEW_HEAD)


def schema_faults(found: set[str], expected: Iterable[str]) -> Iterator[str]:
    """Describes each difference between a database's schema and the expected one."""
    for part in sorted(found.symmetric_difference(expected)):
        yield f"the schema {'has gained' if part in found else 'lacks'}: {part}"
