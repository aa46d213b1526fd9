"""Which of a stream's content was erased. Readers, the recorder and `verify` all ask here."""

from collections.abc import Iterable

from evalledger.ledger.events import ContentErased, Event, PiecesErased
from evalledger.ledger.format.leaves import Entry

ERASURE_TYPES = ContentErased.TYPE, PiecesErased.TYPE
# The name of the content in which a decision is explained.
REASON = "reason"


class Erasures:
    """The erasure events of one stream, and which pieces of content each destroyed."""

    def __init__(self, entries: Iterable[Entry[Event]] = ()) -> None:
        self.entries: list[Entry[Event]] = []
        # Those that destroy all of an episode's text.
        self.whole: list[Entry[Event]] = []
        self._named: dict[tuple[int, str], Entry[Event]] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry[Event]) -> None:
        event = entry.event
        if type(event) is ContentErased:
            self.entries.append(entry)
            self.whole.append(entry)
        elif type(event) is PiecesErased:
            self.entries.append(entry)
            for piece in event.pieces:
                self._named.setdefault((piece.seq, piece.name), entry)

    def of(self, entry: Entry[Event], name: str) -> Entry[Event] | None:
        """The event that erased a piece, if any did."""
        if name not in entry.content:
            return None
        if named := self._named.get((entry.seq, name)):
            return named
        later = (erasure for erasure in self.whole if erasure.seq > entry.seq)
        return None if entry.tier(name) == "public" else next(later, None)

    def named_by(self, erasure: Entry[Event]) -> list[tuple[int, str]]:
        """The `seq` and name of each piece that this erasure is the first to list."""
        return [piece for piece, entry in self._named.items() if entry.seq == erasure.seq]

    def absence(self, entry: Entry[Event], name: str) -> str:
        """Why a piece that the event names cannot be read."""
        return "erased" if self.of(entry, name) else "withheld"
