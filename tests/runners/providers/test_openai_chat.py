import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalledger.runners.providers import (
    Model,
    RawResponse,
    Request,
    Turn,
    Usage,
    decode,
    encode,
    pause,
)
from support.endpoint import Response, completion

MODEL = Model(api="openai-chat", model="north-1")
CLOSED = {
    "type": "object",
    "properties": {"reasoning": {"type": "string"}, "a_score": {"type": "number"}},
    "required": ["reasoning", "a_score"],
    "additionalProperties": False,
}
TOOL_CALLS = [{"id": "1", "function": {"name": "bash", "arguments": "{"}}]


@pytest.fixture
def reply_to(exchange):
    return lambda response: decode("openai-chat", exchange(response)[0])


def error(status, message="No.", headers=(), **fields):
    return Response(status, {"error": {"message": message, **fields}}, dict(headers))


def test_only_what_the_user_set_is_sent(exchange):
    _, received = exchange("Hi", declares={"harness": "none"})
    assert received.path == "/v1/chat/completions"
    assert received.json == {"model": "north-1", "messages": [{"role": "user", "content": "Hello"}]}
    assert "authorization" not in received.headers


def test_system_prompts_params_and_schema_are_sent(exchange):
    request = Request((Turn("user", "Grade"),), system="Second", schema=CLOSED)
    sent = exchange("Hi", request, system="First", params={"temperature": 0, "stop": ["x"]})[1].json
    assert sent["messages"][0] == {"role": "system", "content": "First\n\nSecond"}
    assert (sent["temperature"], sent["stop"]) == (0, ["x"])
    wanted = {"name": "reply", "schema": CLOSED, "strict": True}
    assert sent["response_format"] == {"type": "json_schema", "json_schema": wanted}
    order = list(sent["response_format"]["json_schema"]["schema"]["properties"])
    assert order == ["reasoning", "a_score"]


def test_a_schema_is_strict_only_if_it_can_be_and_can_be_left_out(exchange):
    nested = {**CLOSED, "properties": {**CLOSED["properties"], "reasoning": {"type": "object"}}}
    request = Request((Turn("user", "Grade"),), schema=nested)
    assert exchange("Hi", request)[1].json["response_format"]["json_schema"]["strict"] is False
    assert "response_format" not in exchange("Hi", request, structured=False)[1].json


def test_an_assistant_turn_is_echoed_whole_with_its_lone_surrogate(exchange, reply_to):
    body = completion("hi \ud83d", reasoning_content="", reasoning_details=[{"b": 1}, {"a": 2}])
    reply = reply_to(body)
    assert reply.text == "hi \ud83d"
    turns = (Turn("user", "é"), Turn("assistant", reply.text, reply.native), Turn("user", "More"))
    _, received = exchange("Hi", Request(turns))
    assert received.body.isascii()
    assert received.json["messages"][1] == body["choices"][0]["message"]


@pytest.mark.parametrize(
    ("body", "outcome", "text"),
    [
        (completion(" Hi\n"), "answered", " Hi\n"),
        (completion("I can't help."), "answered", "I can't help."),
        (completion("Hi", "tool_calls"), "answered", "Hi"),
        (completion("Hi", "function_call"), "answered", "Hi"),
        (completion("Hi", refusal="", tool_calls=[]), "answered", "Hi"),
        (completion("Hi", reasoning="Hm"), "answered", "Hi"),
        (completion([{"type": "thinking"}, {"type": "text", "text": "Hi"}]), "answered", "Hi"),
        (completion("\n<think>a\nb</think> <think></think>\n\nHi"), "answered", "Hi"),
        (completion("Write <think>a</think>."), "answered", "Write <think>a</think>."),
        (completion('It said </think>{"score":10}'), "answered", 'It said </think>{"score":10}'),
        (completion(None, refusal="No."), "refused", "No."),
        (completion([{"type": "refusal", "refusal": "No."}]), "refused", "No."),
        (completion(None), "empty", ""),
        (completion(" \n"), "empty", " \n"),
        (completion("", reasoning_content="Hm"), "empty", ""),
        (completion("<think>Hm</think>"), "empty", ""),
        (completion(None, "length"), "truncated", ""),
        (completion("<think>Hm", "length"), "truncated", ""),
        (completion("Half", "length", refusal="No"), "truncated", "Half"),
        (completion("a a", "repetition"), "truncated", "a a"),
        (completion("Half", "content_filter"), "blocked", "Half"),
        ({"choices": [{"finish_reason": "content_filter"}]}, "blocked", ""),
        (completion("Hi", "novel"), "unknown", "Hi"),
        (completion("Hi", None), "unknown", "Hi"),
        (completion("Hi", ["stop"]), "unknown", "Hi"),
        (completion("", "error"), "error", ""),
        (completion("", "abort"), "error", ""),
        (completion("", "aborted"), "error", ""),
        (completion("", "insufficient_system_resource"), "error", ""),
        (completion(None, "tool_calls", tool_calls=TOOL_CALLS), "malformed", ""),
        (completion(7), "malformed", ""),
        ({"choices": []}, "malformed", ""),
        (Response(body=b"<html>"), "malformed", ""),
        (Response(body=b"[" * 100_000), "malformed", ""),
        (completion("Hi", deep=json.loads("[" * 200 + "]" * 200)), "malformed", ""),
        (completion("Hi", wide=[[]] * 500), "answered", "Hi"),
    ],
)
def test_outcome_of_a_200(reply_to, body, outcome, text):
    reply = reply_to(body)
    assert (reply.outcome, reply.text, reply.halt) == (outcome, text, None)
    assert reply.retry == (outcome in ("error", "malformed"))
    assert (reply.error is None) == (outcome in ("answered", "refused"))


@pytest.mark.parametrize(
    "response",
    [
        error(400, code="invalid_prompt", param="prompt"),
        error(400, code="content_policy_violation"),
        error(400, code="cyber_policy"),
        error(400, code="bio_policy"),
        error(400, code="content_filter"),
        error(400, "Content Exists Risk"),
        error(403, code="misalignment_policy_violation"),
        error(403, code=403, metadata={"reasons": ["violence"]}),
        error(403, "Request blocked by a guardrail"),
        error(200, "Your input was flagged", code=403),
        error(400, code="content_filter", headers={"x-should-retry": "true"}),
    ],
)
def test_a_block_is_final_and_stops_nothing(reply_to, response):
    reply = reply_to(response)
    assert (reply.outcome, reply.retry, reply.halt) == ("blocked", False, None)


@pytest.mark.parametrize(
    ("response", "outcome", "retry"),
    [
        *[(error(status), "error", True) for status in (408, 409, 429, 500, 502, 503, 529)],
        (Response(502, b"<html>Bad gateway"), "error", True),
        (error(200, code=429), "error", True),
        (error(200), "error", True),
        ({"choices": [{"error": {"code": 502}, "finish_reason": "error"}]}, "error", True),
        (error(400, code="tool_use_failed", failed_generation="x"), "malformed", True),
        (error(400, code="json_validate_failed"), "malformed", True),
        (error(400, headers={"x-should-retry": "true"}), "error", True),
        (error(500, headers={"x-should-retry": "false"}), "error", False),
        (error(400), "error", False),
        (error(413), "error", False),
        (error(200, code=400), "error", False),
        (error(400, code="context_length_exceeded", param="messages"), "error", False),
        (error(400, code=400, type="exceed_context_size_error"), "error", False),
        (error(400, "max_tokens is over the context length", param="max_tokens"), "error", False),
        (error(400, "max_tokens must be at least 1, got -52."), "error", False),
    ],
)
def test_a_fault_of_one_request_stops_nothing(reply_to, response, outcome, retry):
    reply = reply_to(response)
    assert (reply.outcome, reply.retry, reply.halt) == (outcome, retry, None)
    assert reply.error.startswith("HTTP ")


@pytest.mark.parametrize(
    ("response", "cure"),
    [
        (error(401), "api_key_env"),
        (Response(400, [{"error": {"message": "API key not valid."}}]), "api_key_env"),
        (error(403), "permissions"),
        (error(403, "Your account was flagged"), "permissions"),
        (error(402), "credit"),
        (error(200, code=402), "credit"),
        (error(429, type="insufficient_quota"), "credit"),
        (error(429, details={"error_code": "org_spend_limit_reached"}), "credit"),
        (error(429, details=[{"violations": [{"quotaId": "RequestsPerDay"}]}]), "credit"),
        (error(429, "Quota exceeded, limit: 0"), "credit"),
        (Response(404, b"404 page not found"), "base_url"),
        (Response(404, {"error": "model 'x' not found"}), "`model`"),
        (error(400, "x/y is not a valid model ID"), "`model`"),
        (error(400, "Model Not Exist"), "`model`"),
        (error(400, code="unsupported_parameter", param="max_tokens"), "params"),
        (error(400, param="seed"), "params"),
        (error(400, "Unrecognized request argument supplied: tempreature"), "params"),
        (error(400, "This response_format type is unavailable now"), "structured: false"),
        (Response(422, {"detail": [{"type": "extra_forbidden"}]}), "params"),
    ],
)
def test_a_fault_that_every_request_would_meet_halts_with_its_cure(reply_to, response, cure):
    reply = reply_to(response)
    assert (reply.outcome, reply.retry) == ("error", False)
    assert cure in reply.halt


def test_usage_and_the_served_model_are_read(reply_to):
    body = completion(None, "length", model="north-1-0613")
    body["usage"]["prompt_tokens_details"] = {"cached_tokens": 4}
    reply = reply_to(body)
    assert (reply.usage, reply.served, reply.finish) == (Usage(10, 5, 4), "north-1-0613", "length")
    assert "raise the token cap" in reply.error


@pytest.mark.parametrize("count", [-1, True, "3", 1.5, float("nan"), 10**30, [1]])
def test_senseless_counts_and_codes_are_dropped(reply_to, count):
    body = completion("Hi", "a whole sentence", model="\x1b[2J", score=float("inf"))
    reply = reply_to(body | {"usage": {"prompt_tokens": count, "completion_tokens": 2}})
    assert (reply.usage, reply.served, reply.finish) == (Usage(None, 2), None, None)
    assert b'"score":null' in encode("n", MODEL, Request((Turn("assistant", "Hi", reply.native),)))


def test_an_error_message_is_one_short_printable_line(reply_to):
    message = reply_to(error(500, "\x1b[2J\ud83d\n" + "long " * 999)).error
    assert message.isprintable()
    assert len(message) <= 300


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "2"}, 2),
        ({"Retry-After": "0"}, 0),
        ({"Retry-After": "1.5"}, 1.5),
        ({"Retry-After": "9", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": "86400"}, 120),
        ({"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
        ({"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, 120),
        ({"Retry-After": "Sun Nov  6 08:49:37 1994", "Date": "Sun, 06 Nov 1994 08:49:30 GMT"}, 7),
        ({}, 36),
    ],
)
def test_the_wait_asked_for_is_obeyed_up_to_a_cap(reply_to, headers, seconds):
    reply = reply_to(error(429, headers=headers, details=[{}, {"retryDelay": "36s"}]))
    assert pause(reply, 0) == seconds


@pytest.mark.parametrize("after", ["", "soon", "-1", "nan", "inf", "1 Jan 99999999999 00:00"])
def test_without_a_usable_wait_the_pause_doubles_with_jitter(reply_to, after):
    reply = reply_to(error(503, headers={"Retry-After": after}))
    for tries, most in [(0, 0.25), (1, 0.5), (4, 4), (5000, 30)]:
        assert 0.75 * most <= pause(reply, tries) <= most
    assert len({pause(reply, 0) for _ in range(5)}) > 1


KEYS = "choices message content error code type param usage finish_reason refusal details model"
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just("stop"),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=12,
)


@given(ANY_JSON, st.binary(), st.text())
def test_nothing_makes_decode_raise(value, noise, after):
    shapes = [
        value,
        {"error": value},
        {"choices": [value]},
        completion(value),
        completion("", value),
    ]
    shapes += [completion("", refusal=value), completion("", model=value) | {"usage": value}]
    shapes += [{"error": {key: value}} for key in (*KEYS.split(), "metadata", "detail", "status")]
    for body in [noise, *(json.dumps(shape).encode() for shape in shapes)]:
        for status in (None, 200, 400, 403, 429):
            reply = decode("openai-chat", RawResponse(status, body, {"retry-after": after}))
            assert (reply.error or "").isprintable()
            assert encode("n", MODEL, Request((Turn("assistant", reply.text, reply.native),)))


def test_reasoning_that_is_counted_only_in_the_total_is_output(reply_to):
    usage = {"prompt_tokens": 32, "completion_tokens": 9, "total_tokens": 135}
    assert reply_to(completion("Hi") | {"usage": usage}).usage == Usage(32, 135 - 32)
