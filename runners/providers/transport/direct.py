"""An httpx transport for one connection straight to a server.

httpx's own has a pool, its locks, a layer for other event loops and a parser written in Python,
which together cost several times as much as the exchange. This one raises the same kinds of error.
"""

import asyncio
import selectors
import socket
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, cast

import httpx

from evalledger.runners.providers.transport.messages import ResponseReader, request_bytes

# Sooner than servers close an idle connection, which a request could otherwise cross.
IDLE_SECONDS = 5.0
# RFC 8305: how long one of a host's addresses has before the next is tried as well.
_NEXT_ADDRESS_SECONDS = 0.25
# A model may think for minutes, and a NAT gateway or a firewall drops a silent connection unseen.
# macOS has TCP_KEEPALIVE where others have TCP_KEEPIDLE.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 8}
# Windows has no poll(), and elsewhere select() takes only the first 1,024 descriptors.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class DirectTransport(httpx.AsyncBaseTransport):
    """Takes one request at a time, all to one server. It connects again whenever it must."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._connection: _Connection | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        """Send a request. Of its time-outs only `connect` applies: the caller bounds the rest."""
        if not (self._connection and self._connection.is_reusable()):
            await self.aclose()
            self._connection = await _connect(request, self._tls)
        try:
            return await self._connection.exchange(request)
        except BaseException:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        """Close the connection, if there is one."""
        if connection := self._connection:
            self._connection = None
            await connection.close()


class _Connection(asyncio.Protocol, httpx.AsyncByteStream):
    """A socket and the state of HTTP on it. As a stream, it is the body of the latest response."""

    def __init__(self) -> None:
        self._reader = ResponseReader()
        self._has_body = True
        self._unread = _Selector()
        self._arrived = asyncio.Event()
        # Whether the server can send no more, and whether the socket is closed.
        self._ended = self._closed = False
        self._error: Exception | None = None
        self._idle_since = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        keep_alive(connection := transport.get_extra_info("socket"))
        self._unread.register(connection, selectors.EVENT_READ)

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        if self._arrived.is_set():  # The reader is behind, so the server must wait.
            self._transport.pause_reading()
        self._arrived.set()

    def eof_received(self) -> None:
        self._ended = True
        self._arrived.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._error = None if self._ended else exc
        self._ended = self._closed = True
        self._arrived.set()

    def is_reusable(self) -> bool:
        """Whatever a server sends unasked means that it has closed, and is no reply to the next."""
        if self._ended or self._transport.is_closing() or not self._reader.is_ready_for_another:
            return False
        # The event loop may not have looked at the socket since the server closed it.
        fresh = time.monotonic() - self._idle_since < IDLE_SECONDS
        return fresh and not self._unread.select(0)

    async def exchange(self, request: httpx.Request) -> httpx.Response:
        reader = self._reader
        if reader.is_ready_for_another:
            reader.start()
        self._has_body = request.method != "HEAD"
        self._transport.write(request_bytes(request))
        while reader.status is None:
            await self._receive()
        return httpx.Response(reader.status, headers=reader.headers, stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        reader = self._reader
        while self._has_body and (reader.chunks or not reader.is_whole):
            if reader.chunks:
                yield reader.chunks.popleft()
            else:
                await self._receive()

    async def aclose(self) -> None:
        """End the response. The connection stays open only if both messages went in full."""
        unsent = self._transport.get_write_buffer_size
        if self._reader.is_ready_for_another and not (self._ended or unsent()):
            self._idle_since = time.monotonic()
        else:
            await self.close()

    async def close(self) -> None:
        if not self._closed:
            self._transport.abort()
        await asyncio.sleep(0)  # The event loop closes the socket on its next turn.

    async def _receive(self) -> None:
        if self._reader.problem:
            raise httpx.RemoteProtocolError(self._reader.problem)
        if not self._ended:
            self._arrived.clear()
            self._transport.resume_reading()
            await self._arrived.wait()
        elif self._error:
            said = str(self._error) if isinstance(self._error, ssl.SSLError) else ""
            raise httpx.ReadError(said) from self._error
        else:
            self._reader.feed_end()


async def _connect(request: httpx.Request, tls: ssl.SSLContext) -> _Connection:
    url, secure = request.url, request.url.scheme == "https"
    try:
        async with asyncio.timeout(request.extensions["timeout"]["connect"]):
            _, connection = await asyncio.get_running_loop().create_connection(
                _Connection,
                url.raw_host.decode(),
                url.port or (443 if secure else 80),
                ssl=tls if secure else None,
                happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS,
            )
    except TimeoutError as error:
        raise httpx.ConnectTimeout("") from error
    except (socket.gaierror, UnicodeError, ssl.SSLError) as error:
        raise httpx.ConnectError(str(error)) from error
    except (ConnectionResetError, BrokenPipeError) as error:  # In the TLS handshake.
        raise httpx.ConnectError("") from error
    except OSError as error:  # Its own words name the address, which may be private.
        raise httpx.ConnectError("All connection attempts failed") from error
    return connection


def keep_alive(connection: Any) -> None:
    """Have the system probe a socket while it is silent."""
    with suppress(OSError):  # A system that lacks an option can still make the call.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
