"""What someone who holds the file can do: rewrite history with every hash made to fit."""

import json
import sqlite3
from contextlib import closing

from evalledger.ledger.content import Content, Sealed, seal, unseal
from evalledger.ledger.merkle import Frontier


def rewrite(path, type, edit, nth=0):
    """Calls `edit(data, texts)` on one event of a type, and repairs the tree and the head."""
    with closing(sqlite3.connect(path)) as database, database:
        triggers = database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
        triggers = triggers.fetchall()
        for name, _ in triggers:
            database.execute(f"DROP TRIGGER {name}")
        query = "SELECT position, leaf FROM events WHERE type = ? ORDER BY position"
        position, leaf = database.execute(query, [type]).fetchall()[nth]
        event = json.loads(leaf)
        rows = database.execute("SELECT * FROM content WHERE position = ?", [position]).fetchall()
        texts = {n: json.loads(unseal(event["content"][n], Sealed(s, p))) for _, n, s, p in rows}
        edit(event["data"], texts)
        for name, value in texts.items():
            event["content"][name], sealed = seal(Content.of(value, event["content"][name][:-65]))
            update = "UPDATE content SET salt = ?, packed = ? WHERE position = ? AND name = ?"
            database.execute(update, [*sealed, position, name])
        forged = json.dumps(event, separators=(",", ":")).encode()
        database.execute("UPDATE events SET leaf = ? WHERE position = ?", [forged, position])
        tree = Frontier()
        for at, leaf in database.execute("SELECT position, leaf FROM events ORDER BY 1").fetchall():
            update = "UPDATE events SET nodes = ? WHERE position = ?"
            database.execute(update, [tree.append(leaf), at])
        database.execute("UPDATE head SET root = ?", [tree.root()])
        for _, sql in triggers:
            database.execute(sql)
    return position
