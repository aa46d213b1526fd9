"""Reading a structured reply. The whole of it is one JSON object, or it is nothing."""

import json
import re
from typing import Any

from evalledger.ledger.events import MAX_SCORE
from evalledger.runners.providers.versions import RUNNER, Runner

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_BACKSLASH = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\(_?)')


def read_object(text: str, runner: Runner = RUNNER) -> dict[str, Any] | None:
    """Read the whole text as one object. A search for braces could find a quoted verdict."""
    text = text.strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    if runner.keeps_backslashes and "\\" in text:
        # LaTeX, a regular expression or a path. No quote changes its role, so no key can appear.
        # Before an underscore it is Markdown's escape, which some models put even in keys.
        text = _BACKSLASH.sub(lambda found: found[1] or found[2] or r"\\", text)
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len({key.casefold() for key, _ in pairs}) < len(pairs):
        raise ValueError("a key is given twice")
    return dict(pairs)


# Not strict, so that a line break typed inside a string is no fault.
_DECODER = json.JSONDecoder(object_pairs_hook=_unambiguous, strict=False)


def read_number(value: object) -> float | None:
    """Return the value if it is a number that a score can be: not a flag, text or NaN."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) <= MAX_SCORE else None


def closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    """A JSON Schema that providers' strict modes accept."""
    required = list(properties)
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }
