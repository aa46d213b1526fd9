"""The cache's SQLite file: values by key, committed with the position that they were derived at."""

from collections.abc import Mapping
from pathlib import Path

from eventsourcing.persistence import Tracking
from eventsourcing.sqlite import SQLiteCursor, SQLiteDatastore, SQLiteTrackingRecorder

# Past this, the values that were written first are dropped.
MAX_BYTES = 256 * 2**20
# Measuring again is better than a long wait for another process.
LOCK_SECONDS = 1

_PUT = "INSERT OR REPLACE INTO derived VALUES (?, ?, ?)"
_TOO_LARGE = (
    "SELECT (page_count - freelist_count) * page_size > ? AND EXISTS (SELECT * FROM derived) "
    "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_DROP_OLDER_HALF = (
    "DELETE FROM derived WHERE rowid IN "
    "(SELECT rowid FROM derived ORDER BY rowid LIMIT (SELECT count(*) / 2 + 1 FROM derived))"
)
_DROP_UNUSED_TRACKING = (
    "DELETE FROM tracking WHERE application_name != ? "
    "AND application_name NOT IN (SELECT ledger FROM derived)"
)


class CacheRecorder(SQLiteTrackingRecorder):
    """Each ledger is one upstream application, under a name of its own."""

    def __init__(self, path: Path) -> None:
        super().__init__(SQLiteDatastore(path.as_uri(), lock_timeout=LOCK_SECONDS))

    def construct_create_table_statements(self) -> list[str]:
        return [
            *super().construct_create_table_statements(),
            "CREATE TABLE IF NOT EXISTS derived "
            "(ledger TEXT NOT NULL, key TEXT NOT NULL, value BLOB, PRIMARY KEY (ledger, key))",
        ]

    def select(self, ledger: str, key: str) -> object:
        """What is stored under a key, or None."""
        with self.datastore.transaction(commit=False) as cursor:
            cursor.execute("SELECT value FROM derived WHERE ledger = ? AND key = ?", (ledger, key))
            row = cursor.fetchone()
            return row[0] if row else None

    def insert(self, tracking: Tracking, values: Mapping[str, bytes], *, restart: bool) -> None:
        """Stores the values and the position together. `restart` first drops the ledger's others.

        Raises IntegrityError, and stores nothing, if another process has got further.
        """
        ledger = tracking.application_name
        with self.datastore.transaction(commit=True) as cursor:
            if restart:
                cursor.execute("DELETE FROM derived WHERE ledger = ?", (ledger,))
                cursor.execute("DELETE FROM tracking WHERE application_name = ?", (ledger,))
            cursor.executemany(_PUT, [(ledger, key, value) for key, value in values.items()])
            if self._max_tracking_id(ledger, cursor) != tracking.notification_id:
                self._insert_tracking(cursor, tracking)
            self._trim(cursor)

    def _trim(self, cursor: SQLiteCursor) -> None:
        while _too_large(cursor):
            cursor.execute(_DROP_OLDER_HALF)
            cursor.execute(_DROP_UNUSED_TRACKING, (self.table_migration_identifier,))


def _too_large(cursor: SQLiteCursor) -> bool:
    cursor.execute(_TOO_LARGE, (MAX_BYTES,))
    return bool(cursor.fetchone()[0])
