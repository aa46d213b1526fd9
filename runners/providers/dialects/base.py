"""What the APIs have in common, in writing a request and in reading a reply."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from evalledger.runners.providers.types import Outcome, Reply, Tool, ToolCall
from evalledger.runners.providers.untrusted import at

# Why `params` cannot hold a key. Each API adds its own names for the same things.
CONVERSATION = "the battery supplies the conversation; use `system` for a system prompt"
TOOLS = "the battery supplies the tools"
WHOLE = "replies are read whole"
ONE_REPLY = "only one reply is read; use `repeats` for more"
RESERVED = {"model": "set `model` beside `params`", "stream": WHOLE, "tools": TOOLS}

_EXPLANATIONS: Mapping[Outcome, str] = {
    "truncated": "the reply was cut off; raise the token cap in `params`",
    "blocked": "the provider's filter withheld the reply",
    "error": "the server gave up part-way through the reply",
    "unknown": "the finish reason is missing or not a known one",
    "empty": "the reply has no visible text",
    "malformed": "the provider could not read the model's tool call or structured reply",
}
_ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls", "max_tool_calls", "toolConfig")
# These hold the reply's schema beside settings of the user's, such as effort.
_SHARED = ("text", "output_config")


def bearer(given: Mapping[str, str], key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def with_params(body: dict[str, Any], params: Mapping[str, Any]) -> dict[str, Any]:
    """Providers refuse settings about tools in a request that has none."""
    unwanted = () if "tools" in body else _ABOUT_TOOLS
    wanted = {name: value for name, value in params.items() if name not in unwanted}
    for name in _SHARED:
        if name in body and isinstance(wanted.get(name), dict):
            wanted[name] = body[name] | wanted[name]
    return body | wanted


def declared(tool: Tool, schema_key: str) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, schema_key: tool.parameters}


def named_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": "reply", "schema": schema, "strict": _is_closed(schema)}


def _is_closed(schema: Any) -> bool:
    """Strict mode is refused unless every object requires all its properties and no others."""
    if isinstance(schema, list | tuple):
        return all(map(_is_closed, schema))
    if not isinstance(schema, Mapping):
        return True
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    ):
        return False
    return all(map(_is_closed, schema.values()))


def of_type(parts: Any, kind: str) -> list[Any]:
    return [part for part in parts if at(part, "type") == kind] if isinstance(parts, list) else []


def joined(parts: Iterable[Any], key: str) -> str:
    return "".join(text for part in parts if isinstance(text := at(part, key), str))


def text_in(parts: Any, kind: str, key: str) -> str:
    return joined(of_type(parts, kind), key)


def shapeless(outcome: Outcome, finish: str | None) -> Reply:
    """A reply without a readable message, which only an abnormal finish explains."""
    if outcome in ("answered", "unknown"):
        return Reply("malformed", finish=finish, error="the reply has no message", retry=True)
    return settle(outcome, finish)


def settle(
    outcome: Outcome,
    finish: str | None,
    native: Any = None,
    text: str = "",
    calls: Iterable[ToolCall] = (),
    refusal: Any = None,
) -> Reply:
    """`outcome` is what the finish reason says. Only after a normal one does content count."""
    if outcome == "answered" and isinstance(refusal, str) and refusal.strip():
        outcome, text = "refused", refusal
    made = tuple(calls) if outcome == "answered" else ()
    if outcome == "answered" and not made and not text.strip():
        outcome = "empty"
    retry = outcome in ("error", "malformed")
    error = _EXPLANATIONS.get(outcome)
    return Reply(outcome, text, finish, error=error, retry=retry, native=native, calls=made)


def overruled(reply: Reply, outcome: Outcome, finish: str | None) -> Reply:
    """The same reply, where something else in the response shows how it really ended."""
    settled = settle(outcome, finish, reply.native, reply.text, reply.calls)
    return replace(settled, served=reply.served, usage=reply.usage)


def with_text(reply: Reply, text: str) -> Reply:
    """The same reply with less text, which may leave it empty."""
    reply = replace(reply, text=text)
    return overruled(reply, "answered", reply.finish) if reply.outcome == "answered" else reply
