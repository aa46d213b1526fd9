"""Tables of items and ratings: rows streamed from a file, and cells read as the type asked for."""

import json
from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from evalledger.ledger.errors import BadInput
from evalledger.runners.reading.files import unreadable
from evalledger.runners.reading.layout import header_key
from evalledger.runners.reading.sources import Nested, Numeral, Source, open_text
from evalledger.runners.reading.spellings import (
    MISSING,
    TRUTHS,
    DateOrder,
    DecimalMark,
    date_readings,
    number_readings,
    parse_flag,
    parse_time,
)

_REMEMBERED_NUMBERS = 10_000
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
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
) -> "Table":
    """A table in any format. `expected` header names help to find a header under a title."""
    source = _open_source(path, encoding, expected, sheet)
    return Table(path, source, _Conventions(source, date_order, decimal))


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
        from evalledger.runners.reading.workbooks import Sheet

        return Sheet(path, sheet, expected)
    if start == b"PAR1\x15":
        from evalledger.runners.reading.parquet import Parquet

        return Parquet(path)
    for signature, what in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise BadInput(f"{path}: this is {what}")
    return open_text(path, encoding, expected)


class Table:
    def __init__(self, path: Path, source: Source, conventions: "_Conventions") -> None:
        self.path = path
        self.headers = tuple(source.columns)
        self.sheet: str | None = getattr(source, "title", None)
        self._source = source
        self._conventions = conventions
        self._spellings = {header_key(header): header for header in self.headers}

    def find(self, name: str) -> str | None:
        """The header with this name, ignoring case, spaces, underscores and hyphens."""
        return self._spellings.get(header_key(name))

    def rows(self) -> Iterator["Row"]:
        """Each row that holds data, read afresh from the file."""
        for line, cells in self._source.records():
            yield Row(self.path, line, cells, self._source.columns, self._conventions)


class Row:
    """Cells by header, spelled as in `Table.headers`. A blank cell is None."""

    __slots__ = ("_cells", "_columns", "_conventions", "_path", "line")

    def __init__(
        self,
        path: Path,
        line: int,
        cells: Sequence[str],
        columns: dict[str, int],
        conventions: "_Conventions",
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
        cell = self._cells[self._columns[header]]
        return str(cell) if cell and not cell.isspace() else None

    def name(self, header: str) -> str | None:
        return self._cells[self._columns[header]].strip() or None

    def group(self, header: str) -> str | None:
        """A name that rows share. A slip in one of them would silently make another group."""
        # macOS may store an accent apart from its letter.
        name = normalize("NFC", self.name(header) or "")
        if not name:
            return None
        key = header, " ".join(normalize("NFKC", name).casefold().split())
        first, line = self._conventions.groups.setdefault(key, (name, self.line))
        if first != name:
            cause = f"differs only in case or spacing from {first[:60]!r} on line {line}."
            raise self._refusal(header, ValueError(f"{cause} Spell them alike, or rename one."))
        return name

    def value(self, header: str) -> object:
        """A JSONL list or object as it is, and anything else as text."""
        cell = self._cells[self._columns[header]]
        try:
            return json.loads(cell) if isinstance(cell, Nested) else self.text(header)
        except ValueError:
            raise self._refusal(header, ValueError("holds too long a number. Quote it.")) from None

    def number(self, header: str) -> float | None:
        cell = self._cells[self._columns[header]]
        known = self._conventions.numbers.get(cell)
        if known is not None:
            return known
        try:
            return self._conventions.number(cell, header)
        except ValueError as error:
            raise self._refusal(header, error) from None

    def flag(self, header: str) -> bool | None:
        text = self.name(header) or ""
        try:
            return None if text.lower() in MISSING else parse_flag(text)
        except ValueError as error:
            raise self._refusal(header, error) from None

    def time(self, header: str) -> datetime | None:
        text = self.name(header) or ""
        if text.lower() in MISSING:
            return None
        try:
            return parse_time(text, lambda readings: self._conventions.date(readings, header))
        except ValueError as error:
            raise self._refusal(header, error) from None

    def _refusal(self, header: str, error: ValueError) -> BadInput:
        text = self.name(header) or ""
        shown = text if len(text) <= 60 else text[:60] + "..."
        return BadInput(f"{self.where}, column {header!r}: {shown!r} {error}")


class _Conventions:
    """How one table writes numbers and dates: as its user says, or as its other cells show.

    The file is read again for that evidence only when a cell is ambiguous, and only once.
    """

    def __init__(
        self, source: Source, date_order: DateOrder | None, decimal: DecimalMark | None
    ) -> None:
        self.source = source
        self.date_order = date_order
        self.decimal = decimal
        # Ratings repeat a few spellings, and these mean the same in every column.
        self.numbers: dict[str, float] = {}
        self.groups: dict[tuple[str, str], tuple[str, int]] = {}
        self.orders: dict[str, set[DateOrder]] = {}

    def number(self, cell: str, header: str) -> float | None:
        text = cell.strip()
        word = text.lower()
        if word in MISSING:
            return None
        if word in TRUTHS:
            return float(TRUTHS[word])
        readings = number_readings(text)
        if not readings:
            raise ValueError("is not a finite number. Write digits alone, or leave it blank.")
        values = set(readings.values())
        mark = "point" if isinstance(cell, Numeral) else self.decimal
        if mark and mark not in readings:
            raise ValueError(f"does not fit --decimal {mark}. Correct the cell or the option.")
        if len(values) > 1:
            return readings[mark or self.decimal_mark(text, header)]
        value = values.pop()
        if len(self.numbers) < _REMEMBERED_NUMBERS and not isinstance(cell, Numeral):
            self.numbers[cell] = value
        return value

    def decimal_mark(self, text: str, header: str) -> DecimalMark:
        """For a cell such as 1,234 or 1.234, whose one mark may be a decimal or a thousands one."""
        by_column, elsewhere = self.marks
        own = by_column.get(header, set())
        if len(own) == 1:
            return next(iter(own))
        written: DecimalMark = "point" if "." in text else "comma"
        usual: DecimalMark = "comma" if self.source.separator == ";" else "point"
        # Another column may hold versions (1.2) or lists (1,2), so it needs a second sign.
        if not own and elsewhere == {usual}:
            return usual
        if not own and elsewhere == {written} and self.source.separator != ",":
            return written
        if not own and not elsewhere and written == usual == "point":
            return usual
        raise ValueError(
            f"is ambiguous: its {written} may mark decimals or thousands. "
            "Name the decimal mark with --decimal point|comma."
        )

    @cached_property
    def marks(self) -> tuple[dict[str, set[DecimalMark]], set[DecimalMark]]:
        """The decimal marks that each column shows beyond doubt, and all of them together."""
        found: dict[str, set[DecimalMark]] = {}
        for _, cells in self.source.records():
            for header, position in self.source.columns.items():
                cell = cells[position]
                if "." in cell or "," in cell:
                    readings = number_readings(cell.strip())
                    if len(readings) == 1 and not isinstance(cell, Numeral):
                        found.setdefault(header, set()).update(readings)
        return found, {mark for marks in found.values() for mark in marks}

    def date(self, readings: dict[DateOrder, date], header: str) -> date:
        if self.date_order:
            if self.date_order not in readings:
                raise ValueError(
                    f"does not fit --date-order {self.date_order}. Correct the cell or the option."
                )
            return readings[self.date_order]
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if header not in self.orders:
            position = self.source.columns[header]
            column = (date_readings(cells[position]) for _, cells in self.source.records())
            self.orders[header] = {order for each in column if len(each) == 1 for order in each}
        if len(self.orders[header]) == 1:
            return readings[next(iter(self.orders[header]))]
        cause = "has dates in both orders" if self.orders[header] else "does not show which"
        raise ValueError(
            f"may be {readings['dmy']} or {readings['mdy']}, and the column {cause}. "
            "Settle it with --date-order dmy|mdy."
        )
