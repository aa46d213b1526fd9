"""OpenAI's Chat Completions API, and the servers that imitate it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evalledger.runners.providers import failures
from evalledger.runners.providers.dialects import base, finishes, tools
from evalledger.runners.providers.settings import ModelSettings
from evalledger.runners.providers.types import Outcome, Reply, Request, ToolCall, Turn, Usage
from evalledger.runners.providers.untrusted import at, code, dump, model_id, tokens
from evalledger.runners.providers.versions import Runner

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
_RESERVED = base.RESERVED | {
    "messages": base.CONVERSATION,
    "stream_options": base.WHOLE,
    "n": base.ONE_REPLY,
    "functions": base.TOOLS,
}


def _write(name: str, model: ModelSettings, request: Request) -> dict[str, Any]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    body: dict[str, Any] = {
        "model": model.model or name,
        "messages": [*system, *(each for turn in request.turns for each in _messages(turn))],
    }
    if request.offered:
        body["tools"] = [
            {"type": "function", "function": base.declared(tool, "parameters")}
            for tool in request.offered
        ]
    if request.schema is not None:
        schema = base.named_schema(request.schema)
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return base.with_params(body, model.params)


def _messages(turn: Turn) -> list[dict[str, Any]]:
    if turn.role == "tool":
        return [
            {"role": "tool", "tool_call_id": result.call.id, "content": result.text}
            for result in turn.results
        ]
    if turn.native is not None:
        return [{"role": turn.role, **turn.native}]
    calls = {"tool_calls": list(map(written_call, turn.calls))} if turn.calls else {}
    return [{"role": turn.role, "content": turn.text, **calls}]


def written_call(call: ToolCall) -> dict[str, Any]:
    """Write a tool call as an assistant's message holds it."""
    function = {"name": call.name, "arguments": dump(call.arguments).decode()}
    return {"id": call.id, "type": "function", "function": function}


def _read(body: dict[str, Any], context: base.ReadContext) -> Reply:
    # A 2xx status does not rule out an error inside the body.
    choice = at(body, "choices", 0)
    if error := body.get("error") or at(choice, "error"):
        reply = failures.of_status(200, {"error": error})
    else:
        reply = _read_choice(choice, body, context.runner)
    return replace(reply, served=model_id(body.get("model")), usage=_usage(body.get("usage")))


def _usage(counts: Any) -> Usage:
    prompt, output, total = (
        tokens(at(counts, f"{kind}_tokens")) for kind in ("prompt", "completion", "total")
    )
    # xAI and Google bill reasoning as output, but count it only in the total.
    if prompt is not None and output is not None and total is not None:
        output = max(output, total - prompt)
    return Usage(prompt, output, tokens(at(counts, "prompt_tokens_details", "cached_tokens")))


def _finish(choice: Any, runner: Runner) -> tuple[Outcome, str | None]:
    finish = code(at(choice, "finish_reason"))
    outcome = finishes.outcome_of(finish, _FINISHES, runner)
    if runner.reads_any_finish and outcome in ("answered", "unknown"):
        # A gateway says "stop" for a reason that it has no word for, and keeps the backend's.
        places = choice, at(choice, "provider_specific_fields")
        native = (at(place, "native_finish_reason") for place in places)
        return finishes.first_abnormal(*native) or (outcome, finish)
    return outcome, finish


def _read_choice(choice: Any, body: dict[str, Any], runner: Runner) -> Reply:
    outcome, finish = _finish(choice, runner)
    message = at(choice, "message")
    content = at(message, "content")
    if not (isinstance(message, dict) and isinstance(content, str | list | None)):
        return base.shapeless(outcome, finish)
    text = content if isinstance(content, str) else base.text_in(content, "text", "text")
    refusal = message.get("refusal") or base.text_in(content, "refusal", "refusal")
    # The older `function_call` was not asked for, and is read as a call that fits no tool.
    made = message.get("tool_calls") or message.get("function_call") or []
    if made and isinstance(made, list):
        made = tools.with_ids(made, "id", body)
        message = message | {"tool_calls": made}
    calls = map(_call, made if isinstance(made, list) else [None])
    return base.settle(outcome, finish, message, text, calls, refusal)


def _call(made: Any) -> ToolCall:
    arguments = tools.arguments_in(at(made, "function", "arguments"))
    return ToolCall(at(made, "id"), at(made, "function", "name"), arguments)


DIALECT = base.Dialect(
    _write, _read, "https://api.openai.com/v1", lambda _: "/chat/completions", reserved=_RESERVED
)
# A script is sent the same requests, and answers them in this process.
SCRIPTED = replace(DIALECT, needs={"script": "the file of replies"})
