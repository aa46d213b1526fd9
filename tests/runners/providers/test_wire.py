import gzip
import itertools
import os
import socket
import time

import httpx
import pytest

from evalledger.ledger.errors import BadInput
from evalledger.runners.providers import Model, decode
from evalledger.runners.providers.transport import routes
from evalledger.runners.providers.transport.http import MAX_BODY_BYTES
from evalledger.runners.providers.transport.routes import proxy_for
from support.endpoint import Endpoint, Response

GZIP = {"Content-Encoding": "gzip"}


def test_a_server_that_is_down_is_retried_and_then_halts(call):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://me:canary@127.0.0.1:{held.getsockname()[1]}/v1"
        raw = call(Model(api="openai-chat", model="m", base_url=url))
    reply = decode("openai-chat", raw)
    assert (raw.fault, reply.outcome, reply.retry) == ("connect", "error", True)
    assert "127.0.0.1" in reply.halt
    assert "canary" not in reply.halt


@pytest.mark.parametrize(
    ("response", "fault"),
    [
        (Response(None), "reset"),
        (Response(body=b"{", headers={"Content-Length": "9", "Connection": "close"}), "reset"),
        (Response(body=b"not gzip", headers=GZIP), "encoding"),
    ],
)
def test_a_broken_response_is_retried(exchange, response, fault):
    reply = decode("openai-chat", exchange(response)[0])
    assert (reply.outcome, reply.finish, reply.retry, reply.halt) == ("error", fault, True, None)


def test_the_timeout_ends_a_dribbling_body(exchange):
    def dribble():
        for _ in range(200):
            time.sleep(0.02)
            yield b" "

    raw, _ = exchange(Response(body=dribble()), timeout=0.5)
    assert raw.fault == "timeout"
    assert decode("openai-chat", raw).retry


def test_size_is_limited_before_and_after_decompression(exchange):
    def zipped(size):
        return exchange(Response(body=gzip.compress(bytes(size), 1), headers=GZIP))[0]

    assert len(zipped(MAX_BODY_BYTES).body) == MAX_BODY_BYTES
    assert zipped(MAX_BODY_BYTES + 1).fault == "too_large"
    endless, _ = exchange(Response(body=itertools.repeat(bytes(2**20))))
    assert endless.fault == "too_large"
    assert decode("openai-chat", endless).retry


def test_a_redirect_is_not_followed(exchange):
    with Endpoint(lambda _: "Hi") as elsewhere:
        raw, _ = exchange(Response(307, headers={"Location": elsewhere.url, "Set-Cookie": "a=b"}))
    assert (elsewhere.requests, raw.headers) == ([], {})
    assert "final address" in decode("openai-chat", raw).halt


@pytest.fixture
def proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Endpoint(lambda _: "From the proxy") as proxy:
        monkeypatch.setenv("ALL_PROXY", f"127.0.0.1:{proxy.port}")
        yield proxy


def test_loopback_never_goes_through_a_proxy(proxy, exchange):
    assert decode("openai-chat", exchange("Hi")[0]).text == "Hi"
    assert proxy.requests == []
    for host in ("localhost:1", "[::1]", "127.0.0.2", "0.0.0.0"):
        assert proxy_for(httpx.URL(f"http://{host}")) is None


def test_other_hosts_follow_the_environment(proxy, monkeypatch):
    url = httpx.URL("https://models.example/v1")
    assert proxy_for(url).port == proxy.port
    monkeypatch.setenv("HTTPS_PROXY", "socks5://127.0.0.1")
    with pytest.raises(BadInput, match="HTTPS_PROXY"):
        proxy_for(url)
    monkeypatch.setenv("NO_PROXY", ".example")
    assert proxy_for(url) is None


def test_a_chosen_proxy_carries_the_request(proxy, call, monkeypatch):
    monkeypatch.setattr(
        "evalledger.runners.providers.transport.routes._is_this_machine", lambda _: False
    )
    with Endpoint(lambda _: "Direct") as endpoint:
        raw = call(Model(api="openai-chat", model="m", base_url=endpoint.url))
    assert decode("openai-chat", raw).text == "From the proxy"
    assert proxy.requests[0].path == f"{endpoint.url}/chat/completions"


@pytest.mark.parametrize("through_proxy", [False, True])
def test_a_waiting_connection_sends_keepalive_probes(proxy, call, monkeypatch, through_proxy):
    opened, seen, connect = [], [], socket.socket.connect

    def noted(connection, address):
        opened.append(connection)
        return connect(connection, address)

    def handler(_):
        (client,) = opened
        seen.append(client.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        seen.append(client.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE))
        return "Hi"

    monkeypatch.setattr(socket.socket, "connect", noted)
    monkeypatch.setattr(routes, "_is_this_machine", lambda _: not through_proxy)
    proxy.handler = handler
    with Endpoint(handler) as endpoint:
        call(Model(api="openai-chat", model="m", base_url=endpoint.url))
    assert (seen, len(proxy.requests)) == ([1, 30], through_proxy)
