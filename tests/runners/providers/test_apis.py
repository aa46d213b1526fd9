"""The four APIs side by side. What is written and what is played must fit the providers' SDKs."""

import copy
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from types import UnionType
from typing import Annotated, Required, Union, get_args, get_origin, get_type_hints

import pytest
from anthropic import transform_schema
from anthropic.types import Message
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from google.genai import types as google
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses import Response as OpenAIResponse
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import BaseModel, TypeAdapter, ValidationError
from typing_extensions import is_typeddict

from evalledger.runners.providers import (
    Model,
    RawResponse,
    Request,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
    Usage,
    decode,
    decoder,
    encode,
)
from support.endpoint import Response, completion, tool_call

CHAT, RESPONSES, ANTHROPIC, GEMINI = APIS = "openai-chat", "openai-responses", "anthropic", "gemini"
every_api = pytest.mark.parametrize("api", APIS)

PROPERTIES = {"command": {"type": "string"}, "seconds": {"type": ["integer", "null"]}}
BASH = Tool("bash", "Run.", {"type": "object", "properties": PROPERTIES, "required": ["command"]})
LS = {"command": "ls é"}
SCHEMA = {
    "type": "object",
    "properties": {"score": {"type": "number", "minimum": 1, "description": "How good."}},
    "required": ["score"],
    "additionalProperties": False,
}
ASK = Turn("user", "Hello")


class GeminiRequest(BaseModel):
    """The SDK has a type for each field of the body, and none for the whole."""

    contents: list[google.Content]
    systemInstruction: google.Content | None = None
    tools: list[google.Tool] = []
    toolConfig: google.ToolConfig | None = None
    safetySettings: list[google.SafetySetting] = []
    generationConfig: google.GenerationConfig | None = None


REQUEST_TYPES = {
    CHAT: CompletionCreateParamsNonStreaming,
    RESPONSES: ResponseCreateParamsNonStreaming,
    ANTHROPIC: MessageCreateParamsNonStreaming,
    GEMINI: GeminiRequest,
}
REPLY_TYPES = {
    CHAT: ChatCompletion,
    RESPONSES: OpenAIResponse,
    ANTHROPIC: Message,
    GEMINI: google.GenerateContentResponse,
}
hints = cache(lambda kind: get_type_hints(kind, include_extras=True))


def fits(value, kind):
    """Pydantic alone would pass anything inside an `Iterable`, which it checks only when read."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Required, Annotated):
        return fits(value, inner[0])
    if origin in (Union, UnionType):
        return any(fits(value, each) for each in inner)
    if origin in (list, Iterable, Sequence):
        return isinstance(value, list) and all(fits(each, inner[0]) for each in value)
    if is_typeddict(kind):
        fields = hints(kind)
        required = {name for name, hint in fields.items() if get_origin(hint) is Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= fields.keys()
            and all(fits(each, fields[name]) for name, each in value.items())
        )
    try:
        TypeAdapter(kind).validate_json(json.dumps(value), extra="forbid")
    except ValidationError:
        return False
    return True


def chat_body(text, calls, finish):
    made = [
        {"id": key, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for key, name, given in calls
    ]
    body = completion(text or None, finish or "stop", **({"tool_calls": made} if made else {}))
    body["usage"]["prompt_tokens_details"] = {"cached_tokens": 4}
    return body


def said(text, **fields):
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return message | {"content": [part]} | fields


def responses_body(text, calls, finish):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "b3BhcXVl"}
    made = [
        {"type": "function_call", "call_id": key, "name": name, "arguments": json.dumps(given)}
        for key, name, given in calls
    ]
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "model": "served-model",
        "status": "incomplete" if finish else "completed",
        "incomplete_details": {"reason": finish} if finish else None,
        "error": None,
        "output": [thought, *([said(text, phase="final_answer")] if text else []), *made],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 10,
            "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 0},
            "output_tokens": 5,
            "output_tokens_details": {"reasoning_tokens": 2},
            "total_tokens": 15,
        },
    }


def anthropic_body(text, calls, finish):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "served-model",
        "content": [
            {"type": "thinking", "thinking": "Hm", "signature": "b3BhcXVl"},
            {"type": "redacted_thinking", "data": "b3BhcXVl"},
            *([{"type": "text", "text": text}] if text else []),
            *({"type": "tool_use", "id": key, "name": n, "input": args} for key, n, args in calls),
        ],
        "stop_reason": finish or ("tool_use" if calls else "end_turn"),
        "usage": {
            "input_tokens": 1,
            "cache_creation_input_tokens": 5,
            "cache_read_input_tokens": 4,
            "output_tokens": 5,
        },
    }


def gemini_body(text, calls, finish):
    parts = [{"text": "Hm", "thought": True}, *([{"text": text}] if text else [])]
    parts += [
        {"functionCall": {"id": key, "name": name, "args": args}} for key, name, args in calls
    ]
    parts[-len(calls) or -1]["thoughtSignature"] = "b3BhcXVl"
    content = {"role": "model", "parts": parts}
    return {
        "candidates": [{"content": content, "finishReason": finish or "STOP"}],
        "modelVersion": "served-model",
        "usageMetadata": {
            "promptTokenCount": 10,
            "cachedContentTokenCount": 4,
            "candidatesTokenCount": 3,
            "thoughtsTokenCount": 2,
        },
    }


BODIES = dict(zip(APIS, (chat_body, responses_body, anthropic_body, gemini_body), strict=True))


def body_of(api, text="", calls=(), finish=None):
    return BODIES[api](text, calls, finish)


def read(api, body, tools=(BASH,), status=200):
    return decode(api, RawResponse(status, json.dumps(body).encode()), tools)


def written(api, request, **settings):
    body = json.loads(encode("north", Model(api=api, model="north-1", **settings), request))
    assert fits(body, REQUEST_TYPES[api]), body
    return body


def conversation(body):
    return body.get("messages") or body.get("input") or body["contents"]


def after(reply, native=True):
    results = [ToolResult(call, f"out {n}", failed=n > 0) for n, call in enumerate(reply.calls)]
    spoken = Turn("assistant", reply.text, reply.native if native else None, reply.calls)
    return Request((ASK, spoken, Turn("tool", results=tuple(results))), tools=(BASH,))


def two_calls(api):
    return body_of(api, "Looking.", [("a", "bash", LS), ("b", "bash", LS | {"seconds": 3})])


@every_api
def test_the_fixtures_fit_the_sdk_and_a_stray_key_does_not(api):
    for body in (body_of(api), body_of(api, "Hi"), two_calls(api)):
        assert fits(body, REPLY_TYPES[api])
        assert not fits(body | {"stray": 1}, REPLY_TYPES[api])
    request = written(api, after(read(api, two_calls(api))))
    for index in range(len(conversation(request))):
        spoilt = copy.deepcopy(request)
        conversation(spoilt)[index]["stray"] = 1
        assert not fits(spoilt, REQUEST_TYPES[api])


def test_the_shared_tool_call_fixture():
    assert fits(body := tool_call("bash", command="ls", name="x"), ChatCompletion)
    assert read(CHAT, body).calls == (ToolCall("call_1", "bash", {"command": "ls", "name": "x"}),)


@pytest.mark.parametrize(
    ("api", "settings", "path", "headers"),
    [
        (RESPONSES, {}, "/v1/responses", {"authorization": "Bearer canary-123"}),
        (
            ANTHROPIC,
            {},
            "/v1/messages",
            {"authorization": "Bearer canary-123", "anthropic-version": "2026-10-21"},
        ),
        (
            ANTHROPIC,
            {"headers": {"Anthropic-Version": "2023-06-01"}},
            "/v1/messages",
            {"x-api-key": "canary-123", "anthropic-version": "2023-06-01", "authorization": None},
        ),
        (
            GEMINI,
            {},
            "/v1/models/north-1:generateContent",
            {"x-goog-api-key": "canary-123", "authorization": None},
        ),
    ],
)
def test_a_call_over_http(monkeypatch, exchange, api, settings, path, headers):
    monkeypatch.setenv("KEY", "canary-123")
    raw, received = exchange(body_of(api, "Hi canary-123"), api=api, api_key_env="KEY", **settings)
    assert received.path == path
    assert {name: received.headers[name] for name in headers} == headers
    reply = decode(api, raw)
    assert (reply.outcome, reply.text) == ("answered", "Hi [redacted]")


@pytest.mark.parametrize(
    ("api", "url"),
    [
        (RESPONSES, "https://api.openai.com/v1/responses"),
        (ANTHROPIC, "https://api.anthropic.com/v1/messages"),
        (GEMINI, "https://generativelanguage.googleapis.com/v1/models/a%3Fb:generateContent"),
    ],
)
def test_default_addresses(api, url):
    assert Model(api=api, model="models/a?b").url(None) == url


@every_api
def test_a_dummy_key_changes_no_tool_call(monkeypatch, exchange, api):
    monkeypatch.setenv("KEY", "ls")
    raw, _ = exchange(body := body_of(api, "", [("a", "bash", LS)]), api=api, api_key_env="KEY")
    assert json.loads(raw.body) == body


@every_api
def test_calls_usage_and_the_served_model_are_read(api):
    reply = read(api, two_calls(api))
    assert reply.calls == (ToolCall("a", "bash", LS), ToolCall("b", "bash", LS | {"seconds": 3}))
    assert (reply.text, reply.usage, reply.served) == ("Looking.", Usage(10, 5, 4), "served-model")
    assert read(api, body_of(api, "", [("a", "bash", LS)])).outcome == "answered"
    assert read(api, body_of(api)).outcome == "empty"


def result_block(key, text, failed):
    return {"type": "tool_result", "tool_use_id": key, "content": text, "is_error": failed}


def result_part(key, **response):
    return {"functionResponse": {"id": key, "name": "bash", "response": response}}


RESULTS = {
    CHAT: [
        {"role": "tool", "tool_call_id": "a", "content": "out 0"},
        {"role": "tool", "tool_call_id": "b", "content": "out 1"},
    ],
    RESPONSES: [
        {"type": "function_call_output", "call_id": "a", "output": "out 0"},
        {"type": "function_call_output", "call_id": "b", "output": "out 1"},
    ],
    ANTHROPIC: [
        {
            "role": "user",
            "content": [result_block("a", "out 0", False), result_block("b", "out 1", True)],
        }
    ],
    GEMINI: [
        {
            "role": "user",
            "parts": [result_part("a", output="out 0"), result_part("b", error="out 1")],
        }
    ],
}
ECHOES = {
    CHAT: lambda body: [body["choices"][0]["message"]],
    RESPONSES: lambda body: body["output"],
    ANTHROPIC: lambda body: [{"role": "assistant", "content": body["content"]}],
    GEMINI: lambda body: [body["candidates"][0]["content"]],
}


@every_api
def test_a_turn_is_echoed_untouched_and_its_results_follow(api):
    body = two_calls(api)
    sent = written(api, after(read(api, body)))
    assert conversation(sent)[1:] == ECHOES[api](body) + RESULTS[api]
    assert json.dumps(BASH.parameters) in json.dumps(sent["tools"])


@every_api
def test_a_turn_that_no_provider_sent_is_written_from_its_calls(api):
    sent = conversation(written(api, after(read(api, two_calls(api)), native=False)))
    assert sent[-len(RESULTS[api]) :] == RESULTS[api]
    assert [json.dumps(sent).count(text) for text in ("Looking.", "command", "b3Bh")] == [1, 2, 0]


@pytest.mark.parametrize(
    ("api", "params"),
    [
        (CHAT, {"tool_choice": "auto", "parallel_tool_calls": False}),
        (RESPONSES, {"tool_choice": "auto"}),
        (ANTHROPIC, {"tool_choice": {"type": "auto"}}),
        (GEMINI, {"toolConfig": {"functionCallingConfig": {"mode": "AUTO"}}}),
    ],
)
def test_a_closing_question_offers_no_tool(api, params):
    working = after(read(api, two_calls(api)))
    closing = replace(working, turns=(*working.turns, Turn("user", "Done?")), may_call=False)
    before, sent = written(api, working, params=params), written(api, closing, params=params)
    assert params.items() <= before.items()
    assert conversation(sent)[:-1] == conversation(before)
    if api == ANTHROPIC:
        assert (sent["tools"], sent["tool_choice"]) == (before["tools"], {"type": "none"})
    else:
        assert not sent.keys() & {"tools", *params}


@every_api
@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("python", LS, "not offered: python"),
        (None, LS, "not offered"),
        ("bash", ["ls"], "not a JSON object"),
        ("bash", {}, "lacks the argument `command`"),
        ("bash", {"command": 1}, "not of type string"),
        ("bash", LS | {"seconds": True}, "not of type integer or null"),
        ("bash", LS | {"seconds": 1.5}, "not of type integer or null"),
        ("bash", LS | {"seconds": float("nan")}, "JSON"),
        ("bash", LS | {"other": [float("inf")]}, "JSON"),
    ],
)
def test_one_bad_call_makes_the_reply_malformed(api, name, arguments, cause):
    reply = read(api, body_of(api, "Hi", [("a", "bash", LS), ("b", name, arguments)]))
    assert (reply.outcome, reply.retry, reply.calls) == ("malformed", True, ())
    assert cause in reply.error


@every_api
def test_calls_need_an_offer_and_may_have_nulls_and_extras(api):
    for arguments in (LS | {"seconds": None}, LS | {"seconds": 2.0, "other": "\ud83d"}):
        body = body_of(api, "", [("a", "bash", arguments)])
        assert read(api, body).calls[0].arguments == arguments
        assert read(api, body, tools=()).outcome == "malformed"


@every_api
def test_missing_ids_are_filled_in_the_same_way_every_time(api):
    body = body_of(api, "", [(None, "bash", LS), ("", "bash", LS)])
    first, second = (reply := read(api, body)).calls
    assert len({first.id, second.id, "", None}) == 4
    assert read(api, body) == reply
    assert json.dumps(written(api, after(reply))).count(first.id) == (0 if api == GEMINI else 2)


FINISHES = {
    CHAT: {"truncated": "length", "blocked": "content_filter", "unknown": "novel"},
    RESPONSES: {
        "truncated": "max_output_tokens max_messages reasoning_deadline_exceeded",
        "blocked": "content_filter",
        "unknown": "steered novel",
    },
    ANTHROPIC: {
        "answered": "end_turn stop_sequence tool_use",
        "truncated": "max_tokens model_context_window_exceeded pause_turn "
        "server_timeout compaction",
        "blocked": "refusal",
        "malformed": "schema_enforcement_failed",
        "unknown": "novel",
    },
    GEMINI: {
        "answered": "STOP",
        "truncated": "MAX_TOKENS CONTINUATION TOO_MANY_TOOL_CALLS",
        "blocked": "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION "
        "MODEL_ARMOR IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION",
        "malformed": "MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL MALFORMED_RESPONSE",
        "empty": "NO_IMAGE",
        "error": "MISSING_THOUGHT_SIGNATURE PUP_LIMITED_DISABLED",
        "unknown": "OTHER IMAGE_OTHER FINISH_REASON_UNSPECIFIED novel",
    },
}
NOT_IN_THE_STABLE_SDKS = ("novel", "server_timeout", "compaction")


@pytest.mark.parametrize(
    ("api", "outcome", "finish"),
    [
        (api, outcome, finish)
        for api in APIS
        for outcome, finishes in FINISHES[api].items()
        for finish in finishes.split()
    ],
)
def test_only_a_normal_finish_has_calls(api, outcome, finish):
    body = body_of(api, "Half", [("a", "bash", LS)], finish)
    assert finish in NOT_IN_THE_STABLE_SDKS or fits(body, REPLY_TYPES[api])
    reply = read(api, body)
    assert (reply.outcome, reply.finish) == (outcome, finish)
    assert (bool(reply.calls), reply.retry) == (outcome == "answered", outcome == "malformed")
    assert bool(reply.halt) == (finish == "PUP_LIMITED_DISABLED")


def failed(code):
    return {"status": "failed", "error": {"code": code, "message": "No."}}


@pytest.mark.parametrize(
    ("fields", "outcome", "text", "retry"),
    [
        (failed("server_error"), "error", "", True),
        (failed("rate_limit_exceeded"), "error", "", True),
        (failed("invalid_image"), "error", "", False),
        (failed("invalid_prompt"), "blocked", "", False),
        (failed("image_content_policy_violation"), "blocked", "", False),
        *[({"status": s}, "unknown", "Hi", False) for s in ("queued", "cancelled", "incomplete")],
        ({"output": [said("Hm", phase="commentary"), said("Hi")]}, "answered", "Hi", False),
        ({"output": [said("Hm", phase="commentary")]}, "empty", "", False),
        (
            {"output": [said("", content=[{"type": "refusal", "refusal": "No."}])]},
            "refused",
            "No.",
            False,
        ),
    ],
)
def test_statuses_and_messages_of_responses(fields, outcome, text, retry):
    body = body_of(RESPONSES, "Hi") | fields
    assert fits(body, OpenAIResponse)
    reply = read(RESPONSES, body)
    assert (reply.outcome, reply.text, reply.retry, reply.halt) == (outcome, text, retry, None)


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ({"promptFeedback": {"blockReason": "OTHER"}}, "blocked"),
        ({}, "unknown"),
        ({"candidates": [{"finishReason": "STOP"}]}, "empty"),
        (
            {"candidates": [{"finishReason": "MAX_TOKENS", "content": {"role": "model"}}]},
            "truncated",
        ),
    ],
)
def test_gemini_without_content(body, outcome):
    body = body | {"usageMetadata": {"promptTokenCount": 7}}
    assert fits(body, google.GenerateContentResponse)
    assert (read(GEMINI, body).outcome, read(GEMINI, body).usage) == (outcome, Usage(7, 0))


@pytest.mark.parametrize(
    ("api", "status", "error", "outcome", "retry", "cure"),
    [
        (ANTHROPIC, 529, {"type": "overloaded_error"}, "error", True, None),
        (ANTHROPIC, 200, {"type": "overloaded_error"}, "error", True, None),
        (ANTHROPIC, 400, {"message": "Blocked by content filtering"}, "blocked", False, None),
        (ANTHROPIC, 400, {"message": "prompt is too long"}, "error", False, None),
        (ANTHROPIC, 400, {"message": "temperature is not supported"}, "error", False, "params"),
        (ANTHROPIC, 400, {"message": "output_config.format: no"}, "error", False, "structured"),
        (
            ANTHROPIC,
            429,
            {"details": {"error_code": "spend_limit_reached"}},
            "error",
            False,
            "quota",
        ),
        (GEMINI, 429, {"details": [{"retryDelay": "36s"}]}, "error", True, None),
        (
            GEMINI,
            429,
            {"details": [{"violations": [{"quotaId": "PerDay"}]}]},
            "error",
            False,
            "quota",
        ),
        (GEMINI, 400, {"status": "FAILED_PRECONDITION"}, "error", False, "permissions"),
        (GEMINI, 400, {"message": 'Unknown name "maxTokens"'}, "error", False, "params"),
    ],
)
def test_errors(exchange, api, status, error, outcome, retry, cure):
    reply = decode(api, exchange(Response(status, {"error": error}), api=api)[0])
    assert (reply.outcome, reply.retry) == (outcome, retry)
    assert cure in reply.halt if cure else reply.halt is None


def test_only_what_is_set_or_required_is_sent():
    hello = Request((ASK,))
    assert written(RESPONSES, hello).keys() == {"model", "input"}
    assert written(GEMINI, hello) == {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}
    assert written(ANTHROPIC, hello).keys() == {"model", "messages", "max_tokens"}
    assert written(ANTHROPIC, hello, params={"max_tokens": 9})["max_tokens"] == 9
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 10_000}}
    assert written(ANTHROPIC, hello, params=thinking)["max_tokens"] == 10_000 + 8192


GRADE = Request((ASK,), "Second", SCHEMA)


def test_a_structured_reply_from_openai():
    assert written(CHAT, GRADE)["response_format"]["json_schema"]["schema"] == SCHEMA
    sent = written(RESPONSES, GRADE, system="First", params={"text": {"verbosity": "low"}})
    wanted = {"type": "json_schema", "name": "reply", "schema": SCHEMA, "strict": True}
    assert sent["text"] == {"format": wanted, "verbosity": "low"}
    assert sent["instructions"] == "First\n\nSecond"


def test_a_structured_reply_from_anthropic():
    sent = written(ANTHROPIC, GRADE, params={"output_config": {"effort": "low"}})
    assert (sent["system"], sent["output_config"]["effort"]) == ("Second", "low")
    score = {"type": "number", "description": 'How good. {"minimum":1}'}
    assert sent["output_config"]["format"]["schema"] == SCHEMA | {"properties": {"score": score}}


def test_anthropic_gets_a_schema_that_its_sdk_would_not_narrow_further():
    word = {"oneOf": [{"type": "string", "maxLength": 9, "format": "regex"}, {"type": "null"}]}
    properties = {"minimum": {"type": "array", "minItems": 2, "items": word}, "inner": SCHEMA}
    request = Request((ASK,), schema={"type": "object", "properties": properties})
    sent = written(ANTHROPIC, request)["output_config"]["format"]["schema"]
    assert list(sent["properties"]) == ["minimum", "inner"]
    assert transform_schema(copy.deepcopy(sent)) == sent


@pytest.mark.parametrize(
    "params",
    [
        {"maxOutputTokens": 9},
        {"max_output_tokens": 9},
        {"generationConfig": {"maxOutputTokens": 9}},
    ],
)
def test_a_structured_reply_from_gemini_and_where_params_go(params):
    safety = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "OFF"}]
    sent = written(GEMINI, GRADE, params=params | {"safetySettings": safety})
    assert sent["systemInstruction"] == {"parts": [{"text": "Second"}]}
    assert sent["safetySettings"] == safety
    asked = {"responseMimeType": "application/json", "responseJsonSchema": SCHEMA}
    assert sent["generationConfig"] == asked | {"maxOutputTokens": 9}


@pytest.mark.parametrize(
    ("api", "settings", "cause"),
    [
        (RESPONSES, {"params": {"previous_response_id": "r"}}, "conversation"),
        (ANTHROPIC, {"params": {"fallbacks": []}}, "another model"),
        (GEMINI, {"params": {"generation_config": {"candidate_count": 2}}}, "repeats"),
        (GEMINI, {"api_key_env": "KEY", "headers": {"X-Goog-Api-Key": "k"}}, "keep one"),
    ],
)
def test_settings_that_would_change_what_is_measured_are_refused(api, settings, cause):
    with pytest.raises(ValueError, match=cause):
        Model(api=api, model="m", **settings)


def with_each_part_replaced(value, other):
    yield other
    if isinstance(value, dict):
        for key, part in value.items():
            yield from (value | {key: each} for each in with_each_part_replaced(part, other))
    elif isinstance(value, list):
        for index, part in enumerate(value):
            for each in with_each_part_replaced(part, other):
                yield [*value[:index], each, *value[index + 1 :]]


ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)


@every_api
@given(other=ATOMS | st.lists(ATOMS, max_size=2) | st.dictionaries(st.just("type"), ATOMS))
def test_no_shape_makes_decode_raise_or_passes_a_call_that_cannot_be_run(api, other):
    model = Model(api=api, model="m")
    for body in with_each_part_replaced(body_of(api, "Hi", [("a", "bash", LS)]), other):
        reply = read(api, body)
        assert (reply.error or "").isprintable()
        assert all(call.id and isinstance(call.arguments["command"], str) for call in reply.calls)
        assert encode("n", model, after(reply))


@pytest.mark.parametrize(
    ("cap", "details", "outcome"),
    [(5, False, "truncated"), (6, False, "answered"), (5, True, "answered")],
)
def test_the_count_tells_a_cut_off_where_the_server_cannot(cap, details, outcome):
    body = body_of(RESPONSES, "It began", [("a", "bash", LS)])
    if not details:
        del body["incomplete_details"]
    model = Model(api=RESPONSES, model="m", params={"max_output_tokens": cap})
    reply = decoder(model, Request((ASK,), tools=(BASH,)))(
        RawResponse(200, json.dumps(body).encode())
    )
    assert (reply.outcome, len(reply.calls)) == (outcome, outcome == "answered")
    assert (reply.text, reply.usage.output) == ("It began", 5)


def test_geminis_params_are_recorded_in_one_spelling():
    params = {"generation_config": {"temperature": 0, "top_k": 3}}
    assert Model(api=GEMINI, model="m", params=params).params == {"temperature": 0, "topK": 3}
