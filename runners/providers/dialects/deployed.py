"""A deployed agent's own protocol: a template for the request, and paths into the response."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

from evalledger.runners.providers.dialects import base, finishes
from evalledger.runners.providers.settings import ModelSettings, Paths
from evalledger.runners.providers.types import Reply, Request
from evalledger.runners.providers.untrusted import at, map_texts, model_id, one_line
from evalledger.runners.providers.variables import VARIABLE

_TEXTS = ("message", "conversation", "system")
_STRUCTURES = ("messages", "schema")
PLACEHOLDERS = (*_TEXTS, *_STRUCTURES)
_FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_NEEDS = {
    "request": 'the JSON to send, such as {text: "${message}"}',
    "response": "with the path to the reply, such as {reply: output.text}",
}
# What `api: command` speaks unless the study says otherwise.
_DEFAULTS: Mapping[str, Any] = {
    "request": {name: f"${{{name}}}" for name in ("conversation", "message", "messages", "schema")},
    "response": {"reply": "reply", "refusal": "refusal", "served": "model"},
}


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every text in a template, with the key that it stands under."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each, key)
    elif isinstance(value, dict):
        for name, each in value.items():
            if "${" in name:
                raise ValueError("a placeholder can stand in a value, but not in a key")
            yield from _texts(each, name)


def _placeholders(template: Any) -> set[str]:
    return {name for _, text in _texts(template) for name in VARIABLE.findall(text)}


def check_template(template: dict[str, Any]) -> None:
    """Raise `ValueError` unless a `request` template uses its placeholders rightly."""
    for key, text in _texts(template):
        names = VARIABLE.findall(text)
        if len(names) != text.count("${") or set(names) - set(PLACEHOLDERS):
            known = ", ".join(f"${{{name}}}" for name in PLACEHOLDERS)
            raise ValueError(
                f"`{key}` holds a placeholder that is none of {known}. "
                "Environment variables are filled in only in `params`, `headers` and `base_url`"
            )
        if set(names) & set(_STRUCTURES) and not VARIABLE.fullmatch(text):
            raise ValueError(f"in `{key}`, ${{messages}} or ${{schema}} must be the whole value")
    if not _placeholders(template) & {"message", "messages"}:
        raise ValueError("the agent would be told nothing: put in ${message} or ${messages}")


def shortfall(model: ModelSettings, *, system: bool, turns: int, tools: bool) -> str | None:
    """Why a model cannot be given such a conversation whole, and the cure."""
    if model.request is None:
        return None
    used = _placeholders(model.request)
    if tools:
        return (
            f"tools, and `api: {model.api}` takes none. "
            "Use a model API, or a battery without an agent"
        )
    if (system or model.system) and not used & {"messages", "system"}:
        return "a system prompt, which `request` leaves out. Put in ${system} or ${messages}"
    if turns > 1 and not used & {"messages", "conversation"}:
        return "earlier turns, which `request` leaves out. Put in ${conversation} or ${messages}"
    return None


def _write(name: str, model: ModelSettings, request: Request) -> dict[str, Any]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    turns = [{"role": turn.role, "content": turn.text} for turn in request.turns]
    values = {
        "message": next((t.text for t in reversed(request.turns) if t.role == "user"), ""),
        "messages": system + turns,
        "conversation": request.conversation,
        "system": request.system,
        "schema": request.schema,
    }
    body: dict[str, Any] = map_texts(partial(_filled, values), model.request or {})
    return body | model.params


def _filled(values: Mapping[str, Any], text: str) -> Any:
    """One pass over a parsed value, so that no text is read as JSON or as a placeholder."""
    if whole := VARIABLE.fullmatch(text):
        return values[whole[1]]
    return VARIABLE.sub(lambda match: values[match[1]] or "", text)


def _follow(value: Any, path: str | None) -> Any:
    if path is None:
        return None
    for step in path.split("."):
        if isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,9}", step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            value = at(value, step)
    return value


def _read(body: Any, context: base.ReadContext) -> Reply:
    paths = cast(Paths, context.paths)
    text, refusal = _follow(body, paths.reply), _follow(body, paths.refusal)
    if refusal is True:
        refusal = text if isinstance(text, str) and text.strip() else "(refused)"
    if isinstance(refusal, str) and refusal.strip():
        reply = base.settle("answered", None, body, refusal=refusal)
    elif refusal and not isinstance(refusal, str):
        reply = _malformed(f"the refusal at `{paths.refusal}` is neither text nor true")
    elif isinstance(text, str):
        reply = base.settle("answered", None, body, text)
    else:
        keys = f", whose keys are: {', '.join(body)}" if isinstance(body, dict) and body else ""
        reply = _malformed(f"there is no text at `{paths.reply}` in the response{keys}")
    return replace(reply, served=model_id(_follow(body, paths.served)))


def _malformed(error: str) -> Reply:
    return Reply("malformed", error=one_line(error), retry=True)


def _with_stated_finish(reply: Reply, body: Any, context: base.ReadContext) -> Reply:
    """Heeds an abnormal finish reason in any object that holds the reply."""
    if not context.runner.reads_any_finish or reply.outcome not in ("answered", "empty"):
        return reply
    steps = cast(Paths, context.paths).reply.split(".")
    holders = [body, *(_follow(body, ".".join(steps[:end])) for end in range(1, len(steps)))]
    stated = finishes.first_abnormal(*(at(each, key) for each in holders for key in _FINISH_KEYS))
    return base.overruled(reply, *stated) if stated else reply


HTTP = base.Dialect(
    _write,
    _read,
    reserved={},
    recheck=_with_stated_finish,
    needs={"base_url": "the whole URL to post to", **_NEEDS},
    unused=("command",),
)
COMMAND = replace(
    HTTP,
    needs={"command": "such as [python, agent.py]", **_NEEDS},
    unused=("base_url", "headers"),
    defaults=_DEFAULTS,
)
