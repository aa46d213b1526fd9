"""Advisory locks in PostgreSQL, held by an open transaction on a connection of their own.

A session's locks would outlive their process behind a pooler such as PgBouncer. A transaction's
do not, and it holds no snapshot between statements, so it does not delay vacuuming.
"""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, cast

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

# A statement this often keeps every idle time-out away.
HEARTBEAT_SECONDS = 0.25
# The server frees the locks of a machine that has been silent for this long.
SILENT_SECONDS = 60
# Waiting this long to begin a transaction means that a pooler has no connection to spare.
STARVED_SECONDS = 0.5
# How long the locks' connection is then left to the pool.
PAUSE_SECONDS = 10


class AdvisoryLocks:
    """Holds locks, and keeps their connection alive from a thread."""

    def __init__(
        self,
        engine: Engine,
        explaining: Callable[[], AbstractContextManager[None]],
        longest_wait: Callable[[], float],
    ) -> None:
        self._engine, self._explaining, self._longest_wait = engine, explaining, longest_wait
        self._keys: list[int] = []
        self._connection: Connection | None = None
        self._pooled = False
        self._turn, self._closed = threading.Lock(), threading.Event()
        self._heart = threading.Thread(target=self._keep, daemon=True)
        self._heart.start()

    def take(self, key: int) -> bool:
        with self._turn, self._explaining():
            if taken := _try(self._connected(), key):
                self._keys.append(key)
            return taken

    def close(self) -> None:
        self._closed.set()
        self._heart.join()
        self._let_go()

    def _connected(self) -> Connection:
        """Another may have taken a lock in a gap. A stream still accepts only one writer."""
        if self._connection is None:
            self._connection = connection = self._engine.connect()
            connection.exec_driver_sql(
                "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; "
                f"SET LOCAL idle_in_transaction_session_timeout = '{SILENT_SECONDS}s'"
            )
            # A pooler greets its clients with a process id of its own making.
            greeted = cast(Any, connection.connection.driver_connection).info.backend_pid
            self._pooled = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar() != greeted
            for key in self._keys:
                _try(connection, key)
        return self._connection

    def _keep(self) -> None:
        pause = HEARTBEAT_SECONDS
        while not self._closed.wait(pause):
            with self._turn:
                pause = HEARTBEAT_SECONDS
                try:
                    if (self._keys or self._connection) and self._starves_the_writer():
                        self._let_go()
                        pause = PAUSE_SECONDS
                except DBAPIError:
                    self._let_go()

    def _starves_the_writer(self) -> bool:
        """Also the heartbeat. A wait for the head lock is no fault of the pool."""
        connection = self._connected()
        if self._pooled and self._longest_wait() > STARVED_SECONDS:
            query = "SELECT NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted)"
            return bool(connection.exec_driver_sql(query).scalar())
        connection.exec_driver_sql("SELECT")
        return False

    def _let_go(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(DBAPIError):
                connection.close()


def _try(connection: Connection, key: int) -> bool:
    return bool(connection.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock({key:d})").scalar())
