"""A deployed agent's own protocol: a template for the request, and paths into the response."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from evalledger.runners.providers.dialects import base
from evalledger.runners.providers.settings import ModelSettings, Paths
from evalledger.runners.providers.types import Reply, Request
from evalledger.runners.providers.untrusted import at, line, model_id
from evalledger.runners.providers.variables import VARIABLE

APIS = ("http", "command")

_TEXTS = ("message", "conversation", "system")
_STRUCTURES = ("messages", "schema")
PLACEHOLDERS = (*_TEXTS, *_STRUCTURES)


# What `api: command` speaks unless the study says otherwise.
DEFAULTS: Mapping[str, Any] = {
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


def placeholders(template: Any) -> set[str]:
    return {name for _, text in _texts(template) for name in VARIABLE.findall(text)}


def check_template(template: dict[str, Any]) -> None:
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
    if not placeholders(template) & {"message", "messages"}:
        raise ValueError("the agent would be told nothing: put in ${message} or ${messages}")


def shortfall(model: ModelSettings, *, system: bool, turns: int, tools: bool) -> str | None:
    """Why a model cannot be given such a conversation whole, and the cure."""
    if model.api not in APIS:
        return None
    used = placeholders(model.request)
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


def write(model: ModelSettings, request: Request) -> dict[str, Any]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    turns = [{"role": turn.role, "content": turn.text} for turn in request.turns]
    values = {
        "message": next((t.text for t in reversed(request.turns) if t.role == "user"), ""),
        "messages": system + turns,
        "conversation": request.conversation,
        "system": request.system,
        "schema": request.schema,
    }
    body = {key: _filled(each, values) for key, each in (model.request or {}).items()}
    return body | model.params


def _filled(template: Any, values: Mapping[str, Any]) -> Any:
    """One pass over parsed values, so that no text is read as JSON or as a placeholder."""
    if isinstance(template, dict):
        return {key: _filled(each, values) for key, each in template.items()}
    if isinstance(template, list):
        return [_filled(each, values) for each in template]
    if not isinstance(template, str):
        return template
    if whole := VARIABLE.fullmatch(template):
        return values[whole[1]]
    return VARIABLE.sub(lambda match: values[match[1]] or "", template)


def follow(value: Any, path: str | None) -> Any:
    if path is None:
        return None
    for step in path.split("."):
        if isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,9}", step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            value = at(value, step)
    return value


def read(body: Any, paths: Paths) -> Reply:
    text, refusal = follow(body, paths.reply), follow(body, paths.refusal)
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
    return replace(reply, served=model_id(follow(body, paths.served)))


def _malformed(error: str) -> Reply:
    return Reply("malformed", error=line(error), retry=True)
