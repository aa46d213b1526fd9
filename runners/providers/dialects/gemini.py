"""Google's Gemini API: `generateContent`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from evalledger.runners.providers import failures
from evalledger.runners.providers.dialects import base, finishes, tools
from evalledger.runners.providers.settings import ModelSettings
from evalledger.runners.providers.types import Outcome, Reply, Request, ToolCall, Turn, Usage
from evalledger.runners.providers.untrusted import at, code, model_id, tokens
from evalledger.runners.providers.versions import Runner

_RESERVED = base.RESERVED | {
    "contents": base.CONVERSATION,
    "systemInstruction": base.CONVERSATION,
    "cachedContent": base.CONVERSATION,
    "candidateCount": base.ONE_REPLY,
}

# Every other parameter belongs in `generationConfig`.
_OUTER_PARAMS = ("safetySettings", "toolConfig", "serviceTier", "labels", "store")
_FINISHES: Mapping[str | None, Outcome] = {
    "STOP": "answered",
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "truncated",
    "TOO_MANY_TOOL_CALLS": "truncated",
    "SAFETY": "blocked",
    "RECITATION": "blocked",
    "LANGUAGE": "blocked",
    "BLOCKLIST": "blocked",
    "PROHIBITED_CONTENT": "blocked",
    "SPII": "blocked",
    "ESCALATION": "blocked",
    "MODEL_ARMOR": "blocked",
    "IMAGE_SAFETY": "blocked",
    "IMAGE_PROHIBITED_CONTENT": "blocked",
    "IMAGE_RECITATION": "blocked",
    "MALFORMED_FUNCTION_CALL": "malformed",
    "UNEXPECTED_TOOL_CALL": "malformed",
    "MALFORMED_RESPONSE": "malformed",
    "NO_IMAGE": "empty",
}


def _path(model: ModelSettings) -> str:
    name = (model.model or "").removeprefix("models/")
    return f"/models/{quote(name, safe='', errors='replace')}:generateContent"


def _headers(given: Mapping[str, str], key: str | None) -> dict[str, str]:
    return {"x-goog-api-key": key} if key else {}


def _flat_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Google's manuals spell a key in two ways, and inside `generationConfig` or not."""
    flat = {}
    for name, value in params.items():
        first, *rest = name.split("_")
        key = first + "".join(word.capitalize() for word in rest)
        nested = key == "generationConfig" and isinstance(value, dict)
        flat.update(_flat_params(value) if nested else {key: value})
    return flat


def _write(name: str, model: ModelSettings, request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {"contents": list(map(_content, request.turns))}
    if request.system:
        body["systemInstruction"] = {"parts": [{"text": request.system}]}
    if request.offered:
        declared = [base.declared(tool, "parametersJsonSchema") for tool in request.offered]
        body["tools"] = [{"functionDeclarations": declared}]
    config = dict(model.params)
    outer = {key: config.pop(key) for key in _OUTER_PARAMS if key in config}
    config.pop("stream", None)  # It can only be false, and the URL says as much.
    if request.schema is not None and "responseSchema" not in config:
        asked = {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
        config = asked | config
    if config:
        body["generationConfig"] = config
    return base.with_params(body, outer)


def _content(turn: Turn) -> dict[str, Any]:
    if turn.native is not None:
        return {"role": "model", **turn.native}
    parts: list[Any] = [
        {"functionCall": _naming(call) | {"args": call.arguments}} for call in turn.calls
    ]
    for result in turn.results:
        response = {"error" if result.failed else "output": result.text}
        parts.append({"functionResponse": _naming(result.call) | {"response": response}})
    if turn.text or not parts:
        parts.insert(0, {"text": turn.text})
    return {"role": "model" if turn.role == "assistant" else "user", "parts": parts}


def _naming(call: ToolCall) -> dict[str, Any]:
    """An id is optional here, so one that we filled in is not sent."""
    return {"name": call.name} | ({} if call.id.startswith(tools.FILLED_ID) else {"id": call.id})


def _read(body: dict[str, Any], context: base.ReadContext) -> Reply:
    block = at(body, "promptFeedback", "blockReason")
    if body.get("error"):
        reply = failures.of_status(200, body)
    elif block and not body.get("candidates"):
        reply = base.settle("blocked", code(block))
    else:
        reply = _read_candidate(at(body, "candidates", 0), body, context.runner)
    usage = _usage(body.get("usageMetadata"))
    return replace(reply, served=model_id(body.get("modelVersion")), usage=usage)


def _usage(counts: Any) -> Usage:
    prompt = tokens(at(counts, "promptTokenCount"))
    if prompt is None:
        return Usage()
    # A count of zero is left out, and thoughts are counted apart.
    said, thought = (
        tokens(counts.get(f"{kind}TokenCount", 0)) for kind in ("candidates", "thoughts")
    )
    output = None if said is None else said + (thought or 0)
    return Usage(prompt, output, tokens(counts.get("cachedContentTokenCount")))


def _read_candidate(candidate: Any, body: dict[str, Any], runner: Runner) -> Reply:
    finish = code(at(candidate, "finishReason"))
    if finish == "MISSING_THOUGHT_SIGNATURE":
        return Reply("error", finish=finish, error="an earlier turn lacks its thought signature")
    if finish == "PUP_LIMITED_DISABLED":
        error = "the provider has limited or disabled the account"
        halt = f"{error}. Ask the provider to restore it."
        return Reply("error", finish=finish, error=error, halt=halt)
    outcome = finishes.outcome_of(finish, _FINISHES, runner)
    content = at(candidate, "content") or {}
    parts = at(content, "parts") or []
    if not (isinstance(content, dict) and isinstance(parts, list)):
        return base.shapeless(outcome, finish)
    made = [call for part in parts if (call := at(part, "functionCall")) is not None]
    calls = map(_call, tools.with_ids(made, "id", body))
    text = base.joined((part for part in parts if not at(part, "thought")), "text")
    return base.settle(outcome, finish, content, text, calls)


def _call(made: Any) -> ToolCall:
    arguments = at(made, "args")  # Left out when there are none.
    return ToolCall(at(made, "id"), at(made, "name"), {} if arguments is None else arguments)


_BASE_URL = "https://generativelanguage.googleapis.com/v1"
DIALECT = base.Dialect(_write, _read, _BASE_URL, _path, _headers, _RESERVED, normalise=_flat_params)
