import base64
import json
from urllib.parse import quote

import pytest

from evalledger.ledger.errors import BadInput
from evalledger.runners.providers import Model, ModelClient, Request, Turn, decode
from support.endpoint import Response, completion

KEY = 'canary/12+3<"'


@pytest.mark.parametrize(
    ("value", "cause"),
    [(None, "not set"), (" ", "empty"), ("canary\n1", "line"), ("canary…", "ASCII")],
)
@pytest.mark.parametrize("setting", [{"api_key_env": "KEY"}, {"headers": {"api-key": "${KEY}"}}])
def test_an_unusable_variable_is_named_with_its_model(monkeypatch, setting, value, cause):
    monkeypatch.delenv("KEY", raising=False)
    if value is not None:
        monkeypatch.setenv("KEY", value)
    with pytest.raises(BadInput, match=f"'north'.* KEY .*{cause}") as refusal:
        ModelClient({"north": Model(api="openai-chat", model="m", **setting)}, concurrency=1)
    assert "canary" not in str(refusal.value)


@pytest.mark.parametrize(
    "echo",
    [
        KEY,
        json.dumps(KEY),
        json.dumps(json.dumps(KEY).replace("/", "\\/")),
        json.dumps(KEY).replace("<", "\\u003c").replace("+", "\\u002B"),
        quote(KEY, safe=""),
    ],
)
@pytest.mark.parametrize("status", [200, 401])
def test_an_echoed_key_is_removed_in_any_spelling(monkeypatch, exchange, echo, status):
    monkeypatch.setenv("KEY", KEY + "\r\n")
    response = Response(status, f"Bad key {echo}.".encode(), {"Retry-After": KEY})
    raw, received = exchange(response, api_key_env="KEY")
    assert received.headers["Authorization"] == f"Bearer {KEY}"
    assert b"Bad key" in raw.body
    assert "canary" not in repr(raw)


def test_another_models_key_is_removed_too(monkeypatch, exchange):
    monkeypatch.setenv("KEY", "canary-123")
    other = Model(api="openai-chat", model="m", base_url="http://127.0.0.1", api_key_env="KEY")
    raw, received = exchange("It is canary-123.", others={"south": other})
    assert decode("openai-chat", raw).text == "It is [redacted]."
    assert "authorization" not in received.headers


def test_azure_takes_its_key_in_a_header_and_its_version_is_no_secret(monkeypatch, exchange):
    monkeypatch.setenv("KEY", "canary-123")
    path = "/openai/deployments/d/chat/completions?api-version=2024-10-21"
    body = completion("canary-123", model="north-2024-10-21")
    raw, received = exchange(body, url="http://{}" + path, headers={"api-key": "${KEY}"})
    reply = decode("openai-chat", raw)
    assert (received.path, received.headers["api-key"]) == (path, "canary-123")
    assert (reply.text, reply.served) == ("[redacted]", "north-2024-10-21")


def test_secrets_in_the_url_and_in_literal_headers_are_removed(exchange):
    basic = base64.b64encode(b"me:canary@1").decode()
    raw, received = exchange(
        Response(401, {"error": f"canary@1 {basic} canary-2 canary-3 canary-4"}),
        url="http://me:canary%401@{}/v1?key=canary-2&k=canary-3",
        headers={"X-Token": "Token canary-4"},
    )
    assert received.headers["Authorization"] == f"Basic {basic}"
    assert json.loads(raw.body) == {"error": " ".join(["[redacted]"] * 5)}


@pytest.mark.parametrize("key", ["x", "1", "10", "EMPTY", "stop", "anything", "not-needed"])
def test_a_dummy_key_changes_no_answer_and_breaks_no_error(monkeypatch, exchange, key):
    monkeypatch.setenv("KEY", key)
    body = completion(f'{{"score": 1}} {key}', model="north-1") | {"id": "c"}
    assert json.loads(exchange(body, api_key_env="KEY")[0].body) == body

    error = {"message": f"Bad: {key}", "code": "context_length_exceeded", "n": 1}
    raw, _ = exchange(Response(429, {"error": error}, {"Retry-After": "1"}), api_key_env="KEY")
    assert json.loads(raw.body) == {"error": error | {"message": "Bad: [redacted]"}}
    assert raw.headers == {"retry-after": "1"}


@pytest.mark.parametrize(
    ("key", "answer", "recorded"),
    [
        ("sk-1234", "You sent sk-1234.", "You sent [redacted]."),
        ("sk-1234", "Not sk-12345.", "Not sk-12345."),
        ("paris", "Authorization: Bearer paris", "Authorization: Bearer [redacted]"),
        ("paris", '{"api_key": "paris"}', '{"api_key": "[redacted]"}'),
        ("paris", "The capital is paris.", "The capital is paris."),
        ("1234", "1200 + 34 = 1234", "1200 + 34 = 1234"),
        ("EMPTY", 'Set api_key="EMPTY".', 'Set api_key="EMPTY".'),
    ],
)
def test_a_short_key_leaves_an_answer_only_as_an_echo(monkeypatch, exchange, key, answer, recorded):
    monkeypatch.setenv("KEY", key)
    raw, _ = exchange(completion(answer) | {"debug": [f"got {key}"]}, api_key_env="KEY")
    assert decode("openai-chat", raw).text == recorded
    assert json.loads(raw.body)["debug"] == ["got [redacted]"]


def test_an_answer_may_repeat_a_short_key_that_is_in_its_question(monkeypatch, exchange):
    monkeypatch.setenv("KEY", "abc123")
    raw, _ = exchange(
        "abc123 is weak.", Request((Turn("user", "Is abc123 weak?"),)), api_key_env="KEY"
    )
    assert decode("openai-chat", raw).text == "abc123 is weak."


def test_a_path_is_removed_from_an_error_which_keeps_its_meaning(exchange):
    said = "Invalid api key for /api/canary/Canary-2/chat/completions, that is Canary-2"
    raw, _ = exchange(Response(400, {"error": said}), url="http://{}/api/canary/Canary-2")
    assert b"canary" not in raw.body.lower()
    assert "The key was not accepted" in decode("openai-chat", raw).halt


def test_a_variable_that_is_no_secret_stays_in_an_answer(monkeypatch, exchange):
    monkeypatch.setenv("REGION", "us-east-1")
    monkeypatch.setenv("DEPLOYMENT", "north-large")
    body = completion("north-large is in us-east-1.", model="north-large-2026")
    raw, _ = exchange(body, url="http://{}/${{DEPLOYMENT}}", params={"region": "${REGION}"})
    assert json.loads(raw.body) == body
