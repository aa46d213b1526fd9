"""A Parquet file, streamed a few rows at a time."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.archives import require_bytes, require_values
from evalledger.runners.files.tables.sources import Nested, Numeral, add_header
from evalledger.runners.files.text import empty

MAX_GROUP_BYTES = 4_000_000_000

MAX_ROW_BYTES = 256_000_000

_BATCH_ROWS, _BATCH_BYTES = 256, 32_000_000
_AS_TEXT = "Save the table as CSV or JSON Lines."
_UNNAMED = re.compile(r"(__index_level_[0-9]+__|Unnamed: [0-9.]+)?")


class Parquet:
    """A Parquet file's cells as text, read within the limits on unpacking."""

    separator = ""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as file:
            names = [name.strip() for name in file.schema_arrow.names]
            groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
            largest = max((group.total_byte_size for group in groups), default=0)
        if largest > MAX_GROUP_BYTES:
            raise BadInput(
                f"{path}: a row group unpacks to more than the limit of "
                f"{MAX_GROUP_BYTES // 10**6:,} MB. Write the file with smaller row groups."
            )
        require_bytes(path, largest, _AS_TEXT)
        for group in groups:
            # Rows are streamed, but all the entries of a list are in one cell.
            require_values(path, (c.num_values - group.num_rows for c in _chunks(group)), _AS_TEXT)
        row_bytes = max((self._row_bytes(*each) for each in enumerate(groups)), default=0)
        if row_bytes > MAX_ROW_BYTES:
            raise BadInput(
                f"{path}: a row may unpack to more than the limit of {MAX_ROW_BYTES // 10**6:,} "
                f"MB. {_AS_TEXT}"
            )
        self._batch_rows = min(_BATCH_ROWS, _BATCH_BYTES // (row_bytes + 1) + 1)
        self.width = len(names)
        self.columns = {name: n for n, name in enumerate(names) if not _UNNAMED.fullmatch(name)}
        seen: dict[str, str] = {}
        for name in filter(self.columns.__contains__, names):
            add_header(name, seen, str(path))
        if not self.columns:
            raise empty(path)

    def _row_bytes(self, number: int, group: pq.RowGroupMetaData) -> int:
        """A text that rows share is stored once, and the declared size counts it only once."""
        shared = [
            chunk
            for chunk in _chunks(group)
            if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
        ]
        if not shared or not group.num_rows:
            return 0
        paths = [chunk.path_in_schema for chunk in shared]
        total = 0
        with self._opened(read_dictionary=paths) as file:
            for path, chunk in zip(paths, shared, strict=True):
                first = next(file.iter_batches(1, [number], [path], use_threads=False))
                sizes = (size for column in first.columns for size in _longest(column))
                total += max(sizes, default=0) * chunk.num_values // group.num_rows
        return total

    def records(self) -> Iterator[tuple[int, Sequence[str]]]:
        line = 0
        with self._opened() as file:
            for batch in file.iter_batches(self._batch_rows, use_threads=False):
                for cells in zip(*map(_cells, batch.columns), strict=True):
                    line += 1
                    if any(cells[n].strip() for n in self.columns.values()):
                        yield line, cells

    @contextmanager
    def _opened(self, read_dictionary: list[str] | None = None) -> Iterator[pq.ParquetFile]:
        try:
            with (
                self.path.open("rb") as stored,
                pq.ParquetFile(
                    stored, buffer_size=1 << 16, pre_buffer=False, read_dictionary=read_dictionary
                ) as file,
            ):
                yield file
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise BadInput(
                f"{self.path}: this Parquet file cannot be read ({str(error)[:150].strip()}). "
                "Write it again, or save the table as CSV."
            ) from None


def _chunks(group: pq.RowGroupMetaData) -> Iterator[pq.ColumnChunkMetaData]:
    return map(group.column, range(group.num_columns))


def _longest(column: pa.Array) -> Iterator[int]:
    """The length of the longest entry in each dictionary that the column holds."""
    if pa.types.is_dictionary(column.type):
        yield pc.max(pc.binary_length(column.dictionary)).as_py() or 0
    elif pa.types.is_struct(column.type):
        for field in column.flatten():
            yield from _longest(field)
    elif pa.types.is_nested(column.type):
        yield from _longest(column.values)


def _cells(column: pa.Array) -> list[str]:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        # Arrow spells a 32-bit 0.1 as 0.1, where Python would give 0.10000000149.
        spelled = column.cast(pa.string()).to_pylist()
        return ["" if text in (None, "nan") else Numeral(text) for text in spelled]
    if pa.types.is_timestamp(kind) and kind.tz:
        column = column.cast(pa.timestamp(kind.unit, "UTC"))
    if pa.types.is_temporal(kind) or pa.types.is_boolean(kind):
        column = column.cast(pa.string())
    return [_text(value) for value in column.to_pylist()]


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        return Nested(json.dumps(_without_nulls(value), ensure_ascii=False, default=_text))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return "" if value is None else str(value)


def _without_nulls(value: object) -> object:
    """A struct has every field in every row, so null stands for a key that was left out."""
    if isinstance(value, dict):
        return {key: _without_nulls(entry) for key, entry in value.items() if entry is not None}
    return [_without_nulls(entry) for entry in value] if isinstance(value, list) else value
