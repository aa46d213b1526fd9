"""Tables of items and ratings: rows streamed from a file, and cells read as the type asked for."""

import json
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from unicodedata import normalize

from evalledger.ledger.errors import BadInput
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
from evalledger.runners.files.text import quote, unreadable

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
    source = _open_source(path, encoding, expected, sheet)
    return Table(path, source, Conventions(source, date_order, decimal))


def _open_source(path: Path, encoding: str, expected: Collection[str], sheet: str | None) -> Source:
    if path.is_fifo() or path.is_char_device():
        raise BadInput(f"{path}: a table is read more than once. Save it to a file first.")
    try:
        with path.open("rb") as file:
            start = file.read(5)
    except OSError as error:
        raise unreadable(path, error) from None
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

    def __init__(self, path: Path, source: Source, conventions: Conventions) -> None:
        self.path = path
        self.headers = tuple(source.columns)
        self.sheet: str | None = getattr(source, "title", None)
        self._source = source
        self._conventions = conventions
        self._spellings = {header_key(header): header for header in self.headers}

    def find(self, name: str) -> str | None:
        """The header with this name, ignoring case, spaces, underscores and hyphens."""
        return self._spellings.get(header_key(name))

    def rows(self, summaries: Summaries | None = PLAIN) -> Iterator["Row"]:
        """Each row that holds data, read afresh. With no `summaries`, totals count as data."""
        records = self._source.records()
        if summaries is not None:
            records = without_summaries(self.path, self._source, self._conventions, summaries)
        for line, cells in records:
            yield Row(self.path, line, cells, self._source.columns, self._conventions)


class Row:
    """One row's cells, by the headers in `Table.headers`. A blank cell is None."""

    __slots__ = ("_cells", "_columns", "_conventions", "_path", "line")

    def __init__(
        self,
        path: Path,
        line: int,
        cells: Sequence[str],
        columns: dict[str, int],
        conventions: Conventions,
    ) -> None:
        self._path = path
        self.line = line
        self._cells = cells
        self._columns = columns
        self._conventions = conventions

    @property
    def where(self) -> str:
        return f"{self._path}, line {self.line}"

    def text(self, header: str) -> str | None:
        """Read a cell exactly as it was typed."""
        cell = self._cells[self._columns[header]]
        return str(cell) if cell and not cell.isspace() else None

    def name(self, header: str) -> str | None:
        """Read a cell without the spaces around it."""
        return self._cells[self._columns[header]].strip() or None

    def group(self, header: str) -> str | None:
        """Read a name that rows share, refusing a second spelling that would split the group."""
        # macOS may store an accent apart from its letter.
        name = normalize("NFC", self.name(header) or "")
        if not name:
            return None
        key = header, name_key(name)
        first, line = self._conventions.groups.setdefault(key, (name, self.line))
        if first != name:
            how = "its decimals" if number_readings(name) else "case or spacing"
            cause = f"differs only in {how} from {first[:60]!r} on line {line}."
            raise self._refusal(header, ValueError(f"{cause} Spell them alike, or rename one."))
        return name

    def value(self, header: str) -> object:
        """Read a JSON list or object as it is, and anything else as text."""
        cell = self._cells[self._columns[header]]
        try:
            return json.loads(cell) if isinstance(cell, Nested) else self.text(header)
        except ValueError:
            raise self._refusal(header, ValueError("holds too long a number. Quote it.")) from None

    def number(self, header: str) -> float | None:
        """Read a cell as a number, with the table's decimal mark."""
        cell = self._cells[self._columns[header]]
        known = self._conventions.numbers.get(cell)
        if known is not None:
            return known
        try:
            return self._conventions.number(cell, header)
        except ValueError as error:
            raise self._refusal(header, error) from None

    def flag(self, header: str) -> bool | None:
        """Read a cell as yes or no."""
        text = self.name(header) or ""
        try:
            return None if text.lower() in MISSING else parse_flag(text)
        except ValueError as error:
            raise self._refusal(header, error) from None

    def time(self, header: str) -> datetime | None:
        """Read a cell as a time, with the table's order of day and month."""
        text = self.name(header) or ""
        if text.lower() in MISSING:
            return None
        try:
            return parse_time(text, lambda readings: self._conventions.date(readings, header))
        except ValueError as error:
            raise self._refusal(header, error) from None

    def _refusal(self, header: str, error: ValueError) -> BadInput:
        return BadInput(f"{self.where}, column {header!r}: {quote(self.name(header))} {error}")
