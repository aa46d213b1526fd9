"""Opening the database at a location: a SQLite file, or a PostgreSQL URL."""

from evalledger.ledger.store.database import Database
from evalledger.ledger.store.locations import Location, is_url
from evalledger.ledger.store.postgres import PostgreSQL
from evalledger.ledger.store.sqlite import SQLite


def open_database(location: Location, *, write: bool) -> Database:
    """Opens a SQLite file or a PostgreSQL URL. With `write`, a missing ledger is created."""
    if is_url(location):
        return PostgreSQL(str(location), write=write)
    return SQLite(location, write=write)
