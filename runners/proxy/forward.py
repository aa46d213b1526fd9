"""Passing a call to its upstream and back, and recording it on the way.

A request is durable before it goes up, and a reply before the client can know that it has ended.
"""

import asyncio
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import httpx

from evalledger.ledger.application import SharedCommits
from evalledger.ledger.events import Ending
from evalledger.projections.state.calls import WireReply
from evalledger.runners.providers.transport.http import CONNECT_SECONDS, HttpTransport, keep_alive
from evalledger.runners.proxy import server
from evalledger.runners.proxy.recorder import CallRecorder
from evalledger.runners.proxy.redaction import Keys, keys_in_environment
from evalledger.runners.proxy.server import Client, Incoming
from evalledger.runners.proxy.upstreams import Upstream

# These are about one connection, and not about the message.
_HOP_BY_HOP = {
    b"connection",
    b"expect",
    b"keep-alive",
    b"proxy-authenticate",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"trailer",
    b"transfer-encoding",
    b"upgrade",
}
_UNPACKED = ("gzip", "deflate")
# What tells a client that a stream is over, before HTTP does. In a text, the quotes are escaped.
_LAST_EVENT = re.compile(
    rb'[\r\n]data: ?\[DONE\]|"finish_?[rR]eason"\s{0,9}:\s{0,9}"\w'
    rb'|"type"\s{0,9}:\s{0,9}"(message_stop|error|response\.(completed|incomplete|failed))"'
)
_OVERLAP = 64


@dataclass
class _Relay:
    """A reply on its way to the client."""

    status: int | None = None
    headers: httpx.Headers = field(default_factory=httpx.Headers)
    body: bytearray = field(default_factory=bytearray)
    # How much of the body the client has been sent.
    sent: int = 0
    problem: str = ""

    async def pass_on(self, client: Client, *, last: bool = False) -> None:
        if not client.started:
            await client.start(self.status or 502, _end_to_end(self.headers.raw))
        data, self.sent = bytes(self.body[self.sent :]), len(self.body)
        await client.write(data, last=last)


class Forwarder:
    """The handler of `record`."""

    def __init__(self, upstreams: Mapping[str, Upstream], recorder: CallRecorder) -> None:
        self._upstreams, self._recorder = upstreams, recorder
        self._commits = SharedCommits(recorder)
        self._http = HttpTransport([each.route for each in upstreams.values()], 0)
        self._keys = keys_in_environment()

    async def close(self) -> None:
        """Closes the connections to the upstreams."""
        await self._http.close()

    async def __call__(self, incoming: Incoming, client: Client) -> None:
        if (upstream := self._upstreams.get(incoming.upstream)) is None:
            return await client.refuse(404, "this address has no upstream. Give --upstream URL.")
        route = upstream.route
        keys = Keys(incoming, route.secrets, route.doubtful | self._keys)
        exchange = self._recorder.request(keys.request(), route.origin)
        await self._commits.durable(exchange.stream)

        relay = _Relay()
        ending = await self._fetch_unless_left(upstream, incoming, client, relay)
        got = WireReply(relay.status, bytes(relay.body), relay.headers, ending)
        kept = keys.reply(got, exchange.api)
        self._recorder.reply(exchange, kept, redacted=kept.body != got.body)
        await self._commits.durable(exchange.stream)

        if ending == "no_reply":
            await client.refuse(502, f"no reply from {route.origin}: {relay.problem}", retry=True)
        elif ending == "too_large" and not client.started:
            limit = f"a body may have at most {server.MAX_BODY_BYTES // 2**20} MiB."
            await client.refuse(413 if incoming.body is None else 502, limit)
        else:
            # A cut stream that ended cleanly would pass for a whole answer.
            await relay.pass_on(client, last=ending == "whole")
        return None

    async def _fetch_unless_left(
        self, upstream: Upstream, incoming: Incoming, client: Client, relay: _Relay
    ) -> Ending:
        """When the client hangs up, so does the proxy: the model may then stop, and cost less."""
        if incoming.body is None:
            return "too_large"
        fetching = asyncio.ensure_future(self._fetch(upstream, incoming, client, relay))
        client.gone.add_done_callback(lambda _: fetching.cancel())
        await asyncio.wait([fetching])
        return "client_left" if client.gone.done() else fetching.result()

    async def _fetch(
        self, upstream: Upstream, incoming: Incoming, client: Client, relay: _Relay
    ) -> Ending:
        try:
            async with self._http.connection(upstream.route) as connection:
                response = await connection.handle_async_request(_request(upstream, incoming))
                try:
                    return await _relay(response, client, relay)
                finally:
                    await response.aclose()
        except (httpx.RequestError, httpx.InvalidURL, UnicodeError, OSError) as error:
            relay.problem = str(error) or type(error).__name__
            return "no_reply" if relay.status is None else "cut"


def _request(upstream: Upstream, incoming: Incoming) -> httpx.Request:
    ours = b"host", b"content-length", b"accept-encoding"
    headers = httpx.Headers([h for h in _end_to_end(incoming.headers.raw) if h[0] not in ours])
    headers["accept-encoding"] = "identity"
    if upstream.base.userinfo:
        headers["authorization"] = dict(upstream.route.headers)[b"authorization"].decode()
    return httpx.Request(
        incoming.method,
        upstream.url(incoming.path, incoming.query),
        headers=headers,
        content=incoming.body,
        # How long to wait for a reply is the client's decision.
        extensions={"timeout": {"connect": CONNECT_SECONDS}, "trace": keep_alive},
    )


async def _relay(response: httpx.Response, client: Client, relay: _Relay) -> Ending:
    """Passes on what arrives, except the end. A body of a stated length ends with its last byte."""
    relay.status, relay.headers = response.status_code, response.headers.copy()
    held = "content-length" in relay.headers or relay.status in (204, 304)
    chunks = response.aiter_raw()
    # Some servers compress unasked. The record must be readable, or a key could hide in it.
    if relay.headers.get("content-encoding", "").lower() in _UNPACKED:
        chunks = response.aiter_bytes()
        del relay.headers["content-encoding"]
        relay.headers.pop("content-length", None)
    if not held:
        await relay.pass_on(client)
    async for chunk in chunks:
        if len(relay.body) + len(chunk) > server.MAX_BODY_BYTES:
            return "too_large"
        relay.body += chunk
        held = held or bool(_LAST_EVENT.search(relay.body, max(0, relay.sent - _OVERLAP)))
        if not held:
            await relay.pass_on(client)
    return "whole"


def _end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP]
