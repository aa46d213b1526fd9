"""Reading both sides of a call that another program made. It is pure, since replay reads again."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

from evalledger.runners.providers.codec import decode
from evalledger.runners.providers.dialects import DIALECTS, base, requests, streams
from evalledger.runners.providers.types import RawResponse, Reply, Request, Turn
from evalledger.runners.providers.untrusted import at, dump, parse
from evalledger.runners.providers.versions import Runner


class Api(NamedTuple):
    """How to know one API's calls, and to read them."""

    # What its paths end in.
    path: str
    turns: Callable[[Any], requests.Turns]
    join: Callable[[streams.Events], dict[str, Any]]
    # The dialect that reads its replies, and the key of a reply's choices if it may have several.
    dialect: str
    choices: str | None = None


COMPLETIONS = "openai-completions"
APIS: Mapping[str, Api] = {
    "openai-chat": Api(
        "/chat/completions", requests.of_chat, streams.of_chat, "openai-chat", "choices"
    ),
    COMPLETIONS: Api(
        "/completions", requests.of_completions, streams.of_chat, "openai-chat", "choices"
    ),
    "openai-responses": Api(
        "/responses", requests.of_responses, streams.of_responses, "openai-responses"
    ),
    "anthropic": Api(r"(^|/v1)/messages", requests.of_anthropic, streams.of_anthropic, "anthropic"),
    "gemini": Api(
        r"/(?P<model>[^/]+):(streamG|g)enerateContent",
        requests.of_gemini,
        streams.of_gemini,
        "gemini",
        "candidates",
    ),
}


class Asked(NamedTuple):
    """A request to a model."""

    api: str
    model: str | None
    turns: tuple[tuple[str, str], ...]
    body: dict[str, Any]


class Answered(NamedTuple):
    """A model's reply, with every choice's text as it was sent, and the provider's id for it."""

    reply: Reply
    choices: tuple[str, ...] = ()
    id: str | None = None


def read_request(method: str, path: str, body: bytes) -> Asked | None:
    """Reads a request, or returns None if it is of no known API."""
    for name, api in APIS.items():
        if method == "POST" and (found := re.search(f"{api.path}/?$", unquote(path))):
            if not isinstance(sent := parse(body), dict):
                return None
            model = found.groupdict().get("model") or sent.get("model")
            return Asked(name, model if isinstance(model, str) else None, (*api.turns(sent),), sent)
    return None


def whole_body(api: str, body: bytes) -> bytes:
    """A streamed reply as the API would have sent it whole. Any other body stays as it is."""
    events = [] if body.lstrip().startswith(b"{") else streams.events_in(body)
    return dump(APIS[api].join(events)) if events else body


def read_reply(asked: Asked, status: int, body: bytes, runner: Runner) -> Answered:
    """Reads a reply, streamed or not. Whether a tool call fits its tool is the caller's affair."""
    api, succeeded = APIS[asked.api], 200 <= status < 300
    body = whole_body(asked.api, body) if succeeded else body
    whole: Any = parse(body) if succeeded else None
    if asked.api == COMPLETIONS and isinstance(at(whole, "choices"), list):
        body = dump(whole := whole | {"choices": list(map(_as_chat, whole["choices"]))})
    request = Request(tuple(Turn("user", text) for _, text in asked.turns))
    raw = RawResponse(status, body)
    reply = decode(api.dialect, raw, None, params=asked.body, request=request, runner=runner)
    if not isinstance(whole, dict):
        return Answered(reply)
    context, read = base.ReadContext(runner, asked.body, None), DIALECTS[api.dialect].read
    each = [whole]
    if api.choices:
        each = [whole | {api.choices: [one]} for one in requests.listed(whole.get(api.choices))]
    id = whole.get("id") or whole.get("responseId")
    choices = tuple(read(one, context).text for one in each)
    return Answered(replace(reply, native=None), choices, id if isinstance(id, str) else None)


def _as_chat(choice: Any) -> dict[str, Any]:
    message = {"content": at(choice, "text")}
    return {"message": message, "finish_reason": at(choice, "finish_reason")}
