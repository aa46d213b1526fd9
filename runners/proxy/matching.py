"""Which recorded request a harness's new request repeats.

Two requests match if they are equal apart from the order of JSON keys and two things that Inspect
draws afresh on every run. Each mask is as narrow as it can be: a looser one gives one item's reply
to another.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

from evalledger.projections.state.calls import WireRequest, body_text

# A request as it is matched: JSON, with the keys `address`, `method`, `path`, `query` and `body`.
Request = dict[str, Any]

_GRADER_OPENINGS = (
    "You are assessing a submitted answer on a given task based on a criterion.",
    "You are comparing a submitted answer to an expert answer on a given question.",
)
_GRADER_CODE = re.compile(r"contains the code (\([0-9a-f]{8}\))")
_GEMINI_TOOL_PARTS = ("functionCall", "functionResponse")
_WORD = re.compile(r"\w+|\S")
# Characters shown before and after the place at which two values part.
_BEFORE, _AFTER = 30, 50


def normalised(request: WireRequest) -> Request:
    """The request without its headers, and without what varies between runs."""
    try:
        content = {"body": _masked(json.loads(request.body), {})}
    except (ValueError, RecursionError):
        content = {"bytes": body_text(request.body)}
    query = sorted(request.query.split("&"), key=lambda pair: pair.partition("=")[0])
    place = {"address": request.upstream, "method": request.method, "path": request.path}
    return place | {"query": "&".join(query)} | content


def key(request: Request) -> bytes:
    """A digest that requests share exactly if they match."""
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).digest()


def _masked(value: Any, tool_ids: dict[str, int], under: str = "") -> Any:
    if isinstance(value, str):
        return _without_grader_code(value)
    if isinstance(value, list):
        return [_masked(each, tool_ids) for each in value]
    if not isinstance(value, dict):
        return value
    masked = {name: _masked(value[name], tool_ids, name) for name in sorted(value)}
    # Gemini gives a tool call no id, so Inspect invents one.
    if under in _GEMINI_TOOL_PARTS and isinstance(id := value.get("id"), str):
        masked["id"] = tool_ids.setdefault(id, len(tool_ids))
    return masked


def _without_grader_code(text: str) -> str:
    """Inspect's model graders mark their fields with a random code, which they announce first."""
    if text.lstrip().startswith(_GRADER_OPENINGS) and (code := _GRADER_CODE.search(text)):
        return text.replace(code[1], "(code)")
    return text


def words(request: Request) -> set[tuple[str, str]]:
    """Each word with its place. Requests that share more of them are nearer."""
    return {(place, word) for place, text in _leaves(request) for word in _WORD.findall(text)}


def differences(recorded: Request, sent: Request) -> Iterator[str]:
    """A line for each value that is not the same in both."""
    old, new = dict(_leaves(recorded)), dict(_leaves(sent))
    for place in old | new:
        if old.get(place) != new.get(place):
            yield f"{place}: {contrast(old.get(place), new.get(place))}"


def contrast(recorded: str | None, now: str | None) -> str:
    """Two texts, each cut to the place at which they part."""
    at = len(commonprefix([recorded or "", now or ""]))  # noqa: RUF071

    def excerpt(text: str | None) -> str:
        if text is None:
            return "nothing"
        start, end = max(at - _BEFORE, 0), at + _AFTER
        return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")

    return f"recorded {excerpt(recorded)}, now {excerpt(now)}"


def _leaves(value: Any, place: str = "") -> Iterator[tuple[str, str]]:
    if value and isinstance(value, dict):
        for name, each in value.items():
            yield from _leaves(each, f"{place}.{name}" if place else name)
    elif value and isinstance(value, list):
        for index, each in enumerate(value):
            yield from _leaves(each, f"{place}[{index}]")
    else:
        yield place, json.dumps(value, ensure_ascii=False)
