"""A ledger's database as another program sees it, whether it is a file or a URL."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg

from evalledger.ledger.store import schema
from evalledger.ledger.store.locations import is_url

REFUSED = (sqlite3.IntegrityError, psycopg.IntegrityError)


@contextmanager
def connected(location):
    """Gives `sql(statement, *values)`, which commits and returns the rows. A value is a `?`."""
    if is_url(location):
        connection, mark = psycopg.connect(location, autocommit=True), "%s"
    else:
        connection, mark = sqlite3.connect(location, isolation_level=None), "?"
        connection.execute("PRAGMA synchronous = OFF")

    def sql(statement, *values):
        cursor = connection.execute(statement.replace("?", mark), values)
        return cursor.fetchall() if cursor.description else None

    with closing(connection):
        yield sql


def query(location, statement, *values):
    with connected(location) as sql:
        return sql(statement, *values)


@contextmanager
def unguarded(location):
    """The same, with the triggers out of the way. They are as before afterwards."""
    triggers = [statement for statement in schema.SQLITE if "TRIGGER" in statement]
    with connected(location) as sql:
        if is_url(location):
            sql("SET session_replication_role = replica")
            yield sql
        else:
            for statement in triggers:
                sql(f"DROP TRIGGER {statement.split()[2]}")
            yield sql
            for statement in triggers:
                sql(statement)


def tamper(location, script):
    with unguarded(location) as sql:
        for statement in filter(str.strip, script.split(";")):
            sql(statement)


def stored(location):
    """All that is there, to compare or search: None if nothing at all was made."""
    if not is_url(location):
        return Path(location).read_bytes() if Path(location).exists() else None
    with connected(location) as sql:
        names = sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        rows = [sorted(sql(f"SELECT * FROM {name}")) for (name,) in sorted(names)]
    return repr(rows).encode() if rows else None
