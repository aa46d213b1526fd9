"""Reading other programs' requests, and joining streams."""

import json
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalledger.ledger.application import Ledger
from evalledger.projections.state.calls import WireReply, WireRequest
from evalledger.runners.providers import Model, Request, ToolCall, ToolResult, Turn, encode
from evalledger.runners.providers.exchanges import read_reply, read_request
from evalledger.runners.providers.versions import RUNNER
from evalledger.runners.proxy.recorder import CallRecorder
from support.apis import APIS
from support.endpoint import Received
from support.providers import ARGUMENTS, TEXT, chunk, provider, sse

PATHS = {
    "openai-chat": "/v1/chat/completions",
    "openai-completions": "/v1/completions",
    "openai-responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:generateContent",
}


def read(api, body):
    return read_reply(read_request("POST", PATHS[api], b"{}"), 200, body, RUNNER)


def events(api):
    request = Received(PATHS[api], {}, b'{"model": "m", "stream": true, "tools": []}', 0)
    return list(provider(request).body)


@pytest.mark.parametrize("api", APIS)
def test_a_request_that_a_dialect_wrote_is_read_back(api):
    call = ToolCall("c", "weather", ARGUMENTS)
    result = Turn("tool", results=(ToolResult(call, "Rain"),))
    turns = Turn("user", "Weather?"), Turn("assistant", calls=(call,)), result
    body = encode("m", Model(api=api, model="m"), Request(turns, "Be brief."))
    asked = read_request("POST", PATHS[api], body)
    assert (asked.api, asked.model) == (api, "m")
    assert asked.turns == (
        ("system", "Be brief."),
        ("user", "Weather?"),
        ("assistant", '[calls weather with {"city":"Paris"}]'),
        ("tool", '{"output":"Rain"}' if api == "gemini" else "Rain"),
    )


@pytest.mark.parametrize("path", ["/v1/messages/count_tokens", "/v1/threads/t/messages", "/x"])
def test_other_paths_are_of_no_api(path):
    assert read_request("POST", path, b'{"model": "m"}') is None


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("api", APIS)
def test_a_stream_is_joined_with_its_tool_call_and_its_usage(api, newline):
    reply, choices, id = read(api, b"".join([b": ping\n\n", *events(api)]).replace(b"\n", newline))
    assert (reply.outcome, reply.text, choices, bool(id)) == ("answered", TEXT, (TEXT,), True)
    assert [(call.name, call.arguments) for call in reply.calls] == [("weather", ARGUMENTS)]
    assert (reply.usage.input, reply.usage.output) == (10, 5)


@pytest.mark.parametrize("api", PATHS)
def test_a_stream_that_stops_early_or_reports_an_error_is_no_answer(api):
    begun = b"".join(events(api)[:2])
    assert read(api, begun).reply.outcome == "unknown"
    failed = b"".join(sse({"type": "error", "error": {"message": "Overloaded"}}))
    assert "Overloaded" in read(api, begun + failed).reply.error


def test_choices_that_are_streamed_in_turn_stay_apart():
    deltas = [chunk(content="A"), chunk(content="B"), chunk("stop", content="a"), chunk("length")]
    for number, delta in enumerate(deltas):
        delta["choices"][0]["index"] = number % 2
    reply, choices, _ = read("openai-chat", b"".join(sse(*deltas)))
    assert (reply.outcome, reply.text, choices) == ("answered", "Aa", ("Aa", "B"))


def _damaged(value, random, junk):
    if random.random() < 0.12:
        return random.choice(junk)
    if isinstance(value, dict):
        return {key: _damaged(each, random, junk) for key, each in value.items()}
    return [_damaged(each, random, junk) for each in value] if isinstance(value, list) else value


def test_no_request_or_reply_of_any_shape_stops_a_recording(tmp_path):
    junk = [None, -1, 1e400, True, "", " ", "a\0\ud800", "x" * 600, [], [[1]], {}, {"type": []}]
    turns = Turn("user", "Hi"), Turn("assistant", calls=(ToolCall("c", "weather", ARGUMENTS),))

    @settings(max_examples=150)
    @given(st.sampled_from(APIS), st.randoms(use_true_random=True))
    def record(api, random):
        sent = json.loads(encode("m", Model(api=api, model="m"), Request(turns, "Be brief.")))
        texts = (event.partition(b"data: ")[2] for event in events(api))
        got = [_damaged(json.loads(text), random, junk) for text in texts if b"DONE" not in text]
        body = json.dumps(_damaged(sent, random, junk)).encode()
        request = WireRequest("openai", "POST", PATHS[api], body=body)
        recorder.record(request, WireReply(200, b"".join(sse(*map(json.dumps, got)))))

    with closing(Ledger(tmp_path / "ledger.db")) as ledger:
        recorder = CallRecorder(ledger, model="m")
        record()
    assert recorder.subject_calls > 75
