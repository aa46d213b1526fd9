"""`${NAME}` in a model's settings: recorded as written, and filled in only in what is sent."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from evalledger.ledger.errors import BadInput
from evalledger.runners.providers import credentials
from evalledger.runners.providers.untrusted import Place, at, dump, texts_in

VARIABLE = re.compile(r"\$\{([^}]*)\}")
HEADER_VALUE = re.compile(r"[ -~]*")
# `params` are free text, so only a well-formed name is a variable there, and `$${` is a `${`.
_IN_PARAMS = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)\}", re.ASCII)
# Settings that shape a reply. Two runs that differ in one must differ on the record.
_MEASURED = re.compile(
    r"(^|_)(temperature|temp|top_[a-z]|(min|typical)_p|seed|tokens|stop|penalty|logit_bias"
    r"|num_(ctx|predict)|n_predict|mirostat|samplers|reasoning|think|thinking|effort|verbosity"
    r"|models?|lora|provider|system|instructions?|role_information|prediction|template"
    r"|grammar|guided|format|schema|mime_type|output_config|tool_choice|tool_config|safety_settings"
    r")(_|$)|^text$|prompt$"
)


def is_name(text: str) -> bool:
    """Whether the text is a variable's name, and not a pasted key."""
    # Some keys (gsk_..., hf_...) are legal names, but no name has so long an unbroken run.
    return text.isascii() and text.isidentifier() and not re.search(r"[^_]{24}", text)


def are_well_written(text: str) -> bool:
    """Whether every `${` in the text opens a variable's name and is closed."""
    names = VARIABLE.findall(text)
    return len(names) == text.count("${") and all(map(is_name, names))


def value_of(model: str, variable: str, *, in_json: bool = False) -> str:
    """Read an environment variable, refusing one that is unset or cannot be sent."""
    value = os.environ.get(variable, "").strip()
    sendable = "".join(value.split()).isprintable() if in_json else HEADER_VALUE.fullmatch(value)
    if value and sendable:
        return value
    if value:
        held = "a control character" if in_json else "a line break or a character outside ASCII"
        problem = f"holds {held}, which cannot be sent"
    else:
        problem = "is empty" if variable in os.environ else "is not set"
    raise BadInput(
        f"Model {model!r}: the environment variable {variable} {problem}. "
        f"Set it with: export {variable}=..."
    )


def filled_url(template: str, value: Callable[[str], str]) -> str:
    """Fill in a URL's variables, percent-encoding a value that is only one piece of it."""

    def piece(match: re.Match[str]) -> str:
        before = template[: match.start()].split("://", 1)[-1]
        if "?" in before:
            is_value = "=" in re.split("[?&]", before)[-1]
            return quote(value(match[1]), safe="") if is_value else value(match[1])
        if "/" in before:
            return quote(value(match[1]), safe="/:@=+,")
        is_user = match.start() and re.match(r"[^/?#]*@", template[match.end() :])
        return quote(value(match[1]), safe="") if is_user else value(match[1])

    return VARIABLE.sub(piece, template)


def _keys(place: Place) -> list[str]:
    return [step for step in place if isinstance(step, str)]


def _names_in(text: str) -> list[str]:
    return list(filter(None, _IN_PARAMS.findall(text)))


def check_params(params: dict[str, Any]) -> None:
    """Raise `ValueError` if a variable in `params` would keep a setting off the record."""
    for place, text in texts_in(params):
        keys, names = _keys(place), _names_in(text)
        if not all(map(is_name, names)):
            raise ValueError(f"in `{keys[-1]}`, write a variable's name, and never the key itself")
        measured = [key for key in keys if _MEASURED.search(credentials.snake_case(key))]
        if names and measured and not credentials.is_named(keys[-1]):
            raise ValueError(
                f"`{measured[0]}` shapes the reply, so it must be on record, and a variable is "
                "not. Write the value out, or write $${ for a literal ${"
            )


def _is_secret(name: str, place: Place) -> bool:
    return any(map(credentials.is_named, (name, *_keys(place))))


def plain_variables(params: dict[str, Any]) -> list[str]:
    """The variables in a model's `params` that are not named as credentials."""
    used = ((name, place) for place, text in texts_in(params) for name in _names_in(text))
    return sorted({name for name, place in used if not _is_secret(name, place)})


@dataclass(frozen=True, slots=True, repr=False)
class Params:
    """The texts in a model's `params` that are sent otherwise than they are written."""

    texts: Mapping[Place, tuple[str, str]]  # As written, and as sent.
    secrets: frozenset[str]
    doubtful: frozenset[str]  # Values that may be secrets, or may be a region or an index.

    def fill(self, body: bytes) -> bytes:
        """Fill in a body's variables by their place, so that a prompt is never touched."""
        if not self.texts:
            return body
        request = json.loads(body)
        # Gemini takes most of them one level down.
        for root in (request, request.get("generationConfig")):
            for place, (written, sent) in self.texts.items():
                if at(root, *place) == written:
                    at(root, *place[:-1])[place[-1]] = sent
        return dump(request)


def params_for(model: str, params: dict[str, Any]) -> Params:
    """Read the variables in a model's `params` from the environment."""

    def piece(match: re.Match[str]) -> str:
        return value_of(model, match[1], in_json=True) if match[1] else "${"

    texts = {}
    secrets: set[str] = set()
    doubtful: set[str] = set()
    for place, text in texts_in(params):
        if _IN_PARAMS.search(text):
            texts[place] = text, _IN_PARAMS.sub(piece, text)
        for name in _names_in(text):
            value = value_of(model, name, in_json=True)
            (secrets if _is_secret(name, place) else doubtful).add(value)
    return Params(texts, frozenset(secrets), frozenset(doubtful))
