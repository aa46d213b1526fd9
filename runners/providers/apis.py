"""The two pure ends of a call, and the table of APIs behind them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from evalledger.runners.providers import failures, openai_chat, retries, untrusted
from evalledger.runners.providers.calls import Raw, Reply, Request

if TYPE_CHECKING:
    from evalledger.runners.providers.model import Model


class Dialect(Protocol):
    """What a module provides to speak one API."""

    BASE_URL: str

    def path(self, model: "Model") -> str: ...
    def authorization(self, key: str) -> dict[str, str]: ...
    def check_params(self, params: Mapping[str, Any]) -> None: ...
    def write(self, name: str, model: "Model", request: Request) -> dict[str, Any]: ...
    def read(self, body: dict[str, Any]) -> Reply: ...


DIALECTS: Mapping[str, Dialect] = {"openai-chat": openai_chat, "scripted": openai_chat}


def encode(name: str, model: "Model", request: Request) -> bytes:
    """The body to send. The same arguments always give the same bytes."""
    system = "\n\n".join(filter(None, (model.system, request.system))) or None
    schema = request.schema if model.structured else None
    body = DIALECTS[model.api].write(name, model, replace(request, system=system, schema=schema))
    return untrusted.dump(body)


def decode(api: str, raw: Raw) -> Reply:
    """What a try amounts to. No bytes make it raise."""
    if raw.fault is not None or raw.status is None:
        return failures.of_fault(raw)
    body = untrusted.parse(raw.body)
    if not 200 <= raw.status < 300:
        reply = failures.of_status(raw.status, body or untrusted.text_of(raw.body))
    elif isinstance(body, dict):
        reply = DIALECTS[api].read(body)
    else:
        start = untrusted.line(untrusted.text_of(raw.body)) or "(no body)"
        reply = Reply("malformed", error=f"the reply is not a JSON object: {start}", retry=True)
    return retries.as_advised(reply, raw.headers)
