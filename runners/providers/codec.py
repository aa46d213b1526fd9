"""The two pure ends of a call: a request to bytes, and a response to a reply."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evalledger.runners.providers import failures, untrusted
from evalledger.runners.providers.dialects import DIALECTS, base, cut_offs, reasoning
from evalledger.runners.providers.dialects.tools import fault_in
from evalledger.runners.providers.settings import ModelSettings, Paths
from evalledger.runners.providers.transport import retries
from evalledger.runners.providers.types import RawResponse, Reply, Request, Tool
from evalledger.runners.providers.versions import RUNNER, Runner

_NO_REQUEST = Request(())


def encode(name: str, model: ModelSettings, request: Request) -> bytes:
    """Write a request's body. The same arguments give the same bytes in every runner version."""
    request = request if model.structured else replace(request, schema=None)
    return untrusted.dump(DIALECTS[model.api].write(name, model, _with_system(model, request)))


def _with_system(model: ModelSettings, request: Request) -> Request:
    system = "\n\n".join(filter(None, (model.system, request.system))) or None
    return request if system == request.system else replace(request, system=system)


def decoder(
    model: ModelSettings, request: Request, runner: Runner = RUNNER
) -> Callable[[RawResponse], Reply]:
    """Bind `decode` to a model and a request, for each of its tries."""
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
    tools: Sequence[Tool] | None = (),
    paths: Paths | None = None,
    params: Mapping[str, Any] | None = None,
    *,
    request: Request = _NO_REQUEST,
    runner: Runner = RUNNER,
) -> Reply:
    """Read a response, given the tools on offer and the model's `response` and `params`.

    With None for `tools`, calls to them are not checked. No bytes make it raise.
    """
    if raw.fault is not None or raw.status is None:
        return failures.of_fault(raw)
    body = untrusted.parse(raw.body)
    if not 200 <= raw.status < 300:
        reply = failures.of_status(raw.status, body or untrusted.text_of(raw.body))
    elif isinstance(body, dict) or (paths and isinstance(body, list)):
        dialect, context = DIALECTS[api], base.ReadContext(runner, params or {}, paths)
        reply = _without_reasoning(dialect.read(body, context), request, runner)
        if dialect.recheck:
            reply = dialect.recheck(reply, body, context)
        if runner.infers_cut_offs:
            reply = cut_offs.of_ollama(reply, body, request)
        checked = reply.calls and tools is not None
        if checked and (fault := _fault_in_calls(api, raw, reply, tools or (), context)):
            # `native` stays, which tells the redactor that these are a model's words.
            reply = replace(reply, outcome="malformed", error=fault, retry=True, calls=())
    else:
        start = untrusted.one_line(untrusted.text_of(raw.body)) or "(no body)"
        reply = Reply("malformed", error=f"the reply is not a JSON object: {start}", retry=True)
    return retries.as_advised(reply, raw.headers)


def _without_reasoning(reply: Reply, request: Request, runner: Runner) -> Reply:
    text = (
        reply.text if reply.outcome == "refused" else reasoning.visible(reply.text, request, runner)
    )
    return reply if text == reply.text else base.with_text(reply, text)


def _fault_in_calls(
    api: str, raw: RawResponse, reply: Reply, tools: Sequence[Tool], context: base.ReadContext
) -> str | None:
    if fault := next(filter(None, (fault_in(call, tools) for call in reply.calls)), None):
        return fault
    again = DIALECTS[api].read(untrusted.parse(raw.body, not_finite=0), context)
    if [call.arguments for call in again.calls] != [call.arguments for call in reply.calls]:
        return "the arguments of a tool call hold NaN or infinity, which is not JSON"
    return None
