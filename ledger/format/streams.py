"""The aggregate: one stream of events, with one writer at a time."""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast

from evalledger.ledger.errors import CheckFailed, Erased, Withheld
from evalledger.ledger.events import Event
from evalledger.ledger.format.content import Content, Sealed, seal, unseal
from evalledger.ledger.format.erasures import REASON, Erasures
from evalledger.ledger.format.leaves import Entry, encode

E = TypeVar("E", bound=Event)

LEDGER_STREAM = "ledger"
NAMES_STREAM = "names"
RESTATEMENTS_STREAM = "restatements"


def publication_stream(name: str) -> str:
    return f"publication/{name}"


def rules_stream(label: str) -> str:
    return f"rules/{label}"


def battery_stream(name: str) -> str:
    return f"battery/{name}"


def model_stream(name: str) -> str:
    return f"model/{name}"


def subject_stream(name: str) -> str:
    return f"subject/{name}"


def signal_stream(subject: str) -> str:
    return f"signals/{subject}"


def cosignature_streams(run: str | None) -> str:
    """What the streams of a run's cosignatures are under. Each writer has one of its own."""
    return f"cosignatures/run/{run}" if run else "cosignatures/ledger"


def run_stream(run: str) -> str:
    return f"run/{run}"


def episode_stream(run: str, number: int) -> str:
    return f"run/{run}/{number}"


def locate(stream: str) -> tuple[str | None, int | None]:
    """The run and the episode that a stream belongs to, as far as it does."""
    kind, _, rest = stream.partition("/")
    if kind != "run":
        return None, None
    run, _, number = rest.partition("/")
    return run, int(number) if number.isdecimal() else None


class Stream:
    """Events numbered from 1. Two writers that both add number N conflict, and one is refused."""

    def __init__(
        self,
        id: str,
        entries: Iterable[Entry[Event]] = (),
        sealed: Mapping[tuple[int, str], Sealed] | None = None,
    ) -> None:
        self.id = id
        self.entries = list(entries)
        self.version = len(self.entries)
        self._sealed = dict(sealed or {})
        self._saved = self.version
        # For a copy in which events are derived again: the stream as it is on record.
        self.original: Stream | None = None
        self.erasures = Erasures(self.entries)

    @classmethod
    def after(cls, id: str, version: int) -> "Stream":
        """A stream to which to add after this many events, without holding them."""
        stream = cls(id)
        stream.version = version
        return stream

    def record(self, event: E, **content: Content) -> Entry[E]:
        """Adds an event with its content. It is pending until the stream is committed."""
        seq, names, sealed = self.version + 1, {}, {}
        for name, piece in content.items():
            names[name], sealed[name] = seal(piece)
        unstamped = encode(self.id, seq, event, names)
        self.version = seq
        for name in sealed:
            self._sealed[seq, name] = sealed[name]
        entry = Entry(self.id, seq, event, names, "", 0, unstamped, sealed)
        self.entries.append(entry)
        self.erasures.add(entry)
        return entry

    def record_once(self, event: Event, **content: Content) -> None:
        """Adds an event unless the stream has it, as a derived one may on resuming."""
        if not any(entry.event == event for entry in self.of(type(event))):
            self.record(event, **content)

    def pending(self) -> list[Entry[Event]]:
        """What is not saved yet. It outlasts a failed commit, or the next would leave a gap."""
        return self.entries[self._saved :]

    def mark_saved(self, seq: int) -> None:
        self._saved = seq

    def only(self, keep: Callable[[Event], bool]) -> "Stream":
        """A copy without the other events, in which to derive them again. It is never saved."""
        kept = (entry for entry in self.entries if keep(entry.event))
        copy = Stream(self.id, kept, self._sealed)
        copy.version, copy.erasures = self.version, Erasures(self.erasures.entries)
        copy.original = self
        return copy

    def of(self, kind: type[E]) -> Iterator[Entry[E]]:
        """The entries of one type of event."""
        return (cast("Entry[E]", entry) for entry in self.entries if type(entry.event) is kind)

    def at(self, seq: int) -> Entry[Event]:
        """The entry with this number."""
        # A narrowed bundle has only some of a stream of definitions.
        index = bisect_left(self.entries, seq, key=lambda entry: entry.seq)
        if index == len(self.entries) or self.entries[index].seq != seq:
            raise CheckFailed(f"The record refers to event {seq} of {self.id}, which it lacks.")
        return self.entries[index]

    def read_bytes(self, entry: Entry[Event], name: str) -> bytes | None:
        """A piece of content, or None where there is none, or it is withheld or erased."""
        sealed = self._sealed.get((entry.seq, name))
        if sealed is None or name not in entry.content:
            return None
        try:
            return unseal(entry.content[name], sealed)
        except CheckFailed as error:
            raise CheckFailed(f"Event {entry.seq} of {self.id}: {error}. Run `verify`.") from error

    def read(self, entry: Entry[Event], name: str) -> Any:
        """A piece of content as a JSON value, or None as for `read_bytes`."""
        data = self.read_bytes(entry, name)
        return None if data is None else json.loads(data)

    def absence(self, entry: Entry[Event], name: str) -> str:
        return self.erasures.absence(entry, name)

    def reason(self, entry: Entry[Event]) -> str:
        """Why a decision was made, for people to read."""
        reason: str | None = self.read(entry, REASON)
        return f"[{self.absence(entry, REASON)}]" if reason is None else reason

    def require(self, entry: Entry[Event], name: str) -> Any:
        """Reads a piece of content, or raises Erased or Withheld."""
        if (value := self.read(entry, name)) is not None:
            return value
        needs = f"This needs the {name} of {self.id}"
        if self.erasures.of(entry, name):
            raise Erased(f"{needs}, which was erased.")
        raise Withheld(f"{needs}, which the bundle withholds.")
