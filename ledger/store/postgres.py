"""A ledger in PostgreSQL: three tables in the first schema of the search path."""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from urllib.parse import unquote

from sqlalchemy import URL, Connection, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from evalledger.ledger.errors import BadInput, CheckFailed, EvalledgerError, Stopped
from evalledger.ledger.store import schema
from evalledger.ledger.store.database import Database, create, schema_faults
from evalledger.ledger.store.locations import display_name
from evalledger.ledger.store.postgres_locks import AdvisoryLocks

CONNECT_SECONDS = 10
# Up to the hosts, the hosts, and the rest. A password may hold any character but @.
_URL = re.compile(r"([^:]+://(?:[^:/@]*(?::[^@]*)?@)?)([^/?]*)(.*)", re.DOTALL)
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::(\d+))?")
# An arbitrary key for the advisory lock under which the tables are created.
_CREATING = 0x6576616C
_BEGIN_CREATING = (
    f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_CREATING})"
)

_OURS = "SELECT to_regclass(name) FROM unnest(ARRAY['head', 'events', 'content']) AS name"
# Everything that decides which rows a query gives, in a spelling that no server version changes.
_DESCRIBE = f"""
SELECT concat_ws(' ', relname, relkind, relpersistence, relrowsecurity, relhasrules,
  EXISTS (SELECT FROM pg_inherits WHERE inhparent = pg_class.oid))
FROM pg_class WHERE oid IN ({_OURS})
UNION ALL
SELECT concat_ws(' ', relname || '.' || attname, format_type(atttypid, NULL),
  (SELECT collname FROM pg_collation WHERE oid = attcollation))
FROM pg_attribute JOIN pg_class ON oid = attrelid
WHERE attrelid IN ({_OURS}) AND attnum > 0 AND NOT attisdropped
UNION ALL
SELECT concat_ws(' ', relname, indisunique, indisvalid, indpred IS NULL, indkey)
FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid IN ({_OURS})
UNION ALL
SELECT concat_ws(' ', tgname, tgenabled, tgtype, tgqual IS NULL, prosrc)
FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid WHERE tgrelid IN ({_OURS})
"""
# The server's counts of rows written, which can lag by some seconds. A table that is made again,
# truncated or altered shows at once.
_REVISION = f"""
SELECT oid, relfilenode, pg_stat_get_tuples_inserted(oid), pg_stat_get_tuples_updated(oid),
  pg_stat_get_tuples_deleted(oid),
  (SELECT string_agg(xmin::text, ' ' ORDER BY tgname) FROM pg_trigger WHERE tgrelid = pg_class.oid)
FROM pg_class WHERE oid IN ({_OURS}) ORDER BY oid
"""
_INDEXES = {
    "events_by_stream": ("events", "stream, seq"),
    "events_by_type": ("events", "type, stream"),
    "content_by_event": ("content", "position, name"),
}
# The keys come from the table's own rows, as the index leads to them.
_IN_ORDER = """
SELECT count(DISTINCT ctid) FILTER (WHERE in_order IS NOT FALSE), count(*) FROM (
  SELECT ctid, ({keys}) >= lag(({keys})) OVER (ORDER BY {keys}) AS in_order FROM {table}
) AS listed
"""


def _parsed(text: str) -> URL:
    """No message here quotes the URL: where it is malformed, any part may be the password."""
    if text.partition("://")[0] not in ("postgresql", "postgres", "postgresql+psycopg"):
        raise BadInput("A ledger is a file, or a URL that starts with postgresql://.")
    try:
        if text.partition("?")[0].count("@") > 1:
            raise ValueError
        return _with_hosts(text).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        raise BadInput(
            "The ledger's URL is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with any @ in the password as %40, or put the password in PGPASSWORD."
        ) from None


def _with_hosts(text: str) -> URL:
    """SQLAlchemy takes libpq's `HOST:PORT,HOST:PORT` only as parameters."""
    parts = _URL.fullmatch(text)
    if parts is None or "," not in parts[2]:
        return make_url(text)
    hosts, ports = [], []
    for each in parts[2].split(","):
        if not (found := _HOST.fullmatch(each)):
            raise ValueError
        hosts.append(unquote(found[1] or found[2]))
        ports.append(found[3] or "")
    url = make_url(parts[1] + parts[3])
    # Otherwise the first host that answers would do, even a standby that lags behind.
    wanted = {"target_session_attrs": "read-write"}
    return url.set(query={**wanted, **url.query, "host": ",".join(hosts), "port": ",".join(ports)})


def _connect_options(url: URL) -> dict[str, object]:
    return {
        "connect_timeout": url.query.get("connect_timeout", CONNECT_SECONDS),
        # A SQL_ASCII database would otherwise give bytes for text.
        "client_encoding": "utf8",
        # Behind a pooler, the next transaction may get a session that lacks a prepared statement.
        "prepare_threshold": None,
    }


class PostgreSQL(Database):
    # A reader works on what it has fetched, and the server would take that for idleness.
    BEGIN_READING = (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; "
        "SET LOCAL idle_in_transaction_session_timeout = 0"
    )
    # An acknowledged event is on disk, whatever the server's defaults are.
    BEGIN_WRITING = (
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on; "
        "SELECT FROM head FOR UPDATE"
    )

    def __init__(self, text: str, *, write: bool) -> None:
        url = _parsed(text)
        if find_spec("psycopg") is None:
            raise BadInput(
                "PostgreSQL needs its driver: install evalledger with the extra `postgres`."
            )
        self.name, self._write, self._opened = display_name(text), write, False
        self._secrets = [str(s) for s in (url.password, url.query.get("password")) if s]
        options = _connect_options(url)
        # The server may have closed a connection that lay idle during a long call.
        self._open(create_engine(url, connect_args=options, max_overflow=-1, pool_pre_ping=True))
        self._opened = True

    def _prepare(self) -> None:
        with self._explaining(), self._engine.begin() as connection:
            if self._write:
                connection.exec_driver_sql(_BEGIN_CREATING)
            # Not `to_regclass` alone, whose cache can miss what the lock's last holder made.
            if not (described := _described(connection)):
                if not self._write:
                    raise self._absent()
                create(connection, schema.POSTGRESQL)
                described = _described(connection)
            if not {"events.leaf bytea", "head.root bytea"} & described:
                raise self._foreign()

    def locks(self) -> AdvisoryLocks:
        return AdvisoryLocks(self._engine, self._explaining, self._longest_wait)

    def scrub(self) -> bool:
        """Dead rows, the write-ahead log and backups are the operator's to clear."""
        return True

    def faults(self, connection: Connection) -> Iterator[str]:
        wrong = list(schema_faults(_described(connection), schema.POSTGRESQL_DESCRIBED))
        yield from wrong or _index_faults(connection)

    def revision(self, connection: Connection) -> object:
        return tuple(map(tuple, connection.exec_driver_sql(_REVISION)))

    def _explain(self, error: BaseException | None) -> EvalledgerError:
        # The server's own words, without the statement that the driver quotes after them.
        primary = getattr(getattr(error, "diag", None), "message_primary", None)
        said = " ".join(str(primary or error).split()).rstrip(".")
        for secret in self._secrets:
            said = said.replace(secret, "***")
        code = getattr(error, "sqlstate", None) or "08"
        if code == "3F000":
            return BadInput(f"{self.name}: its schema does not exist. Make it with CREATE SCHEMA.")
        # Missing tables and columns, and corrupt data.
        if code in ("42P01", "42703", "42883") or code.startswith("XX"):
            return CheckFailed(f"{self.name} is damaged: {said}.")
        # A lost connection, a shutdown, a full disk, or a lock or transaction that timed out.
        if self._opened and code.startswith(("08", "25P03", "25P04", "40", "53", "55", "57", "58")):
            return Stopped(f"{self.name}: {said}. What was recorded before this is safe.")
        return BadInput(f"{self.name}: {said}.")


def _described(connection: Connection) -> set[str]:
    return set(connection.exec_driver_sql(_DESCRIBE).scalars())


def _index_faults(connection: Connection) -> list[str]:
    """An altered index hides rows from projections. `amcheck` would need a superuser."""

    def ask(query: str, *without: str) -> tuple[int, ...]:
        with connection.begin_nested() as savepoint:
            for way in without:
                connection.exec_driver_sql(f"SET LOCAL enable_{way} = off")
            found = tuple(connection.exec_driver_sql(query).one())
            savepoint.rollback()
        return found

    faults = []
    for name, (table, keys) in _INDEXES.items():
        (rows,) = ask(f"SELECT count(*) FROM {table}", "indexscan", "bitmapscan")
        listed = ask(
            _IN_ORDER.format(table=table, keys=keys), "seqscan", "sort", "incremental_sort"
        )
        if listed != (rows, rows):
            faults.append(f"the index {name} does not list each row once, in order")
    return faults
