"""Tables of items and ratings: rows streamed from a file, and cells read as the type asked for."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeVar
from unicodedata import normalize

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.groups import in_groups
from evalledger.runners.files.tables.conventions import Conventions
from evalledger.runners.files.tables.layout import header_key
from evalledger.runners.files.tables.sources import Nested, Source, open_text
from evalledger.runners.files.tables.spellings import (
    MISSING,
    DateOrder,
    DecimalMark,
    name_key,
    number_readings,
    parse_flag,
    parse_time,
)
from evalledger.runners.files.tables.summaries import PLAIN, Summaries, without_summaries
from evalledger.runners.files.text import head_of, quote

T = TypeVar("T")

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an .xls workbook, or one with a password. Save it as plain .xlsx or CSV.",
    b"\x1f\x8b": "compressed with gzip. Unpack it first.",
}


def open_table(
    path: Path,
    *,
    expected: Collection[str] = (),
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> "Table":
    """Open a table in any format. `expected` header names help to find a header under a title."""
    return Table(path, _open_source(path, encoding, expected, sheet), date_order, decimal)


def _open_source(path: Path, encoding: str, expected: Collection[str], sheet: str | None) -> Source:
    if path.is_fifo() or path.is_char_device():
        raise BadInput(f"{path}: a table is read more than once. Save it to a file first.")
    start = head_of(path, 5)
    # These two libraries are slow to load, and most commands need neither.
    if start.startswith(b"PK\x03\x04"):
        from evalledger.runners.files.tables.workbooks import Worksheet

        return Worksheet(path, sheet, expected)
    if start == b"PAR1\x15":
        from evalledger.runners.files.tables.parquet import Parquet

        return Parquet(path)
    for signature, what in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise BadInput(f"{path}: this is {what}")
    return open_text(path, encoding, expected)


class Table:
    """An opened table, whose rows can be read any number of times."""

    def __init__(
        self, path: Path, source: Source, date_order: DateOrder | None, decimal: DecimalMark | None
    ) -> None:
        self.path = path
        self.headers = tuple(source.columns)
        self.sheet: str | None = getattr(source, "title", None)
        self.source = source
        self.conventions = Conventions(source, date_order, decimal)
        self._spellings = {header_key(header): header for header in self.headers}

    def find(self, name: str) -> str | None:
        """The header with this name, ignoring case, spaces, underscores and hyphens."""
        return self._spellings.get(header_key(name))

    def rows(self, summaries: Summaries | None = PLAIN) -> Iterator["Row"]:
        """Each row that holds data, read afresh. With no `summaries`, totals count as data."""
        records = self.source.records()
        if summaries is not None:
            records = without_summaries(self.path, self.conventions, summaries)
        for group in in_groups(records, lambda record: sum(map(len, record[1]))):
            for line, cells in group:
                yield Row(self, line, cells)


@dataclass(slots=True)
class Row:
    """One row's cells, by the headers in `Table.headers`. A blank cell is None."""

    _table: Table
    line: int
    _cells: Sequence[str]

    @property
    def where(self) -> str:
        return f"{self._table.path}, line {self.line}"

    def text(self, header: str) -> str | None:
        """Read a cell exactly as it was typed."""
        cell = self._cell(header)
        return str(cell) if cell and not cell.isspace() else None

    def name(self, header: str) -> str | None:
        """Read a cell without the spaces around it."""
        return self._cell(header).strip() or None

    def group(self, header: str) -> str | None:
        """Read a name that rows share, refusing a second spelling that would split the group."""
        # macOS may store an accent apart from its letter.
        name = normalize("NFC", self.name(header) or "")
        if not name:
            return None
        key = header, name_key(name)
        first, line = self._table.conventions.groups.setdefault(key, (name, self.line))
        if first != name:
            how = "its decimals" if number_readings(name) else "case or spacing"
            cause = f"differs only in {how} from {first[:60]!r} on line {line}."
            raise self.refusal(header, f"{cause} Spell them alike, or rename one.")
        return name

    def value(self, header: str) -> object:
        """Read a JSON list or object as it is, and anything else as text."""
        cell = self._cell(header)
        try:
            return json.loads(cell) if isinstance(cell, Nested) else self.text(header)
        except ValueError:
            raise self.refusal(header, "holds too long a number. Quote it.") from None

    def number(self, header: str) -> float | None:
        """Read a cell as a number, with the table's decimal mark."""
        try:
            return self._table.conventions.number(self._cell(header), header)
        except ValueError as error:
            raise self.refusal(header, error) from None

    def flag(self, header: str) -> bool | None:
        """Read a cell as yes or no."""
        return self._parsed(header, parse_flag)

    def time(self, header: str) -> datetime | None:
        """Read a cell as a time, with the table's order of day and month."""
        choose = partial(self._table.conventions.date, header=header)
        return self._parsed(header, lambda text: parse_time(text, choose))

    def refusal(self, header: str, cause: object) -> BadInput:
        """Make the error for a cell. `cause` ends a sentence that starts with the cell's text."""
        return BadInput(f"{self.where}, column {header!r}: {quote(self.name(header))} {cause}")

    def _cell(self, header: str) -> str:
        return self._cells[self._table.source.columns[header]]

    def _parsed(self, header: str, parse: Callable[[str], T]) -> T | None:
        text = self._cell(header).strip()
        try:
            return None if text.lower() in MISSING else parse(text)
        except ValueError as error:
            raise self.refusal(header, error) from None
