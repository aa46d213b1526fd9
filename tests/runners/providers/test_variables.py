"""`${NAME}` in `params` and addresses: sent, and never recorded."""

import json
import socket

import pytest

from evalledger.ledger.errors import BadInput
from evalledger.ledger.open import open_snapshot
from evalledger.runners.files.yaml.documents import validate
from evalledger.runners.providers import Model, ModelClient, Request, Turn, decode
from support.endpoint import Endpoint, Response, completion
from support.lab import panel

SECRET = 'canary/12+3"'
SCHEMA = {
    "type": "object",
    "properties": {"key": {"type": "string"}, "password": {"type": "string", "title": "Word"}},
    "required": ["key"],
}


def azure(**authentication):
    parameters = {"index_name": "docs", "authentication": {"type": "api_key", **authentication}}
    return {"data_sources": [{"type": "azure_search", "parameters": parameters}]}


def model_with(**settings):
    return validate({"api": "openai-chat", "model": "m"} | settings, Model, "study")


def everything_recorded(lab):
    with open_snapshot(lab.ledger) as snapshot:
        entries = list(snapshot.entries())
        contents = [snapshot.content(e.stream, e.seq, name) for e in entries for name in e.content]
    return json.dumps([contents, lab.events()])


def test_secrets_are_sent_but_not_recorded_and_a_replay_needs_none(lab, endpoint, monkeypatch):
    monkeypatch.setenv("SEARCH_KEY", SECRET)
    monkeypatch.setenv("TENANT", "canary")
    endpoint.handler = lambda r: (
        completion(panel(r) + " ${SEARCH_KEY}" * (r.model == "central"))
        | {"echo": [r.path, r.json]}
    )
    params = azure(key="${SEARCH_KEY}") | {"temperature": 0.5, "user": "${TENANT}-1"}
    items = [{"id": "a", "turns": ["${SEARCH_KEY} worth 2", "${TENANT} worth 4"]}]
    url = f"{endpoint.url}/hook/canary-path/${{TENANT}}"
    lab("run", lab.study(url, model={"params": params}, battery={"items": items}))
    second = endpoint.requests[1]
    assert second.path == "/v1/hook/canary-path/canary/chat/completions"
    assert second.json["data_sources"] == azure(key=SECRET)["data_sources"]
    assert second.json["user"] == "canary-1"
    assert [message["content"] for message in second.json["messages"]] == [
        "${SEARCH_KEY} worth 2",
        "My answer has worth 2. ${SEARCH_KEY}",
        "${TENANT} worth 4",
    ]
    recorded = everything_recorded(lab)
    assert "canary" not in recorded and '"user": "${TENANT}-1"' in recorded
    assert lab.events("run.planned")[0]["data"]["temperature"] == 0.5
    monkeypatch.delenv("SEARCH_KEY")
    monkeypatch.delenv("TENANT")
    lab("replay", "central")


def test_a_run_is_resumed_with_another_key(lab, endpoint, monkeypatch):
    endpoint.handler = lambda r: panel(r) if r.json["api_key"] == "second-key" else Response(401)
    study = lab.study(endpoint.url, model={"params": {"api_key": "${KEY}"}})
    assert "KEY is not set" in lab("run", study, status=2).stderr
    monkeypatch.setenv("KEY", "first-key")
    lab("run", study, status=3)
    monkeypatch.setenv("KEY", "second-key")
    lab("run", study, "--resume")
    assert lab.score()["measured"] == 3


def test_a_first_release_run_with_a_literal_credential_replays(lab, endpoint, first_release):
    params = {"aws_secret_access_key": "canary", "stop": ["${END}"]}
    first_release("run", lab.study(endpoint.url, [5], model={"params": params}))
    lab("replay", "central")
    lab("verify")


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic", "gemini"])
def test_every_api_fills_params_and_nothing_else(monkeypatch, exchange, api):
    monkeypatch.setenv("KEY", "line 1\nline 2 é")
    params = {"extra": {"keys": ["${KEY}", "$${KEY}", "${ 1 }"]}}
    request = Request((Turn("user", "${KEY}"),), system="${KEY}")
    _, received = exchange({}, request, api=api, params=params)
    sent = received.json.get("generationConfig", received.json)
    assert sent["extra"] == {"keys": ["line 1\nline 2 é", "${KEY}", "${ 1 }"]}
    assert received.body.count(b"line 1") == 1


@pytest.mark.parametrize(
    ("template", "value", "path", "recorded"),
    [
        ("${V}", "http://HOST/canary?a=b", "/canary/chat/completions?a=b", "${V}"),
        ("${V}/v1", "http://HOST", "/v1/chat/completions", "${V}"),
        ("http://${V}/v1", "HOST", "/v1/chat/completions", "http://${V}"),
        ("http://HOST/${V}", "a/b#c", "/a/b%23c/chat/completions", "http://HOST"),
        ("http://HOST?k=${V}", "a+b&c", "/chat/completions?k=a%2Bb%26c", "http://HOST"),
        ("http://HOST?${V}", "a=1&b=%2B", "/chat/completions?a=1&b=%2B", "http://HOST"),
        ("http://me:${V}@HOST", "a/b@c", "/chat/completions", "http://HOST"),
    ],
)
def test_an_address_takes_variables(monkeypatch, call, template, value, path, recorded):
    with Endpoint(lambda _: "Hi") as endpoint:
        host = f"127.0.0.1:{endpoint.port}"
        monkeypatch.setenv("V", value.replace("HOST", host))
        call(model := model_with(base_url=template.replace("HOST", host)))
    assert [request.path for request in endpoint.requests] == [path]
    assert model.address()["url"] == recorded.replace("HOST", host)


def test_no_message_repeats_an_address_from_the_environment(monkeypatch, call):
    model = model_with(base_url="${URL}")
    monkeypatch.setenv("URL", "canary.example/v1")
    with pytest.raises(BadInput, match="with URL filled in") as refusal:
        ModelClient({"north": model}, concurrency=1)
    assert "canary" not in str(refusal.value)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        monkeypatch.setenv("URL", f"http://127.0.0.1:{held.getsockname()[1]}/v1")
        halt = decode("openai-chat", call(model)).halt
    assert "${URL}" in halt and "127.0.0.1" not in halt


@pytest.mark.parametrize(
    "params",
    [
        {"temperature": "${T}"},
        {"max_completion_tokens": "${T}"},
        {"stop": ["${T}"]},
        {"reasoning": {"effort": "${T}"}},
        {"options": {"topP": "0.${T}"}},
        {"extra_body": {"model": "${T}"}},
    ],
)
def test_a_variable_cannot_hide_what_shapes_the_reply(params):
    with pytest.raises(BadInput, match="must be on record"):
        model_with(params=params)


@pytest.mark.parametrize("field", ["params", "declares"])
@pytest.mark.parametrize(
    "settings",
    [
        {"aws_secret_access_key": "canary"},
        {"aws_session_token": "canary"},
        {"aws_access_key_id": "canary"},
        azure(key="canary"),
        azure(encoded_api_key="canary"),
        azure(connection_string="canary"),
        {"mcp_servers": [{"name": "m", "authorization_token": "canary"}]},
        {"extra_headers": {"Ocp-Apim-Subscription-Key": "canary"}},
        {"extra_headers": {"X-Custom": "Bearer canary-1"}},
        {"headers": [{"name": "X-API-Key", "value": "canary"}]},
        {"a": {"b": [{"clientSecret": ["canary"]}]}},
        {"credentials": {"north": "canary"}},
        {"APIKEY2": "canary"},
        {"key": "canary"},
        {"search_key": "Canary123"},
        {"proxy_key": "sk-1234"},
        {"api_key_prod": "canary0123456"},
        {"github_pat": "canary0123456"},
        {"tokens": {"github": "canary0123456"}},
        {"api_key": "canary0123456${SUFFIX}"},
        {"headers": ["X-Api-Key: canary0123456"]},
        {"config": '{"api_key": "canary0123456"}'},
        {"dsn": "host=db password=canary0123456"},
        {"server_url": "https://host.example/mcp?searchApiKey=canary0123456"},
        {"server_url": "https://canary0123456@host.example"},
        {"password": 123456},
        {"api_base": "https://me:canary@host.example"},
        {"api_base": "https://${HOST}/v1?api_key=canary"},
        {"note": "sk-canary0123456789abcdef"},
    ],
)
def test_a_literal_credential_is_refused_at_any_depth(field, settings):
    with pytest.raises(BadInput, match="looks like a credential") as refusal:
        model_with(**{field: settings})
    assert "canary" not in str(refusal.value).lower()


@pytest.mark.parametrize(
    "params",
    [
        {"max_tokens": 4096, "thinking": {"type": "enabled", "budget_tokens": 2048}},
        {"eos_token": "</s>", "stop_token": "END", "pad_token_id": 50256, "max_token": 4096},
        {"prompt_cache_key": "run-7", "idempotency_key": "A1", "group_key": "region"},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
        {"guided_json": SCHEMA},
        {"guided_json": {"properties": SCHEMA["properties"]}},
        {"agent_key": "support-v2", "model_key": "gpt-4o", "text_key": "pageContent"},
        {"metadata": {"project_key": "EVAL-12", "auth": "sso"}, "stop_tokens": ["<|im_end|>"]},
        {"prompt_cache_key": "0a1b2c3d4e5f6a7b", "key_id": "0a1b2c3d4e5f6a7b"},
        {"logit_bias": {"password": -100, "key": 5}},
        {"filters": {"type": "eq", "key": "author", "value": "Ann"}},
        {"return_token": True, "auth": "none", "api_key": "", "secret": None},
        {"stop": ["${", "$${END}"], "user": "Basic training"},
        azure(key="${KEY}", managed_identity_resource_id="/subscriptions/1"),
        {"extra_headers": {"Authorization": "Bearer ${KEY}"}, "api_base": "https://me:${P}@h/"},
        {"provider": {"api_key": "${KEY}"}},
    ],
)
def test_ordinary_settings_are_kept_as_written(params):
    assert model_with(params=params).params == params
