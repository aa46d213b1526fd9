"""Opening a ledger or a bundle for reading."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from evalledger.ledger.bundle.load import open_bundle
from evalledger.ledger.bundle.selection import Narrowing
from evalledger.ledger.store.connect import open_database
from evalledger.ledger.store.database import NoLedger
from evalledger.ledger.store.locations import Location, is_url
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.ledger.store.sqlite import IsBundle


@contextmanager
def open_snapshot(location: Location, *, reuse: bool = False) -> Iterator[Snapshot]:
    """Opens a ledger as it stands, or a bundle. This never creates or changes either.

    With `reuse`, a large bundle is not unpacked again. Whatever verifies one leaves it off.
    """
    with ExitStack() as stack:
        try:
            database = stack.enter_context(closing(open_database(location, write=False)))
            bundle = None
        except IsBundle:
            database, bundle = stack.enter_context(open_bundle(Path(location), reuse=reuse))
        connection = stack.enter_context(database.reading())
        snapshot = replace(Snapshot.of(database, connection), bundle=bundle)
        if bundle and bundle.manifest.narrowed:
            Narrowing(snapshot, bundle.manifest).require_whole(bundle.path)
        yield snapshot


def ledger_exists(location: Location) -> bool:
    """Whether there is anything to read. A writer that was killed at once may leave nothing."""
    if not is_url(location) and not (Path(location).is_file() and Path(location).stat().st_size):
        return False
    try:
        with closing(open_database(location, write=False)):
            return True
    except NoLedger:
        return False
    except IsBundle:
        return True
