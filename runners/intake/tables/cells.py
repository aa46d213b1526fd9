"""A row's cells as the values of their roles."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from pydantic import TypeAdapter, ValidationError

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import MAX_SCORE, Name
from evalledger.ledger.format.leaves import timestamp
from evalledger.runners.files.tables.spellings import (
    MISSING,
    DateOrder,
    number_readings,
    parse_flag,
    parse_time,
)
from evalledger.runners.files.tables.table import Row
from evalledger.runners.files.text import quote
from evalledger.runners.intake.statuses import read_status
from evalledger.runners.intake.tables.roles import IDENTITY, Roles, TableOptions

MAX_REPEAT = 1_000_000_000

_REQUIRED = {"battery", "subject", "run", "item", "repeat"}
_NAME = TypeAdapter[str](Name)


@lru_cache(maxsize=1000)
def as_name(text: str) -> str:
    """Return the text as a name, or raise ValueError."""
    try:
        return _NAME.validate_python(normalize("NFC", text))
    except ValidationError:
        raise ValueError(
            "cannot be a name, which has 1 to 500 characters and no line break, tab or other "
            "control character. Use a short id."
        ) from None


def _status(text: str) -> str | None:
    try:
        return read_status(text)
    except ValueError as error:
        raise ValueError(f"{error}; or leave the column out with `--column status=`.") from None


def _repeat(number: float) -> int:
    if not (number.is_integer() and 0 <= number <= MAX_REPEAT):
        raise ValueError(f"is not a repeat. Write a whole number from 0 to {MAX_REPEAT:,}.")
    return int(number)


def _count(number: float) -> int:
    if not (number.is_integer() and 0 <= number < 2**53):
        raise ValueError("is not a number of tokens. Write a whole number, or leave it blank.")
    return int(number)


def _cost(number: float) -> float:
    if not 0 <= number <= MAX_SCORE:
        raise ValueError("is not a cost. Write a number from 0 up, or leave it blank.")
    return _number(number)


def _choices(cell: object) -> list[object]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(cell) if isinstance(cell, str) else cell, list):
            return found
    raise ValueError('is not a list of choices. Write it in JSON, as in ["red", "green"].')


def _time(moment: datetime) -> str:
    try:
        return timestamp(moment)
    except OverflowError:
        raise ValueError("is outside the years 1 to 9999. Correct it.") from None


def _number(number: float) -> float:
    # -0.0 and 0.0 are one number, and must give one digest.
    return number + 0.0


# How a role's cell is read, and what is then made of it. Any other role holds a name.
_Reader = tuple[Callable[[Row, str], Any], Callable[[Any], Any]]
_READERS: dict[str, _Reader] = {
    "time": (Row.time, _time),
    "repeat": (Row.number, _repeat),
    "temperature": (Row.number, _number),
    "status": (Row.name, _status),
    "prompt": (Row.text, str),
    "response": (Row.text, str),
    "target": (Row.value, lambda cell: cell.strip() if isinstance(cell, str) else cell),
    "choices": (Row.value, _choices),
    "explanation": (Row.text, str),
    "tokens_in": (Row.number, _count),
    "tokens_out": (Row.number, _count),
    "cost": (Row.number, _cost),
    "claimed": (Row.flag, bool),
    "verified": (Row.flag, bool),
    "cluster": (Row.group, str),
    **dict.fromkeys((*IDENTITY, "domain", "judge"), (Row.group, as_name)),
}
_NAMES: _Reader = (Row.name, as_name)


class Cells:
    """Reads a row's cells by their roles."""

    def __init__(self, roles: Roles, options: TableOptions) -> None:
        self._roles = roles
        self._fixed = {role: fixed(role, text, options) for role, text in roles.values.items()}
        self._readers = [(r, h, *_READERS.get(r, _NAMES)) for r, h in roles.columns.items()]

    def values(self, row: Row) -> dict[str, Any]:
        """Each role that has a value in this row."""
        values = dict(self._fixed)
        for role, header, read, convert in self._readers:
            try:
                if (cell := read(row, header)) is not None and (value := convert(cell)) is not None:
                    values[role] = value
            except ValueError as error:
                raise row.refusal(header, error) from None
            if cell is None and role in _REQUIRED:
                raise BadInput(
                    f"{row.where}, column {header!r}: the {role} is blank. Fill it in on every "
                    "row, remove the row if it is a total or a note, or leave the column out "
                    f"with `--column {role}=`."
                )
        return values

    def grades(self, row: Row, judge: str | None) -> dict[str, dict[str, float]]:
        """Scores by judge and metric. Without judges they stand under the empty name."""
        roles = self._roles
        if roles.judge_columns:
            found = ((header, _score(row, header)) for header in roles.judge_columns)
            return {name: {} if n is None else {"score": n} for name, n in found}
        found = ((metric, _score(row, header)) for metric, header in roles.scores.items())
        scores = {metric: n for metric, n in found if n is not None}
        if judge is None and scores and roles.has("judge"):
            raise BadInput(
                f"{row.where}, column {roles.columns['judge']!r}: the row has a score but no "
                "judge. Fill it in, or leave the column out with `--column judge=`."
            )
        # R writes NA for a judge that was never assigned. Seated, it would void every episode.
        named = (judge or "").lower() not in MISSING
        return {judge or "": scores} if named or scores else {}


def _score(row: Row, header: str) -> float | None:
    number = row.number(header)
    if number is not None and abs(number) > MAX_SCORE:
        raise BadInput(
            f"{row.where}, column {header!r}: {number:g} is beyond the limit of ±{MAX_SCORE:g}. "
            "Correct it, or leave it blank."
        )
    return None if number is None else _number(number)


def fixed(role: str, text: str, options: TableOptions) -> Any:
    """Parse a value that `--set` gave for every row."""

    def choose(readings: dict[DateOrder, date]) -> date:
        if options.date_order in readings:
            return readings[options.date_order]
        if options.date_order or len(set(readings.values())) > 1:
            raise ValueError("leaves day and month in doubt. Write it as 2026-03-04.")
        return next(iter(readings.values()))

    def number(text: str) -> float:
        if not (readings := number_readings(text)):
            raise ValueError("is not a number. Write it as 2 or 0.7.")
        if options.decimal in readings:
            return readings[options.decimal]
        if len(set(readings.values())) > 1:
            raise ValueError("is ambiguous. Name the decimal mark with --decimal point|comma.")
        return next(iter(readings.values()))

    parsers: dict[object, Callable[[str], Any]] = {
        Row.time: lambda text: parse_time(text, choose),
        Row.number: number,
        Row.flag: parse_flag,
    }
    read, convert = _READERS.get(role, _NAMES)
    try:
        return convert(parsers.get(read, str)(text.strip()))
    except ValueError as error:
        raise BadInput(f"The {role} {quote(text)} {error} Give it as --set {role}=VALUE.") from None
