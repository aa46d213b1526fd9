"""The proxy over real sockets, with the test as its client."""

import asyncio
import gc
import gzip
import json
import os
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

import httpx
import pytest
import uvicorn

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.format.streams import Stream
from evalledger.projections.state.calls import read_calls
from evalledger.runners.decisions.text_search import TextSearch
from evalledger.runners.proxy import server
from evalledger.runners.proxy.addresses import pointed_at
from evalledger.runners.proxy.forward import Forwarder
from evalledger.runners.proxy.recorder import CallRecorder
from evalledger.runners.proxy.upstreams import upstreams_of
from support.endpoint import Endpoint, Response, completion
from support.providers import chunk, provider, sse, streamed

CHAT = "/v1/chat/completions"
ASK = {"model": "m", "messages": [{"role": "user", "content": "Capital?"}]}
KEY = "sk-test-0a1b2c3d4e5f6071"


@dataclass
class Proxied:
    client: httpx.Client
    ledger: Ledger
    recorder: CallRecorder

    def calls(self):
        with self.ledger.snapshot() as snapshot:
            return list(read_calls(snapshot, self.recorder.id))

    def holds(self, text):
        with self.ledger.snapshot() as snapshot:
            return bool(list(TextSearch([text]).matches(snapshot)))


@contextmanager
def proxied(location, url):
    with closing(Ledger(location)) as ledger:
        recorder, started = CallRecorder(ledger), []

        async def serve():
            forwarder = Forwarder(upstreams_of([], {}, url), recorder)
            app = server.Proxy(["openai"], forwarder)
            protocols = {"http": "h11", "ws": "none", "lifespan": "off"}
            config = uvicorn.Config(app, port=0, log_level="critical", **protocols)
            started.extend([app, uvicorn.Server(config)])
            await started[1].serve()
            await forwarder.close()

        (thread := threading.Thread(target=asyncio.run, args=[serve()])).start()
        while not (started and started[1].started):
            time.sleep(0.01)
        app, running = started
        port = running.servers[0].sockets[0].getsockname()[1]
        base = f"http://127.0.0.1:{port}/{app.secret}-openai"
        try:
            with httpx.Client(base_url=base, trust_env=False, timeout=30) as client:
                yield Proxied(client, ledger, recorder)
        finally:
            running.should_exit = True
            thread.join()
        assert not app.failure.done()


@pytest.fixture
def proxy(location, upstream):
    upstream.handler = provider
    with proxied(location, upstream.url) as running:
        yield running


def test_any_path_passes_both_ways_unchanged_and_is_recorded_raw(proxy, upstream):
    sent, back = bytes(range(256)), bytes(reversed(range(256)))
    upstream.handler = lambda _: Response(418, back, {"X-Request-Id": "r1", "X-Other": "kept"})
    got = proxy.client.post("/tokenize/a%2Fb?x=%20y", content=sent, headers={"x-mine": "1"})

    assert (got.status_code, got.content, got.headers["x-other"]) == (418, back, "kept")
    (request,), (call,) = upstream.requests, proxy.calls()
    assert (request.path, request.body) == ("/tokenize/a%2Fb?x=%20y", sent)
    assert (request.headers["x-mine"], request.headers["accept-encoding"]) == ("1", "identity")
    assert (call.api, call.request.body, call.reply.body) == (None, sent, back)
    assert (call.status, call.request_id, call.to_subject) == (418, "r1", False)


def test_it_serves_only_its_own_addresses_and_only_their_upstream(proxy, upstream):
    base = proxy.client.base_url
    with Endpoint(provider) as other:
        for path in (CHAT, f"/{'0' * 32}-openai{CHAT}", base.path.replace("openai", "x") + CHAT):
            assert proxy.client.post(base.copy_with(path=path), json=ASK).status_code == 404
        assert not upstream.requests
        assert not proxy.calls()
        elsewhere = f"127.0.0.1:{other.port}"
        for path in (f"/{elsewhere}{CHAT}", f"@{elsewhere}{CHAT}"):
            proxy.client.post(f"{base}{path}", json=ASK, headers={"host": elsewhere})
        assert (len(upstream.requests), other.requests) == (2, [])


def test_a_request_is_on_record_before_it_goes_up(proxy, upstream):
    seen = []
    upstream.handler = lambda _: seen.extend(proxy.calls()) or "Paris"
    proxy.client.post(CHAT, json=ASK)
    assert [(call.turns, call.reply) for call in seen] == [((("user", "Capital?"),), None)]


@pytest.mark.parametrize(
    ("path", "last"),
    [
        (CHAT, b'"stop"'),
        ("/v1/responses", b"response.completed"),
        ("/v1/messages", b"message_stop"),
        ("/v1beta/models/m:streamGenerateContent", b"STOP"),
    ],
)
def test_a_stream_is_not_held_back_but_its_last_event_waits_for_the_record(
    proxy, upstream, path, last
):
    first_came, sent = threading.Event(), []

    def slowly(request):
        for event in provider(request).body:
            sent.append(event)
            yield event
            assert first_came.wait(20)
        time.sleep(0.3)

    upstream.handler = lambda request: streamed(slowly(request))
    got, on_record = b"", None
    with proxy.client.stream("POST", path, json=ASK | {"stream": True}) as response:
        for data in response.iter_bytes():
            got += data
            if not first_came.is_set():
                assert len(sent) == 1
                first_came.set()
            if last in got and on_record is None:
                (on_record,) = proxy.calls()
    assert (on_record.outcome, on_record.reply.body) == ("answered", b"".join(sent))
    assert got == b"".join(sent)


def test_a_cut_stream_reaches_the_client_cut_and_is_no_answer(proxy, upstream):
    def breaking(request):
        yield from sse(chunk(content="The capital"))
        raise OSError

    upstream.handler = lambda request: streamed(breaking(request))
    with pytest.raises(httpx.RemoteProtocolError):
        proxy.client.post(CHAT, json=ASK)
    (call,) = proxy.calls()
    assert (call.ending, call.outcome, call.text) == ("cut", "error", "The capital")


def test_a_header_that_cannot_be_passed_on_fails_only_its_own_call(proxy, upstream):
    upstream.handler = lambda _: Response(200, b"{}", {"X-Note": "a\vb"})
    assert proxy.client.post(CHAT, json=ASK).status_code == 502
    upstream.handler = provider
    assert proxy.client.post(CHAT, json=ASK).status_code == 200


def test_a_reply_that_a_client_left_before_is_no_answer(proxy, upstream):
    release = threading.Event()
    upstream.handler = lambda _: release.wait(20) and "Paris"
    with pytest.raises(httpx.ReadTimeout):
        proxy.client.post(CHAT, json=ASK, timeout=0.3)
    while not any(call.reply for call in proxy.calls()):
        time.sleep(0.02)
    release.set()
    (call,) = proxy.calls()
    assert (call.ending, call.outcome, call.succeeded) == ("client_left", "error", False)


def test_a_body_past_the_limit_is_refused_and_the_call_is_on_record(proxy, upstream):
    assert server.MAX_BODY_BYTES == 32 * 2**20
    large = b"x" * (server.MAX_BODY_BYTES + 1)
    refused = proxy.client.post(CHAT, content=large)
    assert (refused.status_code, upstream.requests) == (413, [])
    assert "32 MiB" in refused.text

    upstream.handler = lambda _: Response(body=large)
    assert proxy.client.post("/v1/files", json=ASK).status_code == 502
    upstream.handler = lambda _: streamed([large])
    with pytest.raises(httpx.RemoteProtocolError):
        proxy.client.post("/v1/files", json=ASK)
    assert [call.ending for call in proxy.calls()] == ["too_large"] * 3


def test_an_upstream_that_sends_nothing_is_an_error_worth_another_try(proxy, upstream):
    upstream.handler = lambda _: Response(None)
    got = proxy.client.post(CHAT, json=ASK)
    assert (got.status_code, got.headers["x-should-retry"]) == (502, "true")
    assert [(call.ending, call.outcome) for call in proxy.calls()] == [("no_reply", "error")]


def _gzipped(body):
    return Response(body=gzip.compress(json.dumps(body).encode()), headers=_GZIP)


_GZIP = {"Content-Encoding": "gzip"}
_ECHOES = {
    "error": lambda: Response(401, {"error": {"message": f"Incorrect API key: {KEY}"}}),
    "answer": lambda: completion(f"You sent {KEY}"),
    "header": lambda: Response(body=completion("Hello"), headers={"X-Request-Id": KEY}),
    "gzip": lambda: _gzipped(completion(f"You sent {KEY}")),
    "spread": lambda: streamed(sse(chunk(content=KEY[:9]), chunk("stop", content=KEY[9:]))),
}


@pytest.mark.parametrize("echo", _ECHOES)
def test_a_key_that_the_server_repeats_reaches_the_client_and_not_the_record(proxy, upstream, echo):
    upstream.handler = lambda _: _ECHOES[echo]()
    got = proxy.client.post(CHAT, json=ASK, headers={"authorization": f"Bearer {KEY}"})
    assert KEY[9:] in got.text + str(got.headers)
    assert not proxy.holds(KEY[9:])
    assert proxy.holds("[redacted]")


def test_no_key_is_stored_wherever_it_travels(location, upstream, monkeypatch):
    keys = [f"{name}0a1b2c3d4e5f6071" for name in "abcdefgh"]
    monkeypatch.setenv("OTHER_API_KEY", keys[7])
    upstream.handler = lambda request: f"{request.path} {request.headers}"
    url = f"http://user:{keys[0]}@127.0.0.1:{upstream.port}/{keys[1]}/v1?code={keys[2]}"
    headers = {"x-api-key": keys[3], "x-goog-api-key": keys[4], "cookie": f"session={keys[5]}"}
    printed = ASK | {"messages": [{"role": "tool", "content": f"OTHER_API_KEY={keys[7]}"}]}
    with proxied(location, url) as proxy:
        proxy.client.post(f"{CHAT}?key={keys[6]}&alt=sse", json=printed, headers=headers)
        (request,), (call,) = upstream.requests, proxy.calls()
        assert request.path == f"/{keys[1]}{CHAT}?code={keys[2]}&key={keys[6]}&alt=sse"
        assert (call.request.query, call.outcome) == ("alt=sse", "answered")
        assert not proxy.holds("0a1b2c3d4e5f6071")
        assert not proxy.holds(request.headers["authorization"].removeprefix("Basic "))


def test_a_placeholder_key_changes_no_answer(proxy, upstream):
    upstream.handler = lambda _: streamed(sse(chunk("stop", content="This is a test")))
    got = proxy.client.post(CHAT, json=ASK, headers={"authorization": "Bearer test"})
    (call,) = proxy.calls()
    assert (call.text, call.reply.body) == ("This is a test", got.content)


def test_no_finished_call_stays_in_memory(proxy):
    def held_after(calls):
        for _ in range(calls):
            proxy.client.post(CHAT, json=ASK)
        gc.collect()
        return sum(isinstance(each, Stream | server.Client) for each in gc.get_objects())

    assert held_after(2) + 4 >= held_after(30)


@pytest.mark.parametrize(
    ("given", "chat", "outside"),
    [
        ("", "/v1/chat/completions", "/tokenize"),
        ("/v1/", "/v1/chat/completions", "/tokenize"),
        ("/gateway", "/gateway/v1/chat/completions", "/gateway/tokenize"),
        ("/v1beta/openai", "/v1beta/openai/chat/completions", "/v1beta/openai/tokenize"),
    ],
)
def test_an_upstream_is_a_servers_root_or_a_base_url(given, chat, outside):
    upstream = upstreams_of([], {}, f"http://127.0.0.1:1{given}")["proxy"]
    assert [upstream.url(path, "").path for path in (CHAT, "/tokenize")] == [chat, outside]


def test_each_sdk_keeps_its_own_upstream(upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("MY_LAB_BASE_URL", "http://127.0.0.1:2/v1")
    command = ["inspect", "--model", "openai-api/my-lab/m"]
    found = upstreams_of(command, os.environ, None)
    assert found["openai"].url(CHAT, "") == "http://127.0.0.1:1/chat/completions"
    assert found["my-lab"].url(CHAT, "") == f"http://127.0.0.1:2{CHAT}"
    assert found["anthropic"].url("/v1/messages", "") == f"{upstream.url}/messages"
    _, variables = pointed_at("http://127.0.0.1:3/s", command, os.environ)
    assert variables["MY_LAB_BASE_URL"] == "http://127.0.0.1:3/s-my-lab/v1"
    with pytest.raises(BadInput, match="--upstream"):
        upstreams_of(["harness", "{proxy}"], os.environ, None)
