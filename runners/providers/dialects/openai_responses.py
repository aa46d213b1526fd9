"""OpenAI's Responses API. Each request holds the whole conversation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evalledger.runners.providers import failures
from evalledger.runners.providers.dialects import base, cut_offs, finishes, tools
from evalledger.runners.providers.settings import ModelSettings
from evalledger.runners.providers.types import Outcome, Reply, Request, ToolCall, Turn, Usage
from evalledger.runners.providers.untrusted import at, code, dump, model_id, tokens
from evalledger.runners.providers.versions import Runner

_RESERVED = base.RESERVED | {
    "input": base.CONVERSATION,
    "instructions": base.CONVERSATION,
    "conversation": base.CONVERSATION,
    "previous_response_id": base.CONVERSATION,
    "prompt": base.CONVERSATION,
    "background": base.WHOLE,
    "stream_options": base.WHOLE,
}

_INCOMPLETE: Mapping[str | None, Outcome] = {
    "max_output_tokens": "truncated",
    "max_messages": "truncated",
    "reasoning_deadline_exceeded": "truncated",
    "content_filter": "blocked",
}
# A failed response comes in a 200. These are the statuses that its codes stand for.
_PASSING: Mapping[str | None, int] = {"server_error": 500, "rate_limit_exceeded": 429}


def _write(name: str, model: ModelSettings, request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {"model": model.model}
    if request.system:
        body["instructions"] = request.system
    body["input"] = [item for turn in request.turns for item in _items(turn)]
    if request.offered:
        # Left unsaid, strict mode may be turned on, which makes optional arguments required.
        body["tools"] = [
            {"type": "function", **base.declared(tool, "parameters"), "strict": False}
            for tool in request.offered
        ]
    if request.schema is not None:
        body["text"] = {"format": {"type": "json_schema", **base.named_schema(request.schema)}}
    return base.with_params(body, model.params)


def _items(turn: Turn) -> list[Any]:
    if turn.role == "tool":
        return [
            {"type": "function_call_output", "call_id": result.call.id, "output": result.text}
            for result in turn.results
        ]
    if turn.native is not None:
        return list(turn.native)
    calls = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": dump(call.arguments).decode(),
        }
        for call in turn.calls
    ]
    message = {"type": "message", "role": turn.role, "content": turn.text}
    return [message, *calls] if turn.text or not calls else list(calls)


def _read(body: dict[str, Any], context: base.ReadContext) -> Reply:
    error = body.get("error")
    if body.get("status") == "failed":
        status = _PASSING.get(code(at(error, "code")), 400)
        reply = failures.of_status(status, {"error": error or "the response failed"})
    elif error:
        reply = failures.of_status(200, body)
    else:
        reply = _read_output(body, context.runner)
    usage = Usage(
        tokens(at(body, "usage", "input_tokens")),
        tokens(at(body, "usage", "output_tokens")),
        tokens(at(body, "usage", "input_tokens_details", "cached_tokens")),
    )
    return replace(reply, served=model_id(body.get("model")), usage=usage)


def _finish(body: dict[str, Any], runner: Runner) -> tuple[Outcome, str | None]:
    finish, reason = code(body.get("status")), code(at(body, "incomplete_details", "reason"))
    if finish == "incomplete":
        outcome = finishes.outcome_of(reason, _INCOMPLETE, runner)
        return "unknown" if outcome == "answered" else outcome, reason or finish
    if finish == "completed" and runner.reads_any_finish:
        # Some servers call the whole completed, and tell the truth further down.
        if stated := finishes.first_abnormal(reason):
            return stated
        messages = base.of_type(body.get("output"), "message")
        if any(message.get("status") == "incomplete" for message in messages):
            return "truncated", "incomplete"
    return finishes.outcome_of(finish, {"completed": "answered"}, runner), finish


def _read_output(body: dict[str, Any], runner: Runner) -> Reply:
    outcome, finish = _finish(body, runner)
    if not isinstance(body.get("output"), list):
        return base.shapeless(outcome, finish)
    output = tools.with_ids(body["output"], "call_id", body, "function_call")
    calls = [
        ToolCall(item["call_id"], item.get("name"), tools.arguments_in(item.get("arguments")))
        for item in base.of_type(output, "function_call")
    ]
    # Commentary goes with tool calls. It is never part of a final answer.
    said = [
        item.get("content")
        for item in base.of_type(output, "message")
        if calls or item.get("phase") != "commentary"
    ]
    text = "".join(base.text_in(parts, "output_text", "text") for parts in said)
    refusal = "".join(base.text_in(parts, "refusal", "refusal") for parts in said)
    return base.settle(outcome, finish, output, text, calls, refusal)


DIALECT = base.Dialect(
    _write,
    _read,
    "https://api.openai.com/v1",
    lambda _: "/responses",
    reserved=_RESERVED,
    recheck=cut_offs.of_responses,
)
