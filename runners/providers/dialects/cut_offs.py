"""Servers that cut a prompt or a reply short and report a normal finish. The counts tell."""

from dataclasses import replace
from typing import Any

from evalledger.runners.providers.dialects import base
from evalledger.runners.providers.types import Reply, Request
from evalledger.runners.providers.untrusted import at, parse, tokens

# llama.cpp takes the caps of its other APIs here too.
_CAPS = ("max_output_tokens", "max_tokens", "max_completion_tokens", "n_predict")
_AT_LIMIT = (
    "the reply ends at a round number of tokens, so the server's own limit cut it off; "
    "set `max_output_tokens` in `params`, or use `api: openai-chat`"
)
_CONTEXT_FULL = "the reply filled the server's context and was cut off; raise the context size"
_PROMPT_CUT = "Ollama cut the prompt to fit its context; raise OLLAMA_CONTEXT_LENGTH"
# The smallest context that Ollama has had by default.
_OLLAMA_CONTEXT = 2048


def of_responses(reply: Reply, body: dict[str, Any], context: base.ReadContext) -> Reply:
    """Mark a reply that llama.cpp's Responses API cut off, though it calls every one completed."""
    runner, params = context.runner, context.params
    if reply.finish != "completed" or "incomplete_details" in body:
        return reply
    names = _CAPS if runner.infers_cut_offs else _CAPS[:1]
    cap = next(filter(None, (tokens(params.get(name)) for name in names)), None)
    output = reply.usage.output or 0
    if cap and output >= cap:
        return base.overruled(reply, "truncated", reply.finish)
    # A JSON object that closes is whole, whatever its length.
    whole = isinstance(parse(reply.text.encode(errors="replace")), dict)
    if not runner.infers_cut_offs or whole or not output:
        return reply
    # A cap in the request replaces the server's limit, but not the end of its context.
    if not cap and _is_a_usual_limit(output):
        return replace(base.overruled(reply, "truncated", reply.finish), error=_AT_LIMIT)
    if _is_a_usual_context(output + (reply.usage.input or 0)):
        return replace(base.overruled(reply, "truncated", reply.finish), error=_CONTEXT_FULL)
    return reply


def _is_a_usual_limit(count: int) -> bool:
    return count == 64 or count % 128 == 0 or count % 100 == 0


def _is_a_usual_context(count: int) -> bool:
    return count == 512 or count % 1024 == 0


def of_ollama(reply: Reply, body: Any, request: Request) -> Reply:
    """Fail a reply for which Ollama dropped the part of the prompt that did not fit."""
    read = reply.usage.input
    if at(body, "system_fingerprint") != "fp_ollama" or read is None:
        return reply
    # A word takes at least one token, and a message that is too long is cut to the context's size.
    words = sum(len(text.split()) for text in request.texts)
    dropped = words > max(read, _OLLAMA_CONTEXT // 2)
    filled = any(size >= _OLLAMA_CONTEXT and size.bit_count() == 1 for size in (read, read + 1))
    if not (dropped or filled):
        return reply
    return replace(reply, outcome="error", error=_PROMPT_CUT, retry=False, calls=())
