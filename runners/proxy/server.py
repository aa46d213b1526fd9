"""The web application that a command calls. It answers only under an address that holds a secret.

What a call gets is up to a `Handler`: the upstream's reply, or a recorded one.
"""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

# Of a request's body, and of a reply's. As content, a byte can take six.
MAX_BODY_BYTES = 32 * 2**20


@dataclass(frozen=True, repr=False)
class Incoming:
    """A request as it came, credentials and all. `redaction.Keys.request` is what is kept of it."""

    upstream: str
    method: str
    path: str
    query: str
    headers: Headers
    # None where it is over `MAX_BODY_BYTES`.
    body: bytes | None


class Client:
    """The command's side of one call. A reply that is begun and not ended drops the connection."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._send = send
        self.started = False
        # Done once the command has hung up. Writing to it would still seem to succeed.
        self.gone: asyncio.Future[object] = asyncio.ensure_future(receive())

    async def start(self, status: int, headers: Iterable[tuple[bytes, bytes]]) -> None:
        """Sends the status and the headers."""
        self.started = True
        await self._send({"type": "http.response.start", "status": status, "headers": [*headers]})

    async def write(self, data: bytes, *, last: bool = False) -> None:
        """Sends a part of the body."""
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def refuse(self, status: int, message: str, *, retry: bool = False) -> None:
        """Answers with an error of the proxy's own, in a shape that each SDK shows."""
        error = {"type": "evalledger_proxy", "code": status, "message": f"evalledger: {message}"}
        advice = b"x-should-retry", b"true" if retry else b"false"
        await self.start(status, [(b"content-type", b"application/json"), advice])
        await self.write(json.dumps({"type": "error", "error": error}).encode(), last=True)


Handler = Callable[[Incoming, Client], Awaitable[None]]


class Proxy:
    """Passes each request under `/SECRET-NAME` to the handler, and refuses any other."""

    def __init__(self, names: Collection[str], handler: Handler) -> None:
        self.secret = secrets.token_hex(16)
        self._names, self._handler = names, handler
        # The first error that the handler raised. No call is taken after it.
        self.failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        address, slash, rest = scope["raw_path"].decode("latin-1")[1:].partition("/")
        secret, _, name = address.partition("-")
        ours = secrets.compare_digest(secret.encode(), self.secret.encode()) and name in self._names
        request = Request(scope, receive)
        try:
            body = await _body(request, MAX_BODY_BYTES if ours else 0)
        except ClientDisconnect:
            return
        client, query = Client(receive, send), scope["query_string"].decode("latin-1")
        try:
            if not ours:
                await client.refuse(404, "this proxy serves only the command that it started.")
            elif not self.failure.done():
                incoming = Incoming(
                    name, request.method, slash + rest, query, request.headers, body
                )
                await self._handler(incoming, client)
        except Exception as error:
            if not self.failure.done():
                self.failure.set_result(error)
        finally:
            client.gone.cancel()
        if not client.started:
            await client.refuse(503, "the proxy has stopped, and passes no more calls.")


async def _body(request: Request, limit: int) -> bytes | None:
    """A body that is too large is read to its end too, or the client would not see the refusal."""
    body, size = bytearray(), 0
    async for chunk in request.stream():
        size += len(chunk)
        if size <= limit:
            body += chunk
    return bytes(body) if size <= limit else None
