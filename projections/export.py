"""Tables as Arrow and Parquet, with their declared schemas."""

import json
from collections.abc import Callable, Iterator, Sequence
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

BATCH_ROWS = 16_384
# A batch ends with the row that takes its text past this many characters. Writing holds a few
# copies of it.
BATCH_BYTES = 8_000_000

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


def _batched(table: Table, query: Query) -> Iterator[list[tuple[Any, ...]]]:
    """Rows as tuples, in the order of the table's columns."""
    is_text = [column.kind == "text" for column in table.columns]
    batch: list[tuple[Any, ...]] = []
    size = 0
    for row in map(_values_of(table.names), table.source(query)):
        batch.append(row)
        size += sum(map(len, filter(None, compress(row, is_text))))
        if len(batch) == BATCH_ROWS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _batches(table: Table, query: Query, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for batch in _batched(table, query):
        arrays = list(map(_array, table.columns, zip(*batch, strict=True)))
        yield pa.record_batch(arrays, schema=schema)


def to_arrow(table: Table, query: Query) -> pa.Table:
    """A table's rows as an Arrow table, with their provenance."""
    schema = schema_of(table, provenance(query))
    return pa.Table.from_batches(_batches(table, query, schema), schema)


def export(query: Query, folder: Path, more: Sequence[Table] = ()) -> dict[Path, int]:
    """Writes every table as Parquet, and returns each file's rows. A failure mixes no exports."""
    metadata, written = provenance(query), {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".export-") as aside:
            for table in (*EXPORTED, *more):
                schema, path = schema_of(table, metadata), folder / f"{table.name}.parquet"
                written[path] = 0
                with pq.ParquetWriter(Path(aside, path.name), schema, compression="zstd") as file:
                    for batch in _batches(table, query, schema):
                        file.write_batch(batch)
                        written[path] += batch.num_rows
            for path in written:
                Path(aside, path.name).replace(path)
    except OSError as error:
        raise BadInput(f"Cannot write to {folder}: {error.strerror or error}.") from error
    return written
