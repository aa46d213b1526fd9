"""The two pure ends of a call, and the table of APIs behind them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from evalledger.runners.providers import (
    anthropic,
    deployed,
    failures,
    gemini,
    openai_chat,
    openai_responses,
    retries,
    untrusted,
)
from evalledger.runners.providers.calls import Raw, Reply, Request, Tool
from evalledger.runners.providers.tools import fault_in

if TYPE_CHECKING:
    from evalledger.runners.providers.model import Model


class Dialect(Protocol):
    """What a module provides to speak one API."""

    BASE_URL: str

    @property
    def RESERVED(self) -> Mapping[str, str]: ...  # Keys that `params` cannot hold, and why.

    def path(self, model: "Model") -> str: ...
    def headers(self, model: "Model", key: str | None) -> dict[str, str]: ...
    def write(self, name: str, model: "Model", request: Request) -> dict[str, Any]: ...
    def read(self, body: dict[str, Any]) -> Reply: ...


DIALECTS: Mapping[str, Dialect] = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "scripted": openai_chat,
}
_HARMLESS = (("stream", False), ("n", 1), ("candidateCount", 1))


def check_params(api: str, params: Mapping[str, Any]) -> None:
    reserved = DIALECTS[api].RESERVED
    for name, value in params.items():
        if name in reserved and (name, value) not in _HARMLESS:
            raise ValueError(f"`params` cannot set `{name}`: {reserved[name]}")


def encode(name: str, model: "Model", request: Request) -> bytes:
    """The body to send. The same arguments always give the same bytes."""
    system = "\n\n".join(filter(None, (model.system, request.system))) or None
    schema = request.schema if model.structured else None
    request = replace(request, system=system, schema=schema)
    if model.api in deployed.APIS:
        return untrusted.dump(deployed.write(model, request))
    return untrusted.dump(DIALECTS[model.api].write(name, model, request))


def decoder(model: "Model", request: Request) -> Callable[[Raw], Reply]:
    """`decode`, for the tries of one request."""
    return partial(
        decode, model.api, tools=request.offered, paths=model.response, params=model.params
    )


def decode(
    api: str,
    raw: Raw,
    tools: Sequence[Tool] = (),
    paths: deployed.Paths | None = None,
    params: Mapping[str, Any] | None = None,
) -> Reply:
    """What a try amounts to, given the tools on offer and the model's `response` and `params`.

    No bytes make it raise.
    """
    if raw.fault is not None or raw.status is None:
        return failures.of_fault(raw)
    body = untrusted.parse(raw.body)
    if not 200 <= raw.status < 300:
        reply = failures.of_status(raw.status, body or untrusted.text_of(raw.body))
    elif paths and isinstance(body, dict | list):
        reply = deployed.read(body, paths)
    elif isinstance(body, dict):
        reply = DIALECTS[api].read(body)
        if api == "openai-responses" and params:
            reply = openai_responses.held_to_cap(reply, body, params)
        if reply.calls and (fault := _fault_in_calls(api, raw, reply, tools)):
            # `native` stays, which tells the redactor that these are a model's words.
            reply = replace(reply, outcome="malformed", error=fault, retry=True, calls=())
    else:
        start = untrusted.line(untrusted.text_of(raw.body)) or "(no body)"
        reply = Reply("malformed", error=f"the reply is not a JSON object: {start}", retry=True)
    return retries.as_advised(reply, raw.headers)


def _fault_in_calls(api: str, raw: Raw, reply: Reply, tools: Sequence[Tool]) -> str | None:
    if fault := next(filter(None, (fault_in(call, tools) for call in reply.calls)), None):
        return fault
    again = DIALECTS[api].read(untrusted.parse(raw.body, not_finite=0))
    if [call.arguments for call in again.calls] != [call.arguments for call in reply.calls]:
        return "the arguments of a tool call hold NaN or infinity, which is not JSON"
    return None
