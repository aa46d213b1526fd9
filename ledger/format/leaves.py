"""The mapper between events and leaves.

A leaf is one line of ASCII JSON, and those exact bytes are what the tree hashes:

    {"time":"…Z","type":"judge.scored","v":1,"stream":"run/…/0","seq":5,"data":{…},"content":{…}}
"""

import json
import os
import re
from binascii import hexlify
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from json.encoder import encode_basestring_ascii as quoted
from typing import Annotated, Any, Generic, NotRequired, TypeVar, cast

from pydantic import (
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import REGISTRY, Event
from evalledger.ledger.format.content import Sealed, Tier, compact_json

MAX_LEAF_BYTES = 16 * 2**20
TIME_PATTERN = r"^[0-9-]{10}T[0-9:]{8}\.[0-9]{6}Z$"
# From this format on, a leaf without content has a salt.
SALTED_SINCE = 2
UPGRADE = "Upgrade evalledger to open it."

E = TypeVar("E", bound=Event, covariant=True)
Data = TypeVar("Data")


@with_config(ConfigDict(extra="forbid", strict=True))
class Envelope(TypedDict, Generic[Data]):
    time: Annotated[str, StringConstraints(pattern=TIME_PATTERN)]
    type: str
    v: int
    stream: str
    seq: int
    data: Data
    content: NotRequired[
        dict[str, Annotated[str, StringConstraints(pattern=r"^(public|shared|all):[0-9a-f]{64}$")]]
    ]
    salt: NotRequired[Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]]


@dataclass(slots=True)
class Entry(Generic[E]):
    """An event in its stream. It gets its time and position when it is appended."""

    stream: str
    seq: int
    event: E
    content: Mapping[str, str]
    time: str = ""
    position: int = 0
    # Until it is appended: its leaf without the time, and the content that goes with it.
    unstamped: bytes = field(default=b"", repr=False)
    sealed: Mapping[str, Sealed] | None = field(default=None, repr=False)

    def tier(self, name: str) -> Tier:
        return cast(Tier, self.content[name].partition(":")[0])

    @property
    def private(self) -> list[str]:
        """The names of the content that can be withheld or erased."""
        return [name for name in self.content if self.tier(name) != "public"]

    @property
    def originator_id(self) -> str:
        return self.stream

    @property
    def originator_version(self) -> int:
        return self.seq


# Leaves are spelled as by `json`. Pydantic is several times quicker, but differs in what is not
# printable ASCII, in exponents, and in numbers under 0.0001. One class first makes a quick search.
_SPELLED_OTHERWISE = re.compile(rb"[0-9\x7f-\xff](?:(?<![0-9])|e|\.0000)")


@cache
def _writer(kind: type[Event]) -> tuple[bytes, Callable[..., bytes]]:
    """What the leaves of a type have in common: their outline, and how their data is written."""
    outline = b'{"type":"%s","v":%d,' % (kind.TYPE.encode(), kind.version())
    return outline + b'"stream":%s,"seq":%d,"data":%s%s}', kind.__pydantic_serializer__.to_json


def encode(stream: str, seq: int, event: Event, content: Mapping[str, str]) -> bytes:
    """Serialises an event as a leaf that lacks only its time."""
    outline, write = _writer(type(event))
    data = write(event, exclude_none=True)
    if _SPELLED_OTHERWISE.search(data):
        data = compact_json(event.model_dump(mode="json", exclude_none=True)).encode()
    names = ""
    if content:
        names = ",".join([f"{quoted(name)}:{quoted(each)}" for name, each in content.items()])
        names = f',"content":{{{names}}}'
    unstamped = outline % (quoted(stream).encode(), seq, data, names.encode())
    if len(unstamped) > MAX_LEAF_BYTES - 100:
        raise BadInput(f"A {event.TYPE} event is over the limit of {MAX_LEAF_BYTES:,} bytes.")
    return unstamped


def timestamp(moment: datetime) -> str:
    """Formats a time in UTC at a fixed width, so that times compare as text."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def stamp(unstamped: bytes, time: str) -> bytes:
    """Completes a leaf from `encode` with its time."""
    return b'{"time":"%s",%s' % (time.encode(), unstamped[1:])


def salted(leaf: bytes) -> bytes:
    """Adds a random salt, or a grade's few values could each be tried against the leaf's hash."""
    return b'%s,"salt":"%s"}' % (leaf[:-1], hexlify(os.urandom(16)))


def guessable(leaf: bytes) -> bool:
    """Whether a leaf has neither a salt nor the hash of salted content."""
    return {"salt", "content"}.isdisjoint(json.loads(leaf))


_OPENING = re.compile(rb'\{"time":"[^"]*","type":"([^"]{1,99})","v":([0-9]{1,9}),')


@cache
def _reader(opening: tuple[bytes, ...]) -> tuple[str, int, Callable[[bytes], Envelope[Event]]]:
    """Knowing the type first, a leaf is parsed and validated in one pass."""
    name, version = opening[0].decode(errors="replace"), int(opening[1])
    kind = REGISTRY.get(name)
    if kind is None or not 1 <= version <= kind.version():
        raise CheckFailed(f"unknown type of event {name!r}, version {version}")
    data: Any = kind
    # The last validator that is added runs first.
    for upcast in reversed(kind.UPCASTS[version - 1 :]):
        data = Annotated[data, BeforeValidator(upcast)]
    return name, version, TypeAdapter(Envelope[data]).validator.validate_json


def decode(leaf: bytes, position: int = 0) -> Entry[Event]:
    """Reads the event in a leaf, upcast to the present version of its type."""
    # SQLite hands back whatever was put into a column.
    if type(leaf) is not bytes:
        raise CheckFailed("the event is not stored as bytes")
    if not (opening := _OPENING.match(leaf)):
        raise CheckFailed("not a well-formed event (it does not start with its time, type and v)")
    name, version, read = _reader(opening.groups())
    try:
        envelope = read(leaf)
        datetime.fromisoformat(time := envelope["time"])
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise CheckFailed(f"not a well-formed event ({place}: {problem['msg']})") from error
    except ValueError as error:
        raise CheckFailed(f"not a well-formed event (time: {error})") from error
    if envelope["type"] != name or envelope["v"] != version:
        raise CheckFailed("not a well-formed event (it has two types)")
    content = envelope.get("content", {})
    return Entry(envelope["stream"], envelope["seq"], envelope["data"], content, time, position)
