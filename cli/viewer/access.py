"""Only whoever has the printed address may read: other users of a machine share 127.0.0.1."""

from collections.abc import Mapping
from secrets import compare_digest
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REFUSAL = "Open the whole address that `evalledger view` printed, with its token.\n"


class RequireToken:
    """Refuses a request without the token, which comes in the address once and then in a cookie."""

    def __init__(self, app: ASGIApp, token: str, headers: Mapping[str, str]) -> None:
        self._app, self._token, self._headers = app, token, headers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        # A browser keeps one set of cookies for all ports, and several viewers may be open.
        cookie = f"evalledger-{scope['server'][1]}"
        in_address = request.query_params.getlist("token")
        offered = [*in_address, request.cookies.get(cookie, "")]
        if not any(each.isascii() and compare_digest(each, self._token) for each in offered):
            return await Response(REFUSAL, 403, self._headers, "text/plain")(scope, receive, send)
        if not in_address:
            return await self._app(scope, receive, send)

        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                value = f"{cookie}={self._token}; Path=/; HttpOnly; SameSite=Lax"
                MutableHeaders(scope=message).append("Set-Cookie", value)
            await send(message)

        # Pages refuse parameters that they do not know, and copy the others into their links.
        rest = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
        without = {**scope, "query_string": urlencode(rest).encode()}
        return await self._app(without, receive, send_with_cookie)
