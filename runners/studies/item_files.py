"""Reading items from a table: CSV, JSON Lines, Parquet or a workbook."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase
from typing import Any, TypeVar

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.tables.layout import header_key
from evalledger.runners.files.tables.table import Row, Table, open_table
from evalledger.runners.files.yaml.documents import validate
from evalledger.runners.items.item import Item
from evalledger.runners.studies.cells import (
    CHAT,
    LIST_OF_TEXTS,
    parsed,
    read_choices,
    read_targets,
)
from evalledger.runners.studies.columns import EXPECTED, Columns, Roles, find_roles
from evalledger.runners.studies.media import is_binary

T = TypeVar("T")


@dataclass(frozen=True)
class Listing:
    """Items, each with all its columns as fields, and where they came from."""

    items: tuple[Item, ...]
    # The file or the battery, to begin a message.
    source: str
    roles: Roles | None = None
    lines: Mapping[str, int] = field(default_factory=dict)

    def where(self, item: Item) -> str:
        place = f"line {self.lines[item.id]}" if self.lines else f"item {item.id}"
        return f"{self.source}, {place}"


def read_item_file(
    path: Path,
    encoding: str,
    columns: Columns | None = None,
    ignore: Collection[str] = (),
    *,
    templated: bool = False,
) -> Listing:
    """Reads a table of items. Without a template, one of its columns must be the question."""
    columns = columns or Columns()
    named = [given for _, given in columns if isinstance(given, str)]
    table = open_table(path, expected=[*EXPECTED, *named, *columns.choices], encoding=encoding)
    roles = find_roles(table, columns, ignore)
    if not roles.headers["prompt"] and not templated:
        raise _no_question(table, roles)
    ignored = {header_key(name) for name in ignore}
    target, lists = roles.one("target"), False
    if target:
        # In a CSV file, one answer that looks like a list may well be a program's output.
        lists = all(LIST_OF_TEXTS.match(row.text(target) or "['") for row in table.rows())
    items, lines = [], dict[str, int]()
    for number, row in enumerate(table.rows(), 1):
        given = _by_role(row, roles, number, lists)
        fields = {h: row.value(h) for h in table.headers if h not in roles.own}
        # A row of JSON may be written as an item is in a battery.
        if isinstance(inner := fields.get("fields"), dict):
            fields = inner | {h: v for h, v in fields.items() if h != "fields"}
        # The choices and the question are kept as they were read, and not as they were printed.
        if len(choices := roles.headers["choices"]) == 1 and choices[0] in fields:
            fields[choices[0]] = given.get("choices")
        fields = {
            h: None if header_key(h) in ignored and is_binary(v) else v for h, v in fields.items()
        }
        item = validate(given | {"fields": fields}, Item, row.where)
        if (question := roles.one("prompt")) in fields and item.turns:
            item = item.model_copy(update={"fields": item.fields | {question: item.turns[0]}})
        if item.id in lines:
            line = lines[item.id]
            raise BadInput(f"{row.where}: duplicate item id {item.id!r}, first on line {line}.")
        items.append(item)
        lines[item.id] = row.line
    if not items:
        raise BadInput(f"{path}: there are no items under the header.")
    return Listing(tuple(items), str(path), roles, lines)


def _no_question(table: Table, roles: Roles) -> BadInput:
    rivals = roles.ambiguous.get("prompt")
    found = ", ".join(table.headers)
    cause = (
        f"{' or '.join(rivals)} could be the question" if rivals else f"no question among {found}"
    )
    return BadInput(
        f"{table.path}: {cause}. Name the question's column in the battery, as in `columns: "
        "{prompt: HEADER}`, or give the battery a `prompt` that places each column as ${HEADER}."
    )


def _by_role(row: Row, roles: Roles, number: int, lists: bool) -> dict[str, Any]:
    named = {role: roles.one(role) for role in ("id", "domain", "cluster", "system")}
    given: dict[str, Any] = {"id": str(number)}
    given |= {role: row.name(header) for role, header in named.items() if header}
    if header := roles.one("rubric"):
        given["rubric"] = _rubric(row, header)
    if header := roles.one("weight"):
        given["weight"] = _weight(row, header)
    for key, header in roles.nested.items():
        if (value := row.value(header)) is not None:
            is_printed = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
            given[key] = _read(row, header, parsed) if is_printed else value
    if turns := _turns(row, roles.headers["prompt"]):
        given["prompt" if isinstance(turns[0], dict) else "turns"] = turns
    choices, letters = _choices(row, roles.headers["choices"])
    if (target := roles.one("target")) and (answer := row.name(target)):
        several = lists or not isinstance(row.value(target), str)
        answers = read_targets(answer) if several else None
        lettered = [letters.get(each, each) for each in ([answer] if answers is None else answers)]
        given["target"] = lettered[0] if len(lettered) == 1 else lettered or None
    return given | ({"choices": choices} if choices else {})


def _rubric(row: Row, header: str) -> str | None:
    if isinstance(row.value(header), list | dict):
        raise BadInput(f"{row.where}: a rubric is text, and {header!r} holds a list or a mapping.")
    return row.text(header)


def _weight(row: Row, header: str) -> float:
    """A blank is refused: among weights such as 0.02, taking it for 1 would decide the score."""
    if (weight := row.number(header)) is None:
        raise BadInput(f"{row.where}: the weight under {header!r} is blank. Give every item one.")
    return weight


def _turns(row: Row, headers: list[str]) -> list[object]:
    turns: list[object] = []
    for header in headers:
        value = row.value(header)
        if isinstance(value, str) and (
            CHAT.match(value) or (header.lower() == "turns" and LIST_OF_TEXTS.match(value))
        ):
            value = _read(row, header, parsed)
        turns += value if isinstance(value, list) else [] if value is None else [value]
    return turns


def _choices(row: Row, headers: list[str]) -> tuple[list[str], dict[str, str]]:
    if len(headers) == 1:
        return _read(row, headers[0], read_choices) if row.text(headers[0]) else ([], {})
    cells = [row.name(header) for header in headers]
    choices = list(filter(None, cells))
    if None in cells[: len(choices)]:
        raise BadInput(
            f"{row.where}: the choice {headers[cells.index(None)]!r} is blank, so those after it "
            "would get other letters. Fill it in."
        )
    return choices, dict(zip(headers, ascii_uppercase, strict=False))


def _read(row: Row, header: str, read: Callable[[str], T]) -> T:
    try:
        return read(row.text(header) or "")
    except ValueError as error:
        raise row.refusal(header, error) from None
