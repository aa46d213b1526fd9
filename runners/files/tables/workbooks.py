"""One sheet of an xlsx workbook, streamed."""

import re
import warnings
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.archives import require_values, zip_members
from evalledger.runners.files.tables.layout import find_header, header_key
from evalledger.runners.files.tables.sources import Grid, Numeral
from evalledger.runners.files.text import empty

MAX_UNPACKED_BYTES = 1_000_000_000
MAX_ROWS = 1_048_576

_AS_CSV = "Save the table as CSV."
_PADDED = re.compile("00+")

# They concern styles and extensions that would be lost on saving, and nothing is saved.
warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")


class Worksheet(Grid):
    """The named sheet of a workbook, or else its one sheet with data."""

    def __init__(self, path: Path, name: str | None, expected: Collection[str]) -> None:
        self.path = path
        _check_archive(path)
        with _workbook(path) as book:
            sheet = _choose(book, name, expected, path)
            self.title: str = sheet.title
            rows = ((line, [_text(cell) for cell in row]) for line, row in _rows(sheet))
            first = find_header(rows, expected)
        if first is None:
            raise BadInput(f"{path}: the sheet {self.title!r} is empty. Name another with --sheet.")
        self._first = first
        super().__init__(path)

    def _parsed(self) -> Iterator[tuple[int, list[str]]]:
        with _workbook(self.path) as book, closing(self._formulas()) as formulas:
            for line, row in _rows(book[self.title]):
                if line < self._first:
                    continue
                # A formula without a saved result looks like a blank cell that has a style.
                if blanks := [n for n, cell in enumerate(row) if _is_unset(cell)]:
                    written = next(cells for number, cells in formulas if number == line)
                    if unsaved := [written[n] for n in blanks if written[n].data_type == "f"]:
                        raise BadInput(
                            f"{self.path}, cell {unsaved[0].coordinate}: this formula has no saved "
                            "result. Open the workbook in a spreadsheet program and save it."
                        )
                yield line, [_text(cell) for cell in row]

    def _formulas(self) -> Generator[tuple[int, Any], None, None]:
        with _workbook(self.path, results=False) as book:
            yield from _rows(book[self.title])


@contextmanager
def _understood(path: Path) -> Iterator[None]:
    try:
        yield
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise.
        raise BadInput(
            f"{path}: this workbook is damaged ({str(error)[:100]}). Save it again as .xlsx or CSV."
        ) from None


def _check_archive(path: Path) -> None:
    with _understood(path), ZipFile(path) as archive:
        if not any(re.fullmatch(r"xl/workbook\d*\.xml", name) for name in archive.namelist()):
            raise BadInput(
                f"{path}: this ZIP archive is not an xlsx workbook. Save the table as .xlsx or "
                "CSV, or unpack the archive."
            )
        members = zip_members(path, archive, _AS_CSV, MAX_UNPACKED_BYTES)
        require_values(path, _elements(archive, members), _AS_CSV)


def _elements(archive: ZipFile, members: Collection[str]) -> Iterator[int]:
    """How many XML elements there are, a piece at a time."""
    for member in members:
        with archive.open(member) as file:
            while piece := file.read(2**20):
                yield piece.count(b"<") - piece.count(b"</")


@contextmanager
def _workbook(path: Path, results: bool = True) -> Iterator[Any]:
    # Given a name, openpyxl would go by its extension.
    with (
        _understood(path),
        path.open("rb") as file,
        closing(load_workbook(file, read_only=True, data_only=results, keep_links=False)) as book,
    ):
        yield book


def _choose(book: Any, name: str | None, expected: Collection[str], path: Path) -> Any:
    sheets = book.worksheets
    if name is not None:
        found = [
            each for each in sheets if each.title.strip().casefold() == name.strip().casefold()
        ]
        if not found:
            titles = ", ".join(repr(sheet.title) for sheet in sheets)
            raise BadInput(f"{path}: no sheet is called {name!r}. Give --sheet one of {titles}.")
        return next((sheet for sheet in found if sheet.title == name), found[0])
    filled = [sheet for sheet in sheets if _holds_data(sheet)]
    filled = [sheet for sheet in filled if sheet.sheet_state == "visible"] or filled
    if len(filled) > 1:
        filled = [sheet for sheet in filled if not _is_notes(sheet, expected)] or filled
    if len(filled) > 1:
        raise BadInput(
            f"{path}: several sheets hold data ({', '.join(repr(s.title) for s in filled)}). "
            "Save one as a file of its own or, for `import`, name it with --sheet NAME."
        )
    if not filled:
        raise empty(path)
    return filled[0]


def _holds_data(sheet: Any) -> bool:
    return any(_text(cell).strip() for _, row in _rows(sheet) for cell in row)


def _is_notes(sheet: Any, expected: Collection[str]) -> bool:
    """Lines of text, none of which could be a header."""
    known = {header_key(name) for name in expected}
    for _, row in _rows(sheet):
        cells = [text for cell in row if (text := _text(cell)).strip()]
        if len(cells) > 1 or any(isinstance(c, Numeral) or header_key(c) in known for c in cells):
            return False
    return True


def _rows(sheet: Any) -> Iterator[tuple[int, Any]]:
    # Some programs declare too small a range, and the rows outside it would be lost.
    sheet.reset_dimensions()
    for line, row in enumerate(sheet.iter_rows(), 1):
        if line > MAX_ROWS:
            raise ValueError(f"a sheet has at most {MAX_ROWS:,} rows")
        yield line, row


def _is_unset(cell: Any) -> bool:
    return cell.value is None and cell is not EMPTY_CELL and cell.data_type == "n"


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return re.sub("\r\n?", "\n", unescape(value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        if abs(value) < 1e15 and value == int(value):
            width = len(cell.number_format) if _PADDED.fullmatch(cell.number_format) else 0
            return Numeral(str(int(value)).zfill(width))
        return Numeral(value)
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return value.isoformat() if isinstance(value, date | time) else str(value)
