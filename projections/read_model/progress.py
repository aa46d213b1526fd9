"""How far a ledger has been followed, and when each of its runs last changed."""

import secrets
from collections.abc import Mapping
from typing import NamedTuple

from evalledger.ledger.format.erasures import ERASURE_TYPES
from evalledger.ledger.format.streams import locate
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.ledger.store.tail import recorded_after


class Point(NamedTuple):
    """A point in one history. The Merkle root stands for every event up to there."""

    size: int
    root: str

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Point":
        return cls(snapshot.size, snapshot.root().hex())


class Progress(NamedTuple):
    """What following the log from `start` to `end` has shown. No erasure lies between them."""

    # In every key, so that starting again leaves no earlier value within reach.
    token: str
    start: Point
    end: Point
    # For each run with an event after `start`, a point after which it has none.
    changed: Mapping[str, Point]
    # When the ledger's file was last written, if it is a file.
    written: int | None

    @classmethod
    def starting_at(cls, present: Point, written: int | None) -> "Progress":
        return cls(secrets.token_hex(16), present, present, {}, written)

    def unchanged_since(self, run: str) -> Point:
        """A point at which the run's streams held just what they hold at `end`."""
        return self.changed.get(run, self.start)

    def caught_up(self, snapshot: Snapshot, written: int | None) -> "Progress | None":
        """The progress at the snapshot's end, or None where nothing derived so far still holds."""
        if self.end.size > snapshot.size or Point.of(snapshot.as_of(self.end.size)) != self.end:
            return None
        if self.end.size == snapshot.size:
            # A file that was written and gained no event was edited, or restored from a backup.
            return self if written == self.written else None
        runs, erased = set(), False
        for stream, kind in recorded_after(snapshot, self.end.size):
            runs.add(locate(stream)[0])
            erased |= kind in ERASURE_TYPES
        # An erasure changes what can be read at earlier points too.
        if erased:
            return None
        end = Point.of(snapshot)
        changed = {**self.changed, **{run: end for run in runs if run is not None}}
        return self._replace(end=end, changed=changed, written=written)
