"""The tables. Only `leaf` and the content are the record: every other column is an index."""

from sqlalchemy import column, table

head = table("head", *map(column, ["format", "size", "root", "time"]))
# `nodes` holds the hash of each subtree that the leaf completes, its own first.
events = table("events", *map(column, ["position", "stream", "seq", "type", "leaf", "nodes"]))
content = table("content", *map(column, ["position", "name", "salt", "packed"]))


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
