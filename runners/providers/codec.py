"""The two pure ends of a call, and the table of APIs behind them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from evalledger.runners.providers import failures, untrusted
from evalledger.runners.providers.dialects import (
    anthropic,
    base,
    cut_offs,
    deployed,
    finishes,
    gemini,
    openai_chat,
    openai_responses,
    reasoning,
)
from evalledger.runners.providers.dialects.tools import fault_in
from evalledger.runners.providers.settings import ModelSettings, Paths
from evalledger.runners.providers.transport import retries
from evalledger.runners.providers.types import RawResponse, Reply, Request, Tool
from evalledger.runners.providers.versions import RUNNER, Runner


class Dialect(Protocol):
    """What a module provides to speak one API."""

    BASE_URL: str

    @property
    def RESERVED(self) -> Mapping[str, str]: ...  # Keys that `params` cannot hold, and why.

    def path(self, model: ModelSettings) -> str: ...
    def headers(self, given: Mapping[str, str], key: str | None) -> dict[str, str]: ...
    def write(self, name: str, model: ModelSettings, request: Request) -> dict[str, Any]: ...
    def read(self, body: dict[str, Any], runner: Runner) -> Reply: ...


DIALECTS: Mapping[str, Dialect] = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "scripted": openai_chat,
}
_NO_REQUEST = Request(())
_HARMLESS = (("stream", False), ("n", 1), ("candidateCount", 1))


def check_params(api: str, params: Mapping[str, Any]) -> None:
    reserved = DIALECTS[api].RESERVED
    for name, value in params.items():
        if name in reserved and (name, value) not in _HARMLESS:
            raise ValueError(f"`params` cannot set `{name}`: {reserved[name]}")


def encode(name: str, model: ModelSettings, request: Request) -> bytes:
    """The body to send. The same arguments give the same bytes, in every version of the runner."""
    schema = request.schema if model.structured else None
    request = replace(_with_system(model, request), schema=schema)
    if model.api in deployed.APIS:
        return untrusted.dump(deployed.write(model, request))
    return untrusted.dump(DIALECTS[model.api].write(name, model, request))


def _with_system(model: ModelSettings, request: Request) -> Request:
    system = "\n\n".join(filter(None, (model.system, request.system))) or None
    return replace(request, system=system)


def decoder(
    model: ModelSettings, request: Request, runner: Runner = RUNNER
) -> Callable[[RawResponse], Reply]:
    """`decode`, for the tries of one request."""
    return partial(
        decode,
        model.api,
        tools=request.offered,
        paths=model.response,
        params=model.params,
        request=_with_system(model, request),
        runner=runner,
    )


def decode(
    api: str,
    raw: RawResponse,
    tools: Sequence[Tool] = (),
    paths: Paths | None = None,
    params: Mapping[str, Any] | None = None,
    *,
    request: Request = _NO_REQUEST,
    runner: Runner = RUNNER,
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
        reply = _without_reasoning(deployed.read(body, paths), request, runner)
        if runner.reads_any_finish and reply.outcome in ("answered", "empty"):
            stated = finishes.stated_on_the_way(body, paths.reply)
            reply = base.overruled(reply, *stated) if stated else reply
    elif isinstance(body, dict):
        reply = _without_reasoning(DIALECTS[api].read(body, runner), request, runner)
        if api == "openai-responses":
            reply = cut_offs.of_responses(reply, body, params or {}, runner)
        if runner.infers_cut_offs:
            reply = cut_offs.of_ollama(reply, body, request)
        if reply.calls and (fault := _fault_in_calls(api, raw, reply, tools, runner)):
            # `native` stays, which tells the redactor that these are a model's words.
            reply = replace(reply, outcome="malformed", error=fault, retry=True, calls=())
    else:
        start = untrusted.line(untrusted.text_of(raw.body)) or "(no body)"
        reply = Reply("malformed", error=f"the reply is not a JSON object: {start}", retry=True)
    return retries.as_advised(reply, raw.headers)


def _without_reasoning(reply: Reply, request: Request, runner: Runner) -> Reply:
    text = (
        reply.text if reply.outcome == "refused" else reasoning.visible(reply.text, request, runner)
    )
    return reply if text == reply.text else base.with_text(reply, text)


def _fault_in_calls(
    api: str, raw: RawResponse, reply: Reply, tools: Sequence[Tool], runner: Runner
) -> str | None:
    if fault := next(filter(None, (fault_in(call, tools) for call in reply.calls)), None):
        return fault
    again = DIALECTS[api].read(untrusted.parse(raw.body, not_finite=0), runner)
    if [call.arguments for call in again.calls] != [call.arguments for call in reply.calls]:
        return "the arguments of a tool call hold NaN or infinity, which is not JSON"
    return None
