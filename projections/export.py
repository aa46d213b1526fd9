"""Tables as Arrow and Parquet, with their declared schemas."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import compress
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from evalledger.ledger.errors import BadInput
from evalledger.projections.query import Query
from evalledger.projections.scoring.methods import PRESENT
from evalledger.projections.tables import EXPORTED
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.from_text import FromText, in_one_pass

BATCH_ROWS = 4096
# A batch ends with the row that takes its text past this many characters. Writing holds a few
# copies of it, for each of the tables that share a pass.
BATCH_BYTES = 2_000_000

_TYPES = {
    "text": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "flag": pa.bool_(),
    "time": pa.timestamp("us", tz="UTC"),
}


def provenance(query: Query) -> dict[str, str]:
    """The metadata by which an exported file can be traced back to its record."""
    used = {rules.label: rules for rules in map(query.rules_of, query.runs)}
    definitions = {label: rules.disclosed() for label, rules in used.items()}
    return {
        "evalledger.size": str(query.snapshot.size),
        "evalledger.root": query.snapshot.root().hex(),
        "evalledger.ledger": query.snapshot.id,
        "evalledger.format": str(query.snapshot.format),
        "evalledger.method_version": str(PRESENT.version),
        "evalledger.rules": json.dumps(definitions),
    }


def schema_of(table: Table, metadata: dict[str, str]) -> pa.Schema:
    fields = [
        pa.field(name, _TYPES[kind], metadata={"description": description})
        for name, kind, description in table.columns
    ]
    return pa.schema(fields, metadata=metadata)


def _array(column: Column, values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values, _TYPES[column.kind])
    except UnicodeEncodeError:
        # Arrow text is UTF-8, which has no lone surrogates: they are written as \uXXXX.
        escaped = [text and text.encode(errors="backslashreplace") for text in values]
        return pa.array(escaped, _TYPES[column.kind])


def _values_of(names: Sequence[str]) -> Callable[[Row], tuple[Any, ...]]:
    # With one name, `itemgetter` gives no tuple.
    return itemgetter(*names) if len(names) > 1 else lambda row: (row[names[0]],)


class _Batches:
    """Takes a table's rows, and hands them on as Arrow a batch at a time."""

    def __init__(
        self, table: Table, schema: pa.Schema, write: Callable[[pa.RecordBatch], object]
    ) -> None:
        self._columns, self._schema, self._write = table.columns, schema, write
        self._values = _values_of(table.names)
        self._is_text = [column.kind == "text" for column in table.columns]
        self._rows: list[tuple[Any, ...]] = []
        self._size = 0
        self.written = 0

    def add(self, rows: Iterable[Row]) -> None:
        for row in map(self._values, rows):
            self._rows.append(row)
            self._size += len("".join(filter(None, compress(row, self._is_text))))
            if len(self._rows) == BATCH_ROWS or self._size >= BATCH_BYTES:
                self.flush()

    def flush(self) -> None:
        if self._rows:
            arrays = list(map(_array, self._columns, zip(*self._rows, strict=True)))
            self.written += len(self._rows)
            self._rows, self._size = [], 0
            self._write(pa.record_batch(arrays, schema=self._schema))


def to_arrow(table: Table, query: Query) -> pa.Table:
    """A table's rows as an Arrow table, with their provenance."""
    schema, found = schema_of(table, provenance(query)), list[pa.RecordBatch]()
    batches = _Batches(table, schema, found.append)
    batches.add(table.source(query))
    batches.flush()
    return pa.Table.from_batches(found, schema)


def _write(query: Query, tables: Sequence[Table], folder: Path) -> dict[str, int]:
    """Writes the tables, and returns each file's rows. Those made of text share one pass."""
    metadata, written = provenance(query), {}

    @contextmanager
    def parquet(table: Table) -> Iterator[_Batches]:
        schema, path = schema_of(table, metadata), folder / f"{table.name}.parquet"
        with pq.ParquetWriter(path, schema, compression="zstd") as file:
            batches = _Batches(table, schema, file.write_batch)
            yield batches
            batches.flush()
        written[table.name] = batches.written

    for table in tables:
        if not isinstance(table.source, FromText):
            with parquet(table) as batches:
                batches.add(table.source(query))
    of_text = [(table, table.source) for table in tables if isinstance(table.source, FromText)]
    with ExitStack() as opened:
        files = [opened.enter_context(parquet(table)) for table, _ in of_text]
        for index, rows in in_one_pass(query, [source for _, source in of_text]):
            files[index].add(rows)
    return {f"{table.name}.parquet": written[table.name] for table in tables}


def export(query: Query, folder: Path, more: Sequence[Table] = ()) -> dict[Path, int]:
    """Writes every table as Parquet, and returns each file's rows. A failure mixes no exports."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".export-") as aside:
            files = _write(query, (*EXPORTED, *more), Path(aside))
            for name in files:
                Path(aside, name).replace(folder / name)
    except OSError as error:
        raise BadInput(f"Cannot write to {folder}: {error.strerror or error}.") from error
    return {folder / name: rows for name, rows in files.items()}
