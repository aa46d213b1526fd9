"""What is kept of a call: a few headers that are known to be harmless, and no credential."""

import base64
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from urllib.parse import unquote_plus

from evalledger.projections.state.calls import WireReply, WireRequest
from evalledger.runners.providers import credentials
from evalledger.runners.providers.exchanges import whole_body
from evalledger.runners.providers.transport.redaction import Redactor
from evalledger.runners.providers.transport.routes import SECRET_NAME
from evalledger.runners.proxy.server import Incoming

_REQUEST_HEADERS = (
    "content-type",
    "content-encoding",
    "user-agent",
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "x-stainless-retry-count",
)
_REPLY_HEADERS = (
    "content-type",
    "content-encoding",
    "x-request-id",
    "request-id",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
)
_redactor = lru_cache(maxsize=16)(Redactor)


def keys_in_environment() -> frozenset[str]:
    """The values of variables named as credentials. An agent's tool can print one into a prompt."""
    values = (value for name, value in os.environ.items() if credentials.is_named(name))
    return frozenset(value for value in values if value.isascii() and len(value) >= 12)


class Keys:
    """The credentials of one call, and the call without them.

    `known` are credentials that the request does not show, and `doubtful` may be.
    """

    def __init__(
        self, incoming: Incoming, known: Iterable[str] = (), doubtful: Iterable[str] = ()
    ) -> None:
        secrets, kept = set(known), []
        for name, value in incoming.headers.items():
            if SECRET_NAME.search(name) and "idempotency" not in name:
                secrets.update(_in_header(name, value))
        for pair in filter(None, incoming.query.split("&")):
            name, _, value = map(unquote_plus, pair.partition("="))
            if SECRET_NAME.search(name):
                secrets.add(value)
            else:
                kept.append(pair)
        self._incoming, self._query = incoming, "&".join(kept)
        self._redactor = _redactor(frozenset(secrets), frozenset(doubtful))

    def request(self) -> WireRequest:
        """The request as it is recorded. A body that was too large is left out."""
        incoming = self._incoming
        return WireRequest(
            incoming.upstream,
            incoming.method,
            self._text(incoming.path),
            self._text(self._query),
            self._redactor.without_keys(incoming.body or b""),
            self._headers(incoming.headers, _REQUEST_HEADERS),
        )

    def reply(self, reply: WireReply, api: str | None) -> WireReply:
        """The reply as it is recorded."""
        failed = not 200 <= (reply.status or 0) < 300
        body = self._redactor.without_echoes(reply.body, self._incoming.body or b"", failed=failed)
        if api and not failed and (whole := whole_body(api, body)) is not body:
            # A key can be spread over a stream's events. Then only the joined reply is kept.
            cleaned = self._redactor.without_echoes(whole, self._incoming.body or b"")
            body = body if cleaned == whole else cleaned
        return replace(reply, body=body, headers=self._headers(reply.headers, _REPLY_HEADERS))

    def _headers(self, headers: Mapping[str, str], names: tuple[str, ...]) -> dict[str, str]:
        clean = self._redactor.without_echoes
        return {n: clean(headers[n].encode(), b"").decode() for n in names if n in headers}

    def _text(self, text: str) -> str:
        return self._redactor.without_keys(text.encode()).decode()


def _in_header(name: str, value: str) -> list[str]:
    if name == "cookie":
        return [pair.partition("=")[2] for pair in value.split(";")]
    scheme, _, secret = value.rpartition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(secret).decode().partition(":")
            return [secret, password or user]
    return [secret]
