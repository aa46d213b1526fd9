"""Tool calls as a model wrote them, and whether they fit the tools on offer."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from evalledger.runners.providers.types import Tool, ToolCall
from evalledger.runners.providers.untrusted import at, dump, one_line, parse

FILLED_ID = "filled_"
_TYPES: Mapping[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def with_ids(parts: list[Any], key: str, body: Any, kind: str | None = None) -> list[Any]:
    """Gives each call (a part of this `kind`) that lacks one an id, which its result can name."""
    lacking = {
        index
        for index, part in enumerate(parts)
        if isinstance(part, dict)
        and kind in (None, part.get("type"))
        and not (isinstance(part.get(key), str) and part[key])
    }
    stem = FILLED_ID + hashlib.sha256(dump(body)).hexdigest()[:16] if lacking else ""
    return [
        part | {key: f"{stem}_{index}"} if index in lacking else part
        for index, part in enumerate(parts)
    ]


def arguments_in(given: Any) -> Any:
    """Parse arguments that travel as JSON inside a string. None if that is not JSON."""
    if not isinstance(given, str):
        return given
    text = given.encode(errors="backslashreplace")  # A lone surrogate becomes its JSON escape.
    value = parse(text)
    return value if value == parse(text, not_finite=0) else None


def fault_in(call: ToolCall, tools: Sequence[Tool]) -> str | None:
    """Why a call cannot be run. Until this has passed it, its fields may hold any JSON."""
    if not tools:
        return "the reply calls a tool, and none was offered"
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        return one_line(f"the reply calls a tool that was not offered: {call.name}")
    if not isinstance(call.arguments, dict):
        return f"the arguments for `{tool.name}` are not a JSON object"
    for name in tool.parameters.get("required", ()):
        if name not in call.arguments:
            return f"the call to `{tool.name}` lacks the argument `{name}`"
    for name, schema in tool.parameters.get("properties", {}).items():
        wanted = schema.get("type", ()) if isinstance(schema, Mapping) else ()
        kinds = [wanted] if isinstance(wanted, str) else wanted
        value = at(call.arguments, name)
        if name in call.arguments and kinds and not any(_is_a(kind, value) for kind in kinds):
            return f"the argument `{name}` of `{tool.name}` is not of type {' or '.join(kinds)}"
    return None


def _is_a(kind: str, value: Any) -> bool:
    whole = kind == "integer" and isinstance(value, float) and value.is_integer()
    return whole or type(value) in _TYPES.get(kind, ())
