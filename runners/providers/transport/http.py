"""One try over HTTP, bounded in time and size."""

import asyncio
import ssl
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from email.utils import formatdate
from typing import Any, cast

import httpx

from evalledger.ledger.errors import BadInput
from evalledger.runners.providers.transport import direct, retries
from evalledger.runners.providers.transport.routes import Route
from evalledger.runners.providers.types import RawResponse

MAX_BODY_BYTES = 16 * 2**20
TOO_LARGE = f"the reply is larger than {MAX_BODY_BYTES // 2**20} MiB"
CONNECT_SECONDS = 20.0
_MAX_IDLE = 256


class _TooLarge(Exception):
    pass


class HttpTransport:
    """Keeps one bare transport for each connection.

    A shared pool scans all its connections on every request, and a client adds redirects,
    cookies and unbounded decompression, none of which is wanted.
    """

    def __init__(self, routes: Collection[Route], concurrency: int) -> None:
        urls = [url for route in routes for url in (route.url, route.proxy) if url]
        self._tls = _tls_context(any(url.scheme == "https" for url in urls))
        self._proxied = any(route.proxy for route in routes)
        self._idle: dict[tuple[str, bytes], list[httpx.AsyncBaseTransport]] = defaultdict(list)
        self._max_idle = max(concurrency, _MAX_IDLE)

    async def warm(self) -> None:
        """Load httpx's lazy imports now, so that the first request leaves when it is due."""
        if self._proxied:
            await httpx.AsyncHTTPTransport(verify=self._tls).aclose()

    async def close(self) -> None:
        """Close every idle connection."""
        for idle in list(self._idle.values()):
            while idle:
                await idle.pop().aclose()

    async def send(self, route: Route, body: bytes) -> RawResponse:
        """Post a body once. A failure comes back as a response with a `fault`."""
        async with self.connection(route) as transport:
            return await _try(transport, route, body)

    @asynccontextmanager
    async def connection(self, route: Route) -> AsyncIterator[httpx.AsyncBaseTransport]:
        """Lend a connection to the route's server, for one request."""
        idle = self._idle[route.url.scheme, route.url.netloc]
        if idle:
            transport = idle.pop()
        elif route.proxy:
            transport = httpx.AsyncHTTPTransport(verify=self._tls, proxy=route.proxy)
        else:
            transport = direct.DirectTransport(self._tls)
        try:
            yield transport
        finally:
            idle.append(transport)
            if sum(map(len, self._idle.values())) > self._max_idle:
                await max(self._idle.values(), key=len).pop(0).aclose()


def _tls_context(needed: bool) -> ssl.SSLContext:
    if not needed:  # httpx insists on one. This one trusts nobody and loads no certificates.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context = httpx.create_ssl_context()
    except OSError as error:
        raise BadInput(f"Cannot load certificates ({error}). Check SSL_CERT_FILE.") from None
    context.set_alpn_protocols(["http/1.1"])
    return context


async def keep_alive(event: str, info: dict[str, Any]) -> None:
    """A trace hook, because httpx drops its `socket_options` on the way to a proxy."""
    if event == "connection.connect_tcp.complete":
        direct.keep_alive(info["return_value"].get_extra_info("socket"))


async def _try(transport: httpx.AsyncBaseTransport, route: Route, body: bytes) -> RawResponse:
    # Sooner than the whole try's limit, to tell a host that is down from a slow model.
    connect_seconds = min(CONNECT_SECONDS, 0.9 * route.timeout)
    request = httpx.Request(
        "POST",
        route.url,
        headers=[*route.headers, (b"content-length", b"%d" % len(body))],
        stream=httpx.ByteStream(body),
        extensions={"timeout": {"connect": connect_seconds}, "trace": keep_alive},
    )
    try:
        async with asyncio.timeout(route.timeout):
            response = await transport.handle_async_request(request)
            try:
                return RawResponse(
                    response.status_code, await _read(response), _advice(response.headers)
                )
            finally:
                await response.aclose()
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        place = route.origin + (" through the proxy" if route.proxy else "")
        # A certificate error names the host, which may have come from a variable.
        cause = str(error).replace(f"'{route.url.host}'", "that host") or "no answer"
        return failed("connect", f"cannot connect to {place}: {cause}")
    except (TimeoutError, httpx.TimeoutException):
        return failed("timeout", f"no whole reply within the `timeout` of {route.timeout:g} s")
    except (httpx.TransportError, OSError) as error:
        return failed("reset", f"the connection broke: {str(error) or type(error).__name__}")
    except zlib.error as error:
        return failed("encoding", f"the reply cannot be decompressed: {error}")
    except _TooLarge:
        return failed("too_large", TOO_LARGE)


def failed(code: str, detail: str) -> RawResponse:
    """Make the result of a try that brought no response."""
    return RawResponse(None, detail.encode(errors="replace"), {}, code)


async def _read(response: httpx.Response) -> bytes:
    received = bytearray()
    async for chunk in cast(httpx.AsyncByteStream, response.stream):
        received += chunk
        if len(received) > MAX_BODY_BYTES:
            raise _TooLarge
    if response.headers.get("content-encoding", "").lower() != "gzip":
        return bytes(received)
    body = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(received, MAX_BODY_BYTES + 1)
    if len(body) > MAX_BODY_BYTES:
        raise _TooLarge
    return body


def _advice(headers: httpx.Headers) -> dict[str, str]:
    kept = {name: value for name, value in headers.multi_items() if name in retries.HEADERS}
    if "retry-after" in kept and retries.number(kept["retry-after"]) is None:
        kept["date"] = headers.get("date") or formatdate(usegmt=True)
    # An overlong value is dropped, not cut: half a credential would escape redaction.
    return {name: value for name, value in kept.items() if len(value) <= 64}
