"""Pydantic's errors, reworded for the person who typed the file.

An error's location mixes the user's keys with the labels of union branches. Walking the core
schema beside it tells the two apart, and finds the keys that were allowed at that place.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from pydantic_core import ErrorDetails

from evalledger.runners.files.text import quote
from evalledger.runners.files.yaml.tree import Key, shown_key

Schema = Mapping[str, Any]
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
        parts = (f"[{key}]" if isinstance(key, int) else f".{shown_key(key)}" for key in self.keys)
        return "".join(parts).removeprefix(".")


def problems_in(errors: list[ErrorDetails], schema: Schema) -> list[Problem]:
    return _without_echoes(_Walk().problems(errors, schema, 0, ()))


def _nearest(word: str, known: Iterable[str]) -> str | None:
    spellings = {name.casefold(): name for name in known}
    matches = get_close_matches(word[:100].casefold(), spellings, n=1)
    return spellings[matches[0]] if matches else None


def _without_echoes(problems: Iterable[Problem]) -> list[Problem]:
    """A misspelt key is not also reported as missing."""
    found = list(problems)
    meant = {problem.meant for problem in found}
    return [problem for problem in found if not (problem.missing and problem.keys in meant)]


class _Walk:
    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}

    def unwrapped(self, schema: Schema) -> Schema:
        """Past the defaults, validators and references, which add nothing to a location."""
        while True:
            self.definitions.update({each["ref"]: each for each in schema.get("definitions", ())})
            inner = self.definitions.get(schema.get("schema_ref", ""))
            for name in ("schema", "lax_schema", "python_schema"):
                inner = inner or schema.get(name)
            if inner is None:
                return schema
            schema = inner

    def problems(
        self, errors: list[ErrorDetails], schema: Schema, depth: int, keys: Keys
    ) -> Iterator[Problem]:
        schema = self.unwrapped(schema)
        fields = _fields(schema)
        groups: dict[Key, list[ErrorDetails]] = {}
        for error in errors:
            if len(error["loc"]) > depth:
                groups.setdefault(error["loc"][depth], []).append(error)
        for error in errors:
            # A list looks too short to pydantic when its entries failed.
            if len(error["loc"]) == depth and not (groups and error["type"] == "too_short"):
                yield _reworded(error, keys)
        if schema.get("type") == "union" and groups:
            yield from self.likeliest_branch(list(groups.values()), schema, depth, keys)
            return
        for key, group in groups.items():
            if schema.get("type") == "tagged-union":
                yield from self.problems(group, schema["choices"].get(key, {}), depth + 1, keys)
            elif key == "[key]":
                yield from self.problems(group, {}, depth + 1, keys)
            elif len(group[0]["loc"]) == depth + 1 and group[0]["type"] in _UNKNOWN:
                yield _unknown_key(keys, str(key), list(fields))
            else:
                inner = fields.get(str(key)) or _entry(schema, key)
                yield from self.problems(group, inner, depth + 1, (*keys, key))

    def likeliest_branch(
        self, groups: list[list[ErrorDetails]], schema: Schema, depth: int, keys: Keys
    ) -> list[Problem]:
        # Every branch failed, and pydantic reports them in order.
        choices = [each[0] if isinstance(each, tuple) else each for each in schema["choices"]]
        if len(choices) != len(groups):
            choices = [{}] * len(groups)
        branches = [
            _without_echoes(self.problems(group, choice, depth + 1, keys))
            for group, choice in zip(groups, choices, strict=True)
        ]
        right_kind = [each for each in branches if each[0].keys != keys or not each[0].expected]
        if right_kind:
            return min(right_kind, key=lambda each: (len(each), sum(not p.meant for p in each)))
        kinds = dict.fromkeys(each[0].expected or "" for each in branches)
        return [_wrong_kind(keys, " or ".join(kinds), branches[0][0].found)]


_UNKNOWN = {"extra_forbidden", "unexpected_keyword_argument"}


def _fields(schema: Schema) -> dict[str, Schema]:
    fields = schema.get("fields", {})
    named = fields.items() if isinstance(fields, dict) else ((f["name"], f) for f in fields)
    return {
        alias if isinstance(alias := field.get("validation_alias"), str) else name: field
        for name, field in named
    }


def _entry(schema: Schema, key: Key) -> Schema:
    entry: Schema | list[Schema] = schema.get("items_schema") or schema.get("values_schema") or {}
    if isinstance(entry, list):
        return entry[min(key, len(entry) - 1)] if isinstance(key, int) else {}
    return entry


def _unknown_key(keys: Keys, key: str, known: list[str]) -> Problem:
    if meant := _nearest(key, known):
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
    if kind in ("missing", "missing_argument"):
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
