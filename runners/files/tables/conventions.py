"""How one table writes numbers and dates: as its user says, or as its other cells show."""

import re
from datetime import date
from functools import cached_property

from evalledger.runners.files.tables.sources import Numeral, Source
from evalledger.runners.files.tables.spellings import (
    MISSING,
    TRUTHS,
    VERDICTS,
    DateOrder,
    DecimalMark,
    date_readings,
    number_readings,
)

_REMEMBERED_NUMBERS = 10_000
# As a program writes a continuous score. With four decimals, its point cannot mark thousands.
_PLAIN_DECIMAL = re.compile(r"-?[0-9]{1,20}\.[0-9]{4,30}")


class Conventions:
    """Settles ambiguous numbers and dates, reading the file once more for evidence if need be."""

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
        """Read a cell as a number, or as None if it is missing."""
        if cell in self.numbers:
            return self.numbers[cell]
        if self.decimal != "comma" and _PLAIN_DECIMAL.fullmatch(cell):
            return float(cell)
        text = cell.strip()
        word = text.lower()
        if word in MISSING:
            return None
        if word in TRUTHS or word in VERDICTS:
            return self.worded(word, header)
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

    def worded(self, word: str, header: str) -> float:
        """Read a word such as `yes` or `failed` as 1 or 0, unless its column's numbers forbid."""
        numbered, rated = self.numbered
        if line := (numbered if word in VERDICTS else rated).get(header):
            raise ValueError(
                f"may not mean 1 or 0, since line {line} has a number. Write a number here too, "
                "or leave it blank."
            )
        return float(VERDICTS[word] if word in VERDICTS else TRUTHS[word])

    @cached_property
    def numbered(self) -> tuple[dict[str, int], dict[str, int]]:
        """Each column's first line with a number, and its first with one outside 0 to 1."""
        numbered: dict[str, int] = {}
        rated: dict[str, int] = {}
        for line, cells in self.source.records():
            for header, position in self.source.columns.items():
                if header not in rated and (readings := number_readings(cells[position].strip())):
                    numbered.setdefault(header, line)
                    if not any(0 <= value <= 1 for value in readings.values()):
                        rated[header] = line
        return numbered, rated

    def decimal_mark(self, text: str, header: str) -> DecimalMark:
        """Choose the decimal mark for a cell such as 1,234, which could also be thousands."""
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
        """Choose between day first and month first, by the option or the column's other cells."""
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
