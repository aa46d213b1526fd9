"""A `Dialect` says how one model API writes a request and reads a reply.

A new API is a module in this package, and a line in `DIALECTS` in `__init__.py`:

    def write(name, model, request):
        messages = [{"role": turn.role, "text": turn.text} for turn in request.turns]
        body = {"model": model.model, "system": request.system, "messages": messages}
        return base.with_params(body, model.params)

    def read(body, context):
        finish, text = code(body.get("stop")), body.get("text")
        outcome = finishes.outcome_of(finish, {"done": "answered"}, context.runner)
        if not isinstance(text, str):
            return base.shapeless(outcome, finish)
        return base.settle(outcome, finish, text=text)

    DIALECT = base.Dialect(write, read, "https://api.example.com/v1", lambda model: "/chat")

Both functions are pure, since replay calls them again. Keys, retries, error statuses, redaction
and recording are the same for every API, and are done elsewhere.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from evalledger.runners.providers.settings import ModelSettings, Paths
from evalledger.runners.providers.types import Outcome, Reply, Request, Tool, ToolCall
from evalledger.runners.providers.untrusted import at
from evalledger.runners.providers.versions import Runner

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
    """Return the header that sends a key as a bearer token."""
    return {"authorization": f"Bearer {key}"} if key else {}


class ReadContext(NamedTuple):
    """What reading a reply may depend on, besides its body."""

    runner: Runner
    params: Mapping[str, Any]
    paths: Paths | None


@dataclass(frozen=True)
class Dialect:
    """One model API. Only the first four fields are needed by most."""

    # The JSON to send, given the model's name in the study.
    write: Callable[[str, ModelSettings, Request], dict[str, Any]]
    # Reads the JSON of a 2xx response. It may have any shape, and this must never raise.
    read: Callable[[Any, ReadContext], Reply]
    # The default for a model's `base_url`.
    base_url: str = ""
    # What follows `base_url`. Without this, `base_url` is the whole URL.
    path: Callable[[ModelSettings], str] | None = None
    # The API's own headers, given the user's and the key.
    headers: Callable[[Mapping[str, str], str | None], dict[str, str]] = bearer
    # The keys that `params` cannot hold, and why.
    reserved: Mapping[str, str] = field(default_factory=RESERVED.copy)
    # Spells `params` in one way, where the API takes several.
    normalise: Callable[[Mapping[str, Any]], dict[str, Any]] = dict
    # Corrects a reply that only seems whole, once any reasoning has been taken out of its text.
    recheck: Callable[[Reply, Any, ReadContext], Reply] | None = None
    # A model's settings: those it must give (with what they mean), must not give, and gets anyway.
    needs: Mapping[str, str] = field(
        default_factory=lambda: {"model": "the provider's id for the model"}
    )
    unused: tuple[str, ...] = ("command", "request", "response")
    defaults: Mapping[str, Any] = field(default_factory=dict)


def with_params(body: dict[str, Any], params: Mapping[str, Any]) -> dict[str, Any]:
    """Add a model's `params` to a body, without those about tools if it offers none."""
    unwanted = () if "tools" in body else _ABOUT_TOOLS
    wanted = {name: value for name, value in params.items() if name not in unwanted}
    for name in _SHARED:
        if name in body and isinstance(wanted.get(name), dict):
            wanted[name] = body[name] | wanted[name]
    return body | wanted


def declared(tool: Tool, schema_key: str) -> dict[str, Any]:
    """Describe a tool as the APIs do, with its parameters under `schema_key`."""
    return {"name": tool.name, "description": tool.description, schema_key: tool.parameters}


def named_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Wrap a reply's JSON Schema as OpenAI's APIs take it."""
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
    """Return the parts of a message whose `type` is `kind`."""
    return [part for part in parts if at(part, "type") == kind] if isinstance(parts, list) else []


def joined(parts: Iterable[Any], key: str) -> str:
    """Join the text that each part has under `key`."""
    return "".join(text for part in parts if isinstance(text := at(part, key), str))


def text_in(parts: Any, kind: str, key: str) -> str:
    """Join the text of the parts whose `type` is `kind`."""
    return joined(of_type(parts, kind), key)


def shapeless(outcome: Outcome, finish: str | None) -> Reply:
    """Make the reply for a body with no message: malformed, unless its finish explains that."""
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
    """Make a reply from the finish reason's `outcome` and, if that is normal, from the content."""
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
