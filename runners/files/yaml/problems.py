"""Pydantic's errors, reworded for the person who typed the file.

An error's location mixes the user's keys with the labels of a union's branches. A part of it that
the user's data does not have is such a label.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from evalledger.runners.files.text import quote
from evalledger.runners.files.yaml.tree import Key, safe_key

Keys = tuple[Key, ...]

_SECRET = re.compile(r"headers$|api[-_ ]?key", re.IGNORECASE)
_MAPPING = "a mapping (key: value)"
_LIST = "a list ([a, b], or lines that start with '- ')"
_EXPECTED = {
    **dict.fromkeys(("dict", "mapping", "model", "model_attributes", "dataclass"), _MAPPING),
    **dict.fromkeys(("list", "tuple", "set", "frozen_set"), _LIST),
    "string": "text",
    "path": "a file name",
    "int": "a whole number",
    "float": "a number (such as 0.5)",
    "bool": "true or false",
}


class Problem(NamedTuple):
    """One mistake in a document, and the keys that lead to it."""

    keys: Keys
    cause: str
    # Set when the value is of the wrong kind altogether, so that a union can list its kinds.
    expected: str | None = None
    found: str = ""
    # The key that an unknown key was probably meant to be.
    meant: Keys | None = None
    missing: bool = False

    @property
    def path(self) -> str:
        parts = (f"[{key}]" if isinstance(key, int) else f".{safe_key(key)}" for key in self.keys)
        return "".join(parts).removeprefix(".")


def problems_in(errors: list[ErrorDetails], data: object, shape: Any) -> list[Problem]:
    """Turn the errors from validating `data` as `shape` into one problem for each mistake."""

    def problems(errors: list[ErrorDetails], depth: int, node: Any, keys: Keys) -> list[Problem]:
        groups: dict[Key, list[ErrorDetails]] = {}
        for error in errors:
            if len(error["loc"]) > depth:
                groups.setdefault(error["loc"][depth], []).append(error)
        found = [
            _reworded(error, keys)
            for error in errors
            # A list looks too short to pydantic when its entries failed.
            if len(error["loc"]) == depth and not (groups and error["type"] == "too_short")
        ]
        mapping = node if isinstance(node, Mapping) else {}
        branches = []
        for part, group in groups.items():
            kind = group[0]["type"] if len(group[0]["loc"]) == depth + 1 else None
            if kind == "extra_forbidden":
                found.append(_unknown_key(keys, str(part), mapping, shape))
            elif isinstance(part, int) or part in mapping or kind == "missing":
                entries = dict(enumerate(node)) if isinstance(node, list | tuple) else mapping
                # Where a list is expected, one value may stand for a list of one.
                inner = entries.get(part, node if part == 0 else None)
                found += problems(group, depth + 1, inner, (*keys, part))
            elif part == "[key]":
                found += problems(group, depth + 1, None, keys)
            else:
                branches.append(problems(group, depth + 1, node, keys))
        found += _likeliest(branches, keys) if branches else []
        # A misspelt key is not also reported as missing.
        meant = {problem.meant for problem in found}
        return [problem for problem in found if not (problem.missing and problem.keys in meant)]

    return problems(errors, 0, data, ())


def _likeliest(branches: list[list[Problem]], keys: Keys) -> list[Problem]:
    """Every branch of a union failed. These are the problems of the one that came closest."""
    if right_kind := [each for each in branches if each[0].keys != keys or not each[0].expected]:
        return min(right_kind, key=lambda each: (len(each), sum(not p.meant for p in each)))
    kinds = dict.fromkeys(each[0].expected or "" for each in branches)
    return [_wrong_kind(keys, " or ".join(kinds), branches[0][0].found)]


def _allowed_keys(shape: Any, keys: Keys) -> Iterator[list[str]]:
    """The keys of each model that `shape` allows at this place."""
    if isinstance(shape, type) and issubclass(shape, BaseModel):
        fields = {each.alias or name: each.annotation for name, each in shape.model_fields.items()}
        if "root" in fields:
            yield from _allowed_keys(fields["root"], keys)
        elif keys:
            yield from _allowed_keys(fields.get(str(keys[0])), keys[1:])
        else:
            yield list(fields)
    elif (same_place := get_origin(shape) in (Annotated, Union, UnionType)) or keys:
        for each in get_args(shape):
            yield from _allowed_keys(each, keys if same_place else keys[1:])


def _unknown_key(keys: Keys, key: str, given: Iterable[str], shape: Any) -> Problem:
    models = [names for names in _allowed_keys(shape, keys) if key not in names]
    # Of a union's models: the one with most of the given keys, then one with a key like this.
    known = max(
        models,
        key=lambda names: (len({*names} & {*given}), bool(get_close_matches(key[:100], names))),
        default=[],
    )
    spellings = {name.casefold(): name for name in known}
    if close := get_close_matches(key[:100].casefold(), spellings, n=1):
        meant = spellings[close[0]]
        return Problem((*keys, key), f"unknown key. Did you mean {meant!r}?", meant=(*keys, meant))
    hint = f"The keys here are {', '.join(known)}." if known else "Remove it."
    return Problem((*keys, key), f"unknown key. {hint}")


def _wrong_kind(keys: Keys, expected: str, found: str) -> Problem:
    cause = f"expected {expected}, found {found}."
    if expected == "text" and found in ("a mapping", "a list"):
        cause += " Put quotes around text that holds ': ' or starts with a bracket."
    return Problem(keys, cause, expected, found)


def _found(value: object, *, echo: bool) -> str:
    if value is None:
        return "nothing"
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if not echo:
        return "text" if isinstance(value, str) else "another kind of value"
    return quote(value)


def _reworded(error: ErrorDetails, keys: Keys) -> Problem:
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    secret = any(_SECRET.search(str(key)) for key in keys)
    if kind == "missing":
        return Problem(keys, "this is required. Add it.", missing=True)
    if kind in ("literal_error", "enum"):
        return _wrong_kind(keys, context["expected"], _found(value, echo=not secret))
    if kind.startswith("union_tag_") and (tag := re.match(r"'(\w+)'", context["discriminator"])):
        if kind == "union_tag_not_found":
            return Problem((*keys, tag[1]), "this is required. Add it.", missing=True)
        found = _found(context["tag"], echo=not secret)
        return _wrong_kind((*keys, tag[1]), f"one of {context['expected_tags']}", found)
    if expected := _EXPECTED.get(re.sub(r"_(type|parsing|from_float)$", "", kind)):
        # Text where a mapping belongs may be a whole mistyped line, secret and all.
        echo = not secret and expected not in (_MAPPING, _LIST)
        return _wrong_kind(keys, expected, _found(value, echo=echo))
    cause = str(context["error"]) if kind in ("value_error", "assertion_error") else _plain(error)
    if secret:
        for text in sorted(_texts(value), key=len, reverse=True):
            cause = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", "...", cause)
    return Problem(keys, cause)


def _plain(error: ErrorDetails) -> str:
    message = re.sub(r"^\w+ should", "should", error["msg"])
    return message.replace(" after validation", "") + "."


def _texts(value: object) -> list[str]:
    values = value.values() if isinstance(value, Mapping) else [value]
    return [each for each in values if isinstance(each, str) and each]
