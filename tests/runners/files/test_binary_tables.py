import zipfile
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.tables import parquet
from evalledger.runners.files.tables.table import open_table


@pytest.fixture
def save(tmp_path):
    """The name has no extension, since a table is recognised by its content."""

    def save(change=lambda book: None, **sheets):
        book = Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        change(book)
        book.save(tmp_path / "table")
        return tmp_path / "table"

    return save


def texts(table):
    return [[row.text(header) for header in table.headers] for row in table.rows()]


def rewrite(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in data for data in members.values())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(old, new))


def test_typed_cells_under_a_title(save):
    def pad(book):
        book["data"]["B6"].number_format = "000"

    rows = [
        ["Ratings"],
        [],
        [None, "id", "score", "ok", "time", "text"],
        [0, "007", 1.234, True, date(2026, 3, 4), "a_x000D_\nb"],
        [],
        [1, 8, "0,5", False, datetime(2026, 3, 4, 15, 30)],
    ]
    table = open_table(save(pad, data=rows), decimal="comma", date_order="dmy")
    assert [
        (r.line, r.name("id"), r.number("score"), r.flag("ok"), r.time("time"), r.text("text"))
        for r in table.rows()
    ] == [
        (4, "007", 1.234, True, datetime(2026, 3, 4, tzinfo=UTC), "a\nb"),
        (6, "008", 0.5, False, datetime(2026, 3, 4, 15, 30, tzinfo=UTC), None),
    ]


def test_one_of_several_sheets_is_named(save):
    def hide(book):
        book["April"].sheet_state = "hidden"

    sheets = {"March": [["a"], [1]], "April": [["a"], [2]]}
    with pytest.raises(BadInput, match=r"several sheets hold data \('March', 'April'\).*--sheet"):
        open_table(save(**sheets))
    assert texts(open_table(save(**sheets), sheet="april")) == [["2"]]
    assert texts(open_table(save(hide, **sheets))) == [["1"]]
    assert texts(open_table(save(Notes=[["Read me"], ["Draft"]], May=[["a"], [3]]))) == [["3"]]
    with pytest.raises(BadInput, match="no sheet is called 'May'"):
        open_table(save(**sheets), sheet="May")


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (["b", "=1+1"], "cell B3: this formula has no saved result"),
        (["b", "#DIV/0!"], "line 3, column 'x': '#DIV/0!' is not a finite number"),
        (["b", date(2026, 4, 5)], "'2026-04-05' is not a finite number"),
        (["Total", 1], "looks like a summary"),
        (["b", 1, "stray"], "line 3: this row has more cells"),
    ],
)
def test_cells_that_would_give_a_wrong_figure(save, last, message):
    path = save(data=[["id", "x"], ["a", 1], last])
    with pytest.raises(BadInput, match=message):
        [row.number("x") for row in open_table(path, expected=["id"]).rows()]


def test_a_formula_is_its_saved_result_and_a_styled_blank_is_blank(save):
    def style(book):
        book["data"]["B3"].number_format = "0.0"

    path = save(style, data=[["id", "x"], ["a", "=1+1"], ["b"]])
    rewrite(path, b"<v />" if b"<v />" in sheet_of(path) else b"<v></v>", b"<v>2</v>")
    assert texts(open_table(path)) == [["a", "2"], ["b", None]]


def sheet_of(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("xl/worksheets/sheet2.xml")


def test_rows_outside_the_declared_range_are_read(save):
    path = save(data=[["id", "x"], ["a", 1], ["b", 2]])
    rewrite(path, b'ref="A1:B3"', b'ref="A1:A2"')
    assert texts(open_table(path)) == [["a", "1"], ["b", "2"]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"</sheetData>", b"<", "damaged"),
        (b'<row r="2"', b'<row r="99999999999"', "at most 1,048,576 rows"),
        (b"</sheetData>", 30_000_000, "unpacks to 60 MB, and the limit .* is 50 MB"),
    ],
)
def test_broken_and_oversized_workbooks(save, old, new, message):
    path = save(data=[["id"], ["a"]])
    rewrite(path, old, b" " * new + old if isinstance(new, int) else new)
    with pytest.raises(BadInput, match=message):
        texts(open_table(path))


def test_parquet(tmp_path, monkeypatch):
    path = tmp_path / "table"
    moment = datetime(2026, 3, 4, 15, 30, tzinfo=timezone(timedelta(hours=2)))
    columns = {
        "id": pa.array(["007", None, "b"]).dictionary_encode(),
        "x": pa.array([1.234, None, float("nan")], pa.float32()),
        "exact": [Decimal("1.50"), None, None],
        "ok": [True, None, False],
        "time": pa.array([moment, None, None], pa.timestamp("ns", "+02:00")),
        "turns": [[{"a": 1}, {"b": "x"}], None, []],
        "__index_level_0__": [0, 1, 2],
    }
    pq.write_table(pa.table(columns), path, row_group_size=2)
    table = open_table(path, decimal="comma")
    first, last = table.rows()
    assert table.headers == tuple(columns)[:-1]
    assert (first.name("id"), first.number("x"), first.number("exact")) == ("007", 1.234, 1.5)
    assert (first.time("time"), first.value("turns")) == (moment, [{"a": 1}, {"b": "x"}])
    assert (last.line, last.text("x"), last.flag("ok")) == (3, None, False)
    monkeypatch.setattr(parquet, "MAX_GROUP_BYTES", 10)
    with pytest.raises(BadInput, match="smaller row groups"):
        open_table(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(BadInput, match="this Parquet file cannot be read"):
        open_table(path)
