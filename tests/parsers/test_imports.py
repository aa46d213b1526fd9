"""Logs and tables. What is accepted must also verify and give its tables."""

import csv
import io
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalledger.ledger.errors import BadInput
from evalledger.ledger.open import ledger_exists, open_snapshot
from evalledger.projections.audit.verify import check_integrity
from evalledger.projections.query import Query
from evalledger.projections.tables import TABLES
from evalledger.runners.intake import import_paths
from evalledger.runners.intake.logs import FORMATS
from parsers.inputs import as_json, as_lines, examples, garbled, spoiled
from parsers.logs import INSPECT_HEADER, INSPECT_SAMPLE, LOGS

HEADER = ["subject", "time", "item", "repeat", "judge", "score", "status", "response"]
GRID = [HEADER, *(["m", "2026-01-02", i, 1, j, 0.5, "ok", "A"] for i in "ab" for j in "xy")]
ROWS = [dict(zip(HEADER, row, strict=True)) for row in GRID[1:]]


def imported(files):
    """The rows of `runs`, or None for a refusal, which must have written nothing."""
    with TemporaryDirectory() as scratch:
        folder, ledger = Path(scratch, "logs"), Path(scratch, "ledger.db")
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        try:
            import_paths(ledger, [folder])
        except BadInput:
            assert not ledger_exists(ledger)
            return None
        with open_snapshot(ledger) as snapshot:
            assert not check_integrity(snapshot).faults
            names, query = ("runs", "scores", "claims", "messages"), Query(snapshot)
            return {name: list(TABLES[name].rows(query)) for name in names}["runs"]


def dump_of(name):
    return as_lines if name.endswith(".jsonl") else as_json


def files_of(kind):
    assert kind in LOGS, f"Add a sample of {kind} to parsers/logs.py."
    return {name: dump_of(name)(value) for name, value in LOGS[kind].items()}


def as_csv(grid):
    text = io.StringIO()
    rows = grid if isinstance(grid, list) else [grid]
    csv.writer(text).writerows(row if isinstance(row, list) else [row] for row in rows)
    return text.getvalue().encode(errors="surrogatepass")


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as file:
        for name, value in members.items():
            file.writestr(zipfile.ZipInfo(name), value, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def workbook():
    book = openpyxl.Workbook()
    for row in GRID:
        book.active.append(row)
    book.save(data := io.BytesIO())
    with zipfile.ZipFile(data) as file:
        # The properties hold the time of saving.
        return {name: file.read(name) for name in file.namelist() if "docProps" not in name}


def parquet():
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), data := io.BytesIO())
    return data.getvalue()


def in_one_member(members):
    return st.sampled_from(list(members)).flatmap(
        lambda name: garbled(members[name]).map(lambda data: zipped(members | {name: data}))
    )


ARCHIVE = {"header.json": as_json(INSPECT_HEADER), "samples/1.json": as_json(INSPECT_SAMPLE)}
BOOK = workbook()
FILES = {
    "t.csv": (as_csv(GRID), spoiled(GRID, as_csv)),
    "t.jsonl": (as_lines(ROWS), spoiled(ROWS, as_lines)),
    "t.xlsx": (zipped(BOOK), in_one_member(BOOK) | garbled(zipped(BOOK))),
    "t.parquet": (parquet(), garbled(parquet())),
    "log.eval": (zipped(ARCHIVE), in_one_member(ARCHIVE) | garbled(zipped(ARCHIVE))),
}
every_format = pytest.mark.parametrize("kind", [format.KIND for format in FORMATS])


@every_format
def test_the_sample_logs_are_valid(kind):
    (run,) = imported(files_of(kind))
    assert kind in run.values()


@pytest.mark.parametrize("name", FILES)
def test_the_sample_files_are_valid(name):
    assert imported({name: FILES[name][0]})


@every_format
@examples(25)
@given(data=st.data())
def test_logs(kind, data):
    files = files_of(kind)
    name = data.draw(st.sampled_from(list(files)))
    imported(files | {name: data.draw(spoiled(LOGS[kind][name], dump_of(name)))})


@pytest.mark.parametrize("name", FILES)
@examples(30)
@given(data=st.data())
def test_tables_and_archives(name, data):
    imported({name: data.draw(FILES[name][1])})
