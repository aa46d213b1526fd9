"""Which separator a delimited file uses, and which of its first rows is the header."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple
from unicodedata import normalize

SEPARATORS = ",;\t|"
# A file of one column is split on a character that no readable file holds.
NO_SEPARATOR = "\0"
MAX_TITLE_ROWS = 30

_SAMPLE_ROWS = 2 * MAX_TITLE_ROWS
_DECLARED = re.compile(r'"?sep=([^"\n])"?[,;\t]*\s*', re.IGNORECASE)
_NUMBER = re.compile(r"\s*[-+]?[0-9][0-9.,]*\s*")


class Layout(NamedTuple):
    """A delimited file's separator, and the line of its header."""

    separator: str
    header_line: int
    # Typed by hand as `a, b, c`: the space belongs to the separator, not to the cell.
    spaced: bool


class _Row(NamedTuple):
    line: int
    cells: list[str]
    extent: int  # up to the last cell that holds something
    known: int  # cells that are expected header names
    numbers: int
    after_blank: bool


class _Candidate(NamedTuple):
    """The first lines, as they look under one separator."""

    separator: str
    header: _Row
    body: list[_Row]

    def alike(self) -> list[int]:
        return [row.line for row in self.body if len(row.cells) == len(self.header.cells)]

    def fit(self) -> tuple[float, ...]:
        header, share = self.header, len(self.alike()) / max(len(self.body), 1)
        splits = (header.extent > 1) + (len(header.cells) > 1)
        return header.known, splits, share, -header.line, header.extent

    def overrules(self, other: "_Candidate") -> bool:
        """Whether the other's header is just one of this table's rows."""
        return (
            self.header.extent > 1
            and self.header.known >= other.header.known
            and other.header.line in self.alike()
        )


def header_key(name: str) -> str:
    """What two spellings of one header have in common."""
    return re.sub(r"[\s_\-\ufeff]+", "", normalize("NFKC", name)).casefold()


def find_layout(lines: Sequence[str], expected: Collection[str]) -> Layout | None:
    """Find the layout that best fits a file's first lines, or None if they are all blank."""
    separators = SEPARATORS
    if lines and (declared := _DECLARED.fullmatch(lines[0])):
        separators, lines = declared[1], ["\n", *lines[1:]]
    known = {header_key(name) for name in expected}
    candidates = []
    for separator in separators:
        if rows := _described(_split(lines, separator), known):
            header, *body = rows[_header_index(rows) :]
            candidates.append(_Candidate(separator, header, body))
        else:
            return None
    sound = [each for each in candidates if not any(other.overrules(each) for other in candidates)]
    separator, header, _ = max(sound, key=_Candidate.fit)
    if len(header.cells) == 1:
        return Layout(NO_SEPARATOR, header.line, spaced=False)
    later = [cell for cell in header.cells[1:] if cell]
    return Layout(separator, header.line, bool(later) and all(c[0] == " " for c in later))


def find_header(rows: Iterable[tuple[int, list[str]]], expected: Collection[str]) -> int | None:
    """The header's line among rows that are already split, or None if they are all blank."""
    sample = _described(rows, {header_key(name) for name in expected})
    width = max((row.extent for row in sample), default=0)
    sample = [row._replace(cells=row.cells + [""] * (width - len(row.cells))) for row in sample]
    return sample[_header_index(sample)].line if sample else None


def _split(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _described(split: Iterable[tuple[int, list[str]]], known: set[str]) -> list[_Row]:
    rows: list[_Row] = []
    after_blank = False
    for line, cells in split:
        extent = max((n for n, cell in enumerate(cells, 1) if cell.strip()), default=0)
        if extent:
            names = {header_key(cell).strip('"') for cell in cells if len(cell) < 200}
            numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
            rows.append(_Row(line, cells, extent, len(names & known), numbers, after_blank))
        if len(rows) == _SAMPLE_ROWS:
            break
        after_blank = not extent
    return rows


def _header_index(rows: list[_Row]) -> int:
    best = 0
    for index in range(1, min(len(rows), MAX_TITLE_ROWS + 1)):
        if _is_title(rows[best], rows[index], rows[index + 1 :]):
            best = index
    return best


def _is_title(above: _Row, row: _Row, below: list[_Row]) -> bool:
    """Whether `row` is the header, and `above` only a title.

    Saying so wrongly would lose rows, while a title taken for the header ends in a refusal. So a
    row that is merely wider, as one with an unquoted separator is, does not qualify.
    """
    wider = row.extent > above.extent
    if row.known > above.known:
        return wider or above.extent == 1 or (row.known > 1 and not row.numbers)
    if row.known < above.known or not wider:
        return False
    if 2 * sum(len(each.cells) >= row.extent for each in below) <= len(below):
        return False
    if above.extent == 1:
        return row.numbers < row.extent
    if above.known or row.numbers:
        return False
    return row.after_blank or all(each.numbers for each in below)
