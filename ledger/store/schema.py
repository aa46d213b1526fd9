"""The tables. Only `leaf` and the content are the record: every other column is an index."""

from sqlalchemy import column, table

head = table("head", *map(column, ["format", "size", "root", "time"]))
# `nodes` holds the hash of each subtree that the leaf completes, its own first.
events = table("events", *map(column, ["position", "stream", "seq", "type", "leaf", "nodes"]))
content = table("content", *map(column, ["position", "name", "salt", "packed"]))
# In a narrowed bundle's scratch database, the stream and type of an event that is only its hash.
HIDDEN = ""


def _refuse(change: str, name: str) -> str:
    return (
        f"CREATE TRIGGER {name}_no_{change.lower()} BEFORE {change} ON {name} "
        "BEGIN SELECT RAISE(ABORT, 'nothing recorded is changed'); END"
    )


# Spelled out, because `verify` compares this text with what the file holds.
SQLITE = (
    "CREATE TABLE head (format INTEGER NOT NULL, size INTEGER NOT NULL, root BLOB NOT NULL, "
    "time TEXT NOT NULL)",
    "CREATE TABLE events (position INTEGER PRIMARY KEY, stream TEXT NOT NULL, "
    "seq INTEGER NOT NULL, type TEXT NOT NULL, leaf BLOB NOT NULL, nodes BLOB NOT NULL)",
    "CREATE UNIQUE INDEX events_by_stream ON events (stream, seq)",
    "CREATE INDEX events_by_type ON events (type, stream)",
    "CREATE TABLE content (position INTEGER NOT NULL, name TEXT NOT NULL, salt BLOB NOT NULL, "
    "packed BLOB NOT NULL)",
    "CREATE UNIQUE INDEX content_by_event ON content (position, name)",
    _refuse("UPDATE", "events"),
    _refuse("DELETE", "events"),
    _refuse("UPDATE", "content"),
)

_REFUSAL = (
    "BEGIN RAISE integrity_constraint_violation USING MESSAGE = 'nothing recorded is changed'; END"
)

# Streams sort bytewise, so that a run's episodes are one range of the index.
POSTGRESQL = (
    "CREATE TABLE head (format integer NOT NULL, size bigint NOT NULL, root bytea NOT NULL, "
    "time text NOT NULL) WITH (fillfactor = 10)",
    'CREATE TABLE events (position bigint PRIMARY KEY, stream text COLLATE "C" NOT NULL, '
    'seq bigint NOT NULL, type text COLLATE "C" NOT NULL, leaf bytea NOT NULL, '
    "nodes bytea NOT NULL)",
    *(statement for statement in SQLITE if " INDEX events_" in statement),
    'CREATE TABLE content (position bigint NOT NULL, name text COLLATE "C" NOT NULL, '
    "salt bytea NOT NULL, packed bytea NOT NULL)",
    *(statement for statement in SQLITE if " INDEX content_" in statement),
    f"CREATE OR REPLACE FUNCTION evalledger_refuse() RETURNS trigger LANGUAGE plpgsql "
    f"AS $${_REFUSAL}$$",
    "CREATE TRIGGER events_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON events "
    "EXECUTE FUNCTION evalledger_refuse()",
    "CREATE TRIGGER content_no_change BEFORE UPDATE OR TRUNCATE ON content "
    "EXECUTE FUNCTION evalledger_refuse()",
)

# The same, as `verify` finds it in the catalogue.
POSTGRESQL_DESCRIBED = (
    *(f"{name} r p f f f" for name in ("head", "events", "content")),
    "head.format integer",
    "head.size bigint",
    "head.root bytea",
    "head.time text default",
    "events.position bigint",
    "events.stream text C",
    "events.seq bigint",
    "events.type text C",
    "events.leaf bytea",
    "events.nodes bytea",
    "content.position bigint",
    "content.name text C",
    "content.salt bytea",
    "content.packed bytea",
    "events_pkey t t t 1",
    "events_by_stream t t t 2 3",
    "events_by_type f t t 4 2",
    "content_by_event t t t 1 2",
    f"events_no_change O 58 t {_REFUSAL}",
    f"content_no_change O 50 t {_REFUSAL}",
)
