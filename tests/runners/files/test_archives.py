"""A small compressed file is read or refused within 1.5 GB, whatever it unpacks to."""

import json
import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from evalledger.runners.files.tables.table import open_table
from evalledger.runners.intake import import_paths

HEADER = {"eval": {"run_id": "r", "task": "t", "model": "m", "created": "2026-01-05T10:00:00"}}
LIMIT = "the limit for a file of its size"


def capped(*arguments):
    command = ["bash", "-c", 'ulimit -v 1500000; exec "$@"', "bash", sys.executable, *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


def refusal(path):
    done = capped("-m", "evalledger.cli", "import", path, "--ledger", path.parent / "ledger.db")
    assert done.returncode == 2, done.stderr
    assert path.stat().st_size < 300_000
    return " ".join(done.stderr.split())


def write_log(path, megabytes, filling, quote=b""):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("header.json", json.dumps(HEADER))
        with file.open("samples/1.json", "w") as member:
            member.write(b'{"id": 1, "metadata": {"a": [' + quote)
            for _ in range(megabytes):
                member.write(filling * (10**6 // len(filling)))
            member.write(b"0" + quote + b"]}}")
    return path


@pytest.mark.parametrize(("megabytes", "filling"), [(255, b"{},"), (48, b"[[]],")])
def test_an_inspect_log(tmp_path, megabytes, filling):
    assert LIMIT in refusal(write_log(tmp_path / "log.eval", megabytes, filling))


def test_commas_in_a_logs_text_are_not_values(tmp_path):
    path = write_log(tmp_path / "log.eval", 10, rb"a, \"b\", {", quote=b'"')
    assert [run.episodes for run in import_paths(tmp_path / "ledger.db", [path])] == [1]


@pytest.mark.parametrize(
    ("member", "before", "element"),
    [("xl/styles.xml", b"</cellXfs>", b"<xf/>"), ("xl/worksheets/sheet1.xml", b"</row>", b"<c/>")],
)
def test_a_workbook(tmp_path, member, before, element):
    book, path = Workbook(), tmp_path / "table.xlsx"
    book.active.append(["score"])
    book.save(path)
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    members[member] = members[member].replace(before, element * 9_000_000 + before)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in members.items():
            file.writestr(name, data)
    assert LIMIT in refusal(path)


def repeated(text, times):
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int8()), times), [text])


def one_list(values):
    return pa.ListArray.from_arrays([0, len(values)], values)


def write_parquet(path, column):
    pq.write_table(pa.table({"response": column}), path, compression="zstd", store_schema=False)
    return path


@pytest.mark.parametrize(
    ("column", "limit"),
    [
        (lambda: ["a" * 60_000_000], LIMIT),
        (lambda: one_list(pa.repeat(True, 5_000_000)), LIMIT),
        (lambda: one_list(repeated("a" * 100_000, 100_000)), "limit of 256 MB"),
    ],
    ids=["text", "list", "list of one text"],
)
def test_a_parquet_file(tmp_path, column, limit):
    assert limit in refusal(write_parquet(tmp_path / "table.parquet", column()))


def test_a_long_text_that_parquet_rows_share_is_streamed(tmp_path):
    path = write_parquet(tmp_path / "table.parquet", repeated("a" * 4_000_000, 256))
    count = (
        "import sys, pathlib; from evalledger.runners.files.tables.parquet import Parquet;"
        "print(sum(len(row[0]) for _, row in Parquet(pathlib.Path(sys.argv[1])).records()))"
    )
    assert capped("-c", count, path).stdout == f"{4_000_000 * 256}\n"


def test_parquet_with_one_long_text_beside_long_lists_and_maps_is_read(tmp_path):
    columns = {
        "a.b": ["a" * 1_000_000, "b"],
        "tokens": [["x"] * 2000, None],
        "tags": pa.array([None, [("k", "v")]], pa.map_(pa.string(), pa.string())),
        "turns": [[], [{"role": "user", "n": 1}]],
        "score": [1, 0],
    }
    pq.write_table(pa.table(columns), tmp_path / "table.parquet")
    assert [row.number("score") for row in open_table(tmp_path / "table.parquet").rows()] == [1, 0]
