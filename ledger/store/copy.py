"""Copying a ledger byte for byte, so that the copy has the same root."""

from contextlib import closing

from sqlalchemy import insert, select, update

from evalledger.ledger.errors import BadInput
from evalledger.ledger.store.connect import open_database
from evalledger.ledger.store.locations import Location
from evalledger.ledger.store.queries import read_head
from evalledger.ledger.store.schema import content, events, head
from evalledger.ledger.store.snapshot import Snapshot

BATCH_ROWS = 1000


def copy_ledger(source: Snapshot, location: Location) -> None:
    """Copies a ledger in one transaction, so that an interrupted copy can be repeated."""
    with closing(open_database(location, write=True)) as database, database.writing() as target:
        if read_head(target).size:
            raise BadInput(f"{database.name} already holds a ledger. Name a new one.")
        for table in (events, content):
            query = select(table).order_by(table.c.position).execution_options(yield_per=BATCH_ROWS)
            for rows in source.connection.execute(query).mappings().partitions():
                target.execute(insert(table), [dict(row) for row in rows])
        target.execute(update(head), read_head(source.connection)._asdict())
