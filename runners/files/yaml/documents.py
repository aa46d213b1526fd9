"""Studies, batteries and rule sets: YAML or JSON, checked against a pydantic shape."""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    Discriminator,
    Tag,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
)

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.text import empty, head_of
from evalledger.runners.files.yaml.problems import Keys, problems_in
from evalledger.runners.files.yaml.tree import Unquoted, parse

MAX_BYTES = 64_000_000
MAX_PROBLEMS = 10

T = TypeVar("T")
_adapter: Callable[[Any], TypeAdapter[Any]] = lru_cache(maxsize=128)(TypeAdapter)

# YAML 1.2's core schema, except that a leading zero marks an identifier.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*)|0o[0-7]+|0x[0-9a-fA-F]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_WORDS = {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None))
    for spelling in (word, word.title(), word.upper())
}


def read_document(path: Path, shape: type[T]) -> T:
    """Read a file as `shape`. A scalar is text unless its field declares another type."""
    content = head_of(path, MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise BadInput(
            f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB. "
            "Move its items to a CSV or JSONL file."
        )
    tree = parse(content, str(path), is_json=path.suffix.lower() == ".json")
    if tree.data is None:
        raise empty(path)
    return _checked(
        tree.data, shape, lambda keys: f"{path}, line {tree.line_of(keys)}", {"folder": path.parent}
    )


def validate(data: object, shape: type[T], where: str) -> T:
    """Check other data against `shape`, with `where` ("items.csv, line 4") in its errors."""
    return _checked(data, shape, lambda _: where, None)


def _checked(
    data: object, shape: type[T], place: Callable[[Keys], str], context: dict[str, Path] | None
) -> T:
    adapter: TypeAdapter[T] = _adapter(shape)
    try:
        return adapter.validate_python(data, context=context)
    except ValidationError as error:
        problems = problems_in(error.errors(include_url=False), data, shape)
    # A mistake under an anchor is one mistake, however many aliases repeat it.
    messages: dict[object, str] = {}
    for problem in problems:
        where = place(problem.keys)
        messages.setdefault(
            (where, problem.keys[-1:] if context else problem.keys, problem.cause),
            f"{where}{', ' if problem.keys else ''}{problem.path}: {problem.cause}",
        )
    lines = list(messages.values())
    if len(lines) > MAX_PROBLEMS:
        lines[MAX_PROBLEMS:] = [f"... and {len(lines) - MAX_PROBLEMS:,} more."]
    # Raised out here so that pydantic's error, which quotes the input, is not chained to it.
    raise BadInput("\n".join(lines))


def _as_given(value: object) -> object:
    if isinstance(value, Unquoted):
        value = _core_value(str(value))
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a number here must be finite. Put quotes around it if it is text.")
    if isinstance(value, dict):
        return {key: _as_given(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_as_given(entry) for entry in value]
    return value


def _core_value(text: str) -> object:
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text):
        return float(text)
    return math.nan if _NOT_FINITE.fullmatch(text) else _WORDS.get(text, text)


def _in_folder(path: Path, info: ValidationInfo) -> Path:
    folder: Path | None = info.context.get("folder") if isinstance(info.context, dict) else None
    # A study written on Windows names the same files everywhere.
    return path if folder is None else folder / str(path).replace("\\", "/")


def _form(value: object) -> str:
    return "file" if isinstance(value, str | Path) else "inline"


AsGiven: TypeAlias = Annotated[Any, AfterValidator(_as_given)]
"""Free-form JSON data, in which unquoted numbers, true and false have their types."""

PathIn: TypeAlias = Annotated[Path, AfterValidator(_in_folder)]
"""A path, relative to the folder of the document that gives it."""

FileOr: TypeAlias = Annotated[
    Annotated[PathIn, Tag("file")] | Annotated[T, Tag("inline")], Discriminator(_form)
]
"""`FileOr[X]` is a file's name, as a `PathIn`, or an `X` written in place."""
