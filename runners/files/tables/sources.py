"""What every table format gives (headers, and rows of raw cells), and the formats of text."""

import csv
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.json import loads, parse_json, require_size
from evalledger.runners.files.tables.layout import find_layout, header_key
from evalledger.runners.files.text import MAX_LINE_CHARACTERS, empty, lines_of
from evalledger.runners.files.yaml.tree import safe_key

MAX_COLUMNS = 20_000

_SAMPLE_CHARACTERS = 1_000_000
_SAMPLE_LINES = 5_000
_UNNAMED = re.compile(r"(Unnamed: [0-9.]+)?")
_FENCE = "```"


class Numeral(str):
    """A number that its format marks as one, kept as it was typed."""

    __slots__ = ()


class Nested(str):
    """A list or an object, as JSON text."""

    __slots__ = ()


class Source(Protocol):
    """A table in any format: its headers, and its rows as text."""

    columns: dict[str, int]  # each header, and its position among a record's cells
    width: int  # a record's cells, with those of unnamed columns
    separator: str

    def records(self) -> Iterator[tuple[int, Sequence[str]]]:
        """Each row's first line and its cells, read afresh from the file."""


def open_text(path: Path, encoding: str, expected: Collection[str]) -> Source:
    """Open a text file as JSON or as delimited text, by its name and its first lines."""
    sample: list[str] = []
    size = 0
    with closing(lines_of(path, encoding)) as lines:
        for line in islice(lines, _SAMPLE_LINES):
            sample.append(line[:_SAMPLE_CHARACTERS])
            if (size := size + len(line)) > _SAMPLE_CHARACTERS:
                break
    named = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    start = "".join(sample)
    if re.match(r"\s*\[" if named else r'\s*\[\s*\{\s*"', start):
        return JsonArray(path, encoding)
    if named or re.match(r'\s*(```\w*\s*)?\{\s*"', start):
        return JsonLines(path, encoding)
    return Delimited(path, encoding, sample, expected)


def add_header(name: str, seen: dict[str, str], where: str) -> None:
    """Add a header to those `seen`, refusing a duplicate or one too many."""
    key = header_key(name)
    if key in seen:
        raise BadInput(
            f"{where}: the columns {safe_key(seen[key])!r} and {safe_key(name)!r} have the same "
            "name. Rename or remove one, and check that the table has a header."
        )
    if len(seen) == MAX_COLUMNS:
        raise BadInput(f"{where}: more than the limit of {MAX_COLUMNS:,} columns. Remove some.")
    seen[key] = name


class Grid(ABC):
    """Rows of cells under a header row, as delimited text and spreadsheets have them."""

    separator = ""
    _stray_hint = "Clear the cell, or give its column a name."

    def __init__(self, path: Path) -> None:
        self.path = path
        line, cells = next(self._parsed())
        self.header_line = line
        names = [cell.strip() for cell in cells]
        self.columns = {name: n for n, name in enumerate(names) if not _UNNAMED.fullmatch(name)}
        self.width = max((n for n, name in enumerate(names, 1) if name), default=0)
        self.names: dict[str, str] = {}
        for name in names:
            if name in self.columns:
                add_header(name, self.names, f"{path}, line {line}")
        if not self.columns:
            raise BadInput(f"{path}, line {line}: no column has a name. Add a header row.")

    @abstractmethod
    def _parsed(self) -> Iterator[tuple[int, list[str]]]:
        """Each row and its first line, from the header on."""

    def records(self) -> Iterator[tuple[int, Sequence[str]]]:
        width, positions = self.width, list(self.columns.values())
        suspects = {"", _FENCE, *(name.casefold() for name in self.columns)}
        for line, cells in islice(self._parsed(), 1, None):
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            elif len(cells) > width and "".join(cells[width:]).strip():
                raise BadInput(
                    f"{self.path}, line {line}: this row has more cells than the {width} of the "
                    f"header on line {self.header_line}. {self._stray_hint}"
                )
            # One cell clears nearly every row of being blank, a header or a Markdown fence.
            lead = cells[positions[0]].strip().casefold()
            if lead in suspects or lead[0] == "\ufeff":
                named = [cells[position] for position in positions]
                if "".join(named).strip() in ("", _FENCE) or self._repeats_header(named, line):
                    continue
            yield line, cells

    def _repeats_header(self, cells: Iterable[str], line: int) -> bool:
        keys = [header_key(cell).strip('"') for cell in cells]
        if len(keys) == 1 or set(keys) != self.names.keys():
            return False
        if keys != list(self.names):
            raise BadInput(
                f"{self.path}, line {line}: the header is repeated with its columns in another "
                "order. Split the file here, or put the columns in one order."
            )
        return True


class Delimited(Grid):
    """A CSV file, or one with another separator."""

    def __init__(
        self, path: Path, encoding: str, sample: list[str], expected: Collection[str]
    ) -> None:
        # The csv module has only this process-wide setting, so it is raised and never lowered.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        layout = find_layout(sample, expected)
        if layout is None:
            raise empty(path)
        self.encoding, self.layout = encoding, layout
        self.separator = layout.separator
        self._stray_hint = (
            f"Put quotes around a cell that holds {self.separator!r}, or give every column a name."
        )
        super().__init__(path)

    def _parsed(self) -> Iterator[tuple[int, list[str]]]:
        line = first = self.layout.header_line
        with closing(lines_of(self.path, self.encoding)) as lines:
            reader = csv.reader(
                islice(lines, first - 1, None),
                delimiter=self.separator,
                skipinitialspace=self.layout.spaced,
                strict=True,
            )
            try:
                for cells in reader:
                    yield line, cells
                    line = first + reader.line_num
            except csv.Error as error:
                cause = "a quoted cell in this row is not closed, or has text after its last quote"
                if "field limit" in str(error):
                    cause = f"a quoted cell runs past {MAX_LINE_CHARACTERS:,} characters"
                raise BadInput(
                    f"{self.path}, line {line}: {cause}. Put quotes around the whole cell, and "
                    'write each quote inside it as "".'
                ) from None


class JsonLines:
    """A file with one JSON object on each line."""

    separator = ""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding = path, encoding
        self.columns: dict[str, int] = {}
        names: dict[str, str] = {}
        # A key may first appear on the last line.
        for line, cells in self._parsed():
            for name in cells:
                if name and name not in self.columns:
                    add_header(name, names, f"{path}, line {line}")
                    self.columns[name] = len(self.columns)
        if not self.columns:
            raise empty(path)
        self.width = len(self.columns)

    def records(self) -> Iterator[tuple[int, Sequence[str]]]:
        for line, cells in self._parsed():
            if any(cell.strip() for cell in cells.values()):
                yield line, [cells.get(name, "") for name in self.columns]

    def _texts(self) -> Iterable[tuple[int, str]]:
        """Each row's first line and its JSON."""
        return enumerate(lines_of(self.path, self.encoding), 1)

    def _parsed(self) -> Iterator[tuple[int, dict[str, str]]]:
        for line, text in self._texts():
            if text.isspace() or not text or text.startswith(_FENCE):
                continue
            try:
                cells = _json_cells(text.removeprefix("\ufeff"))
            except json.JSONDecodeError as error:
                raise BadInput(
                    f"{self.path}, line {line}, column {error.pos + 1}: not valid JSON "
                    f"({error.msg}). {_ONE_OBJECT}"
                ) from None
            except ValueError as error:
                raise BadInput(f"{self.path}, line {line}: {error}") from None
            yield line, cells


class JsonArray(JsonLines):
    """One JSON array with an object for each row. It is held in memory."""

    def __init__(self, path: Path, encoding: str) -> None:
        require_size(path.stat().st_size, path)
        text = "".join(lines_of(path, encoding))
        count = len(parse_json(text, path))
        self._rows: list[tuple[int, str]] = []
        decoder, line, start, end = json.JSONDecoder(), 1, 0, text.index("[") + 1
        for _ in range(count):
            previous, start = start, next(_VALUE.finditer(text, end)).start()
            line += text.count("\n", previous, start)
            _, end = decoder.raw_decode(text, start)
            self._rows.append((line, text[start:end]))
        super().__init__(path, encoding)

    def _texts(self) -> Iterable[tuple[int, str]]:
        return self._rows


_VALUE = re.compile(r"[^\s,]")
_ONE_OBJECT = 'Write one whole object on each line, such as {"id": "a"}.'


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        last = {key: n for n, (key, _) in enumerate(pairs)}
        key = next(key for n, (key, _) in enumerate(pairs) if last[key] != n)
        raise ValueError(f"the key {safe_key(key)!r} is given twice. Remove one.")
    return found


_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique, parse_int=Numeral, parse_float=Numeral, parse_constant=Numeral
)


def _json_cells(text: str) -> dict[str, str]:
    record = loads(text, _DECODER.decode)
    if not isinstance(record, dict):
        raise ValueError(f"this is not a JSON object. {_ONE_OBJECT}")
    cells = _unique([(key.strip(), _json_cell(value)) for key, value in record.items()])
    if "\\u" in text and re.search("[\ud800-\udfff]", "".join(cells)):
        raise ValueError("a \\u escape in a key is half of a character. Complete it or remove it.")
    return cells


def _json_cell(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else (str if isinstance(value, bool) else Nested)(_dumped(value))


def _dumped(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_dumped, value))}]"
    if isinstance(value, dict):
        pairs = (f"{_dumped(key)}: {_dumped(entry)}" for key, entry in value.items())
        return f"{{{', '.join(pairs)}}}"
    return value if isinstance(value, Numeral) else json.dumps(value, ensure_ascii=False)
