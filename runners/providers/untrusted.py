"""Reading what a server sent, which may have any shape, without ever raising."""

import json
import math
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from evalledger.runners.files.json import loads

_MAX_TOKENS = 10**9
_MAX_LINE = 300
_CODE = re.compile(r"[\w.:/-]{1,64}", re.ASCII)
_MODEL_ID = re.compile(r"[ -~]{1,200}")

# A path of keys and indexes.
Place = tuple[str | int, ...]


@cache
def _decoder(not_finite: int | None) -> json.JSONDecoder:
    def finite(text: str) -> float | None:
        # JSON has no NaN or infinity, so a turn that held one could not be echoed.
        number = float(text)
        return number if math.isfinite(number) else not_finite

    return json.JSONDecoder(parse_float=finite, parse_constant=finite)


# Keys keep their order: a model writes a schema's properties in the order given.
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=dict)


def dump(value: Any) -> bytes:
    """Write compact ASCII JSON, in which even a lone surrogate can travel."""
    return _ENCODER.encode(value).encode("ascii")


def text_of(body: bytes) -> str:
    """Decode a body as UTF-8, replacing what is not."""
    return body.removeprefix(BOM_UTF8).decode(errors="replace")


def parse(body: bytes, not_finite: int | None = None) -> Any:
    """Parse a body as JSON, or return None.

    NaN and infinity are read as `not_finite`, so two results differ only where there was one.
    """
    try:
        return loads(text_of(body), _decoder(not_finite).decode)
    except ValueError:
        return None


def at(value: Any, *path: str | int) -> Any:
    """The value at a path of keys and indexes, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def texts_in(value: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Yield every text in a value, at any depth, with its path. Keys are no texts."""
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict | list | tuple):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(each, (*place, step))


def map_texts(change: Callable[[str], Any], value: Any) -> Any:
    """Copy a JSON value with every text in it changed. Keys stay as they are."""
    if isinstance(value, list):
        return [map_texts(change, each) for each in value]
    if isinstance(value, dict):
        return {key: map_texts(change, each) for key, each in value.items()}
    return change(value) if isinstance(value, str) else value


def code(value: Any) -> str | None:
    """Return the value if it is a short code, such as a finish reason."""
    return value if isinstance(value, str) and _CODE.fullmatch(value) else None


def model_id(value: Any) -> str | None:
    """Return the value if it can be a model's id."""
    return value if isinstance(value, str) and _MODEL_ID.fullmatch(value) else None


def tokens(value: Any) -> int | None:
    """Return the value if it can be a count of tokens."""
    sane = type(value) in (int, float) and 0 <= value <= _MAX_TOKENS and value == int(value)
    return int(value) if sane else None


def one_line(text: str) -> str:
    """One short line that is safe to print."""
    visible = "".join(each if each.isprintable() else " " for each in text[: 8 * _MAX_LINE])
    short = " ".join(visible.split())
    return short if len(short) <= _MAX_LINE else short[: _MAX_LINE - 3] + "..."
