"""OpenAI's Chat Completions API, and the servers that imitate it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from evalledger.runners.providers import failures
from evalledger.runners.providers.calls import Outcome, Reply, Request, Turn, Usage
from evalledger.runners.providers.untrusted import at, code, model_id, tokens

if TYPE_CHECKING:
    from evalledger.runners.providers.model import Model

BASE_URL = "https://api.openai.com/v1"

_FINISHES: Mapping[str | None, Outcome] = {
    "stop": "answered",
    "tool_calls": "answered",
    "function_call": "answered",
    "length": "truncated",
    "repetition": "truncated",
    "content_filter": "blocked",
    "error": "error",
    "abort": "error",
    "aborted": "error",
    "insufficient_system_resource": "error",
}
_EXPLANATIONS: Mapping[Outcome, str] = {
    "truncated": "the reply was cut off; raise the token cap in `params`",
    "blocked": "the provider's filter withheld the reply",
    "error": "the server gave up part-way through the reply",
    "unknown": "the finish reason is missing or not a known one",
    "empty": "the reply has no visible text",
    "malformed": "the reply calls a tool, and none was offered",
}
_RESERVED = {
    "model": "set `model` beside `params`",
    "messages": "the battery supplies them; use `system` for a system prompt",
    "stream": "replies are read whole",
    "stream_options": "replies are read whole",
    "n": "only one reply is read; use `repeats` for more",
    "tools": "nothing would answer a tool call",
    "functions": "nothing would answer a tool call",
}
_HARMLESS = (("stream", False), ("n", 1))
# Only at the start: anywhere else the tags are something that the model chose to show.
_THOUGHTS = re.compile(r"(?:\s*+<think>.*?(?:</think>|\Z))++\s*", re.DOTALL)


def path(model: "Model") -> str:
    return "/chat/completions"


def authorization(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def check_params(params: Mapping[str, Any]) -> None:
    for name, value in params.items():
        if name in _RESERVED and (name, value) not in _HARMLESS:
            raise ValueError(f"`params` cannot set `{name}`: {_RESERVED[name]}")


def write(name: str, model: "Model", request: Request) -> dict[str, Any]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    body: dict[str, Any] = {
        "model": model.model or name,
        "messages": [*system, *map(_message, request.turns)],
    }
    if request.schema is not None:
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {
                "name": "reply",
                "schema": request.schema,
                "strict": _is_closed(request.schema),
            },
        }
    return body | model.params


def _message(turn: Turn) -> dict[str, Any]:
    if turn.native is None:
        return {"role": turn.role, "content": turn.text}
    return {"role": turn.role, **turn.native}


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


def read(body: dict[str, Any]) -> Reply:
    """A body that came with a 2xx status, which does not rule out an error inside it."""
    choice = at(body, "choices", 0)
    if error := body.get("error") or at(choice, "error"):
        reply = failures.of_status(200, {"error": error})
    else:
        reply = _read_choice(choice)
    usage = Usage(
        tokens(at(body, "usage", "prompt_tokens")),
        tokens(at(body, "usage", "completion_tokens")),
        tokens(at(body, "usage", "prompt_tokens_details", "cached_tokens")),
    )
    return replace(reply, served=model_id(body.get("model")), usage=usage)


def _read_choice(choice: Any) -> Reply:
    finish = code(at(choice, "finish_reason"))
    outcome = _FINISHES.get(finish, "unknown")
    message = at(choice, "message")
    content = at(message, "content")
    if not (isinstance(message, dict) and isinstance(content, str | list | None)):
        if outcome in ("answered", "unknown"):
            return Reply("malformed", finish=finish, error="the reply has no message", retry=True)
        message = content = None
    text = content if isinstance(content, str) else _parts(content, "text")
    if thoughts := _THOUGHTS.match(text):
        text = text[thoughts.end() :]
    if outcome == "answered":
        refusal = at(message, "refusal") or _parts(content, "refusal")
        if isinstance(refusal, str) and refusal.strip():
            outcome, text = "refused", refusal
        elif at(message, "tool_calls") or at(message, "function_call"):
            outcome = "malformed"
        elif not text.strip():
            outcome = "empty"
    retry = outcome in ("error", "malformed")
    error = _EXPLANATIONS.get(outcome)
    return Reply(outcome, text, finish, error=error, retry=retry, native=message)


def _parts(content: str | list[Any] | None, kind: str) -> str:
    parts = content if isinstance(content, list) else ()
    found = (at(part, kind) for part in parts if at(part, "type") == kind)
    return "".join(text for text in found if isinstance(text, str))
