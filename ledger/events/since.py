"""Which format an event needs, so that a ledger's format is raised only when it has to be.

A reader skips the types that it does not need, so it would overlook one that it has never heard
of and print a wrong number. Whatever format 1 lacks therefore names the format that brought it:

    class RunsReplaced(Event):
        SINCE = 2                                           # a type
        runner: Annotated[int | None, Since(2)] = None      # a field, which is left out when None
        cause: Annotated[Stop, Since(2, codes=("looped",))]  # some of a field's codes
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel

# The newest format that this release reads and writes.
FORMAT = 2
FIRST_FORMAT = 1


@dataclass(frozen=True)
class Since:
    """Marks a field, or some of its codes, with the format that introduced it."""

    format: int
    codes: tuple[str, ...] = ()

    def needed_by(self, value: Any) -> int:
        """The format for a value other than None."""
        if self.codes and isinstance(value, tuple):
            return max(map(self.needed_by, value), default=FIRST_FORMAT)
        return self.format if not self.codes or value in self.codes else FIRST_FORMAT


def format_needed(value: Any) -> int:
    """The oldest format that can hold an event, or a part of one."""
    if isinstance(value, tuple):
        return max(map(format_needed, value), default=FIRST_FORMAT)
    kind: type = type(value)
    needed, fields = _marks(kind)
    # `verify` asks this of every event, and a model's attributes are slow to read one by one.
    parts = vars(value) if fields else {}
    for name, needed_by in fields:
        if (part := parts[name]) is not None and (later := needed_by(part)) > needed:
            needed = later
    return needed


@cache
def _marks(kind: type) -> tuple[int, list[tuple[str, Callable[[Any], int]]]]:
    """A type's own format, and the fields that may need a later one. Most types have none."""
    fields: list[tuple[str, Callable[[Any], int]]] = []
    for name, field in kind.model_fields.items() if issubclass(kind, BaseModel) else ():
        fields += [(name, mark.needed_by) for mark in field.metadata if isinstance(mark, Since)]
        if any(_marks(part)[1] for part in _models_in(field.annotation)):
            fields.append((name, format_needed))
    return getattr(kind, "SINCE", FIRST_FORMAT), fields


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
