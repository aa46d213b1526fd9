"""What someone who holds the database can do: rewrite history with every hash made to fit."""

import json

from evalledger.ledger.format.content import Content, Sealed, seal, unseal
from evalledger.ledger.proofs.merkle import Frontier
from support.databases import unguarded


def rewrite(location, type, edit, nth=0):
    """Calls `edit(data, texts)` on one event of a type, and repairs the tree and the head."""
    with unguarded(location) as sql:
        position, leaf = sql("SELECT position, leaf FROM events WHERE type = ? ORDER BY 1", type)[
            nth
        ]
        event = json.loads(leaf)
        rows = sql("SELECT * FROM content WHERE position = ?", position)
        texts = {n: json.loads(unseal(event["content"][n], Sealed(s, p))) for _, n, s, p in rows}
        edit(event["data"], texts)
        for name, value in texts.items():
            event["content"][name], sealed = seal(Content.of(value, event["content"][name][:-65]))
            update = "UPDATE content SET salt = ?, packed = ? WHERE position = ? AND name = ?"
            sql(update, *sealed, position, name)
        forged = json.dumps(event, separators=(",", ":")).encode()
        sql("UPDATE events SET leaf = ? WHERE position = ?", forged, position)
        rehash(sql)
    return position


def rehash(sql):
    tree = Frontier()
    for at, leaf in sql("SELECT position, leaf FROM events ORDER BY 1"):
        sql("UPDATE events SET nodes = ? WHERE position = ?", tree.append(leaf), at)
    sql("UPDATE head SET size = ?, root = ?, time = ?", at, tree.root(), json.loads(leaf)["time"])
