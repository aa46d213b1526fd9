"""Anthropic's Messages API."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evalledger.runners.providers import failures
from evalledger.runners.providers.dialects import base, finishes, tools
from evalledger.runners.providers.settings import ModelSettings
from evalledger.runners.providers.types import Outcome, Reply, Request, ToolCall, Turn, Usage
from evalledger.runners.providers.untrusted import at, code, dump, model_id, tokens
from evalledger.runners.providers.versions import Runner

_RESERVED = base.RESERVED | {
    "messages": base.CONVERSATION,
    "system": base.CONVERSATION,
    "fallbacks": "another model would answer under this one's name",
}

_VERSION = "2026-10-21"
_OLDER_VERSION = "2023-06-01"
_MAX_TOKENS = 8192
_FINISHES: Mapping[str | None, Outcome] = {
    "end_turn": "answered",
    "stop_sequence": "answered",
    "tool_use": "answered",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "truncated",
    "server_timeout": "truncated",
    "compaction": "truncated",
    "refusal": "blocked",  # A classifier's doing. The model's own refusal is prose.
    "schema_enforcement_failed": "malformed",
}
_PLAIN_KEYWORDS = {"type", "enum", "const", "required", "title", "description", "$ref"}
_FORMATS = "date-time time date duration email hostname uri ipv4 ipv6 uuid"


def _headers(given: Mapping[str, str], key: str | None) -> dict[str, str]:
    given = {name.lower(): value.strip() for name, value in given.items()}
    if given.get("anthropic-version") == _OLDER_VERSION:
        return {"x-api-key": key} if key else {}
    return {"anthropic-version": _VERSION} | base.bearer(given, key)


def _write(name: str, model: ModelSettings, request: Request) -> dict[str, Any]:
    # The cap is required, and must leave room for an answer after any thinking budget.
    budget = tokens(at(model.params, "thinking", "budget_tokens")) or 0
    body: dict[str, Any] = {"model": model.model, "max_tokens": _MAX_TOKENS + budget}
    if request.system:
        body["system"] = request.system
    body["messages"] = list(map(_message, request.turns))
    if request.tools:
        body["tools"] = [base.declared(tool, "input_schema") for tool in request.tools]
    if request.schema is not None:
        schema = _narrowed(request.schema)
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    body = base.with_params(body, model.params)
    if request.tools and not request.may_call:  # Signed thinking is bound to the list of tools.
        body["tool_choice"] = {"type": "none"}
    return body


def _message(turn: Turn) -> dict[str, Any]:
    if turn.role == "tool":
        results = [
            {
                "type": "tool_result",
                "tool_use_id": result.call.id,
                "content": result.text,
                "is_error": result.failed,
            }
            for result in turn.results
        ]
        return {"role": "user", "content": results}
    if turn.native is not None:
        return {"role": turn.role, "content": turn.native}
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in turn.calls
    ]
    said = [{"type": "text", "text": turn.text}] if turn.text else []
    return {"role": turn.role, "content": [*said, *calls] if calls else turn.text}


def _narrowed(schema: Any) -> Any:
    """The API refuses most constraints, such as `minimum`, so the description states them."""
    if not isinstance(schema, Mapping):
        return schema
    kept: dict[str, Any] = {}
    stated = {}
    for key, value in schema.items():
        if key in ("properties", "$defs"):
            kept[key] = {name: _narrowed(each) for name, each in value.items()}
        elif key in ("anyOf", "oneOf", "allOf"):
            kept[key.replace("oneOf", "anyOf")] = list(map(_narrowed, value))
        elif key == "items":
            kept[key] = _narrowed(value)
        elif _is_enforced(key, value):
            kept[key] = value
        elif key != "additionalProperties":
            stated[key] = value
    if schema.get("type") == "object" or "properties" in schema:
        kept["additionalProperties"] = False
    if stated:
        kept["description"] = f"{kept.get('description', '')} {dump(stated).decode()}".strip()
    return kept


def _is_enforced(key: str, value: Any) -> bool:
    return (
        key in _PLAIN_KEYWORDS
        or (key == "minItems" and value in (0, 1))
        or (key == "format" and value in _FORMATS.split())
    )


def _read(body: dict[str, Any], context: base.ReadContext) -> Reply:
    failed = body.get("error")
    reply = failures.of_status(200, body) if failed else _read_content(body, context.runner)
    fresh, written, cached, output = (
        tokens(at(body, "usage", f"{kind}_tokens"))
        for kind in ("input", "cache_creation_input", "cache_read_input", "output")
    )
    total = None if fresh is None else fresh + (written or 0) + (cached or 0)
    return replace(reply, served=model_id(body.get("model")), usage=Usage(total, output, cached))


def _read_content(body: dict[str, Any], runner: Runner) -> Reply:
    finish = code(body.get("stop_reason"))
    outcome = finishes.outcome_of(finish, _FINISHES, runner)
    if not isinstance(body.get("content"), list):
        return base.shapeless(outcome, finish)
    content = tools.with_ids(body["content"], "id", body, "tool_use")
    calls = [
        ToolCall(block["id"], block.get("name"), block.get("input"))
        for block in base.of_type(content, "tool_use")
    ]
    text = base.text_in(content, "text", "text")
    reply = base.settle(outcome, finish, content, text, calls)
    if outcome == "blocked" and (category := code(at(body, "stop_details", "category"))):
        return replace(reply, error=f"{reply.error} ({category})")
    return reply


DIALECT = base.Dialect(
    _write, _read, "https://api.anthropic.com/v1", lambda _: "/messages", _headers, _RESERVED
)
