import csv
import io
import tracemalloc
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalledger.ledger.errors import BadInput
from evalledger.runners.files import text as files
from evalledger.runners.files.tables.table import open_table


@pytest.fixture
def table(tmp_path):
    def table(content, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(path, **options)

    return table


@pytest.fixture
def column(table):
    def column(kind, cells, separator="\t", beside="a", **options):
        text = f"id{separator}x\n" + "".join(f'"{beside}"{separator}"{c}"\n' for c in cells)
        return [getattr(row, kind)("x") for row in table(text, **options).rows()]

    return column


def texts(table):
    return [[row.text(header) for header in table.headers] for row in table.rows()]


CLEAN = "item,judge,score\n007,NA,4.5\nb,north,3\n"
SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": 'Item, "Judge", SCORE \n007, "NA", 4.5\nb, north, 3',
    "blank rows": "\n,,\n" + CLEAN.replace("\n", "\n\n , ,\n"),
    "title": "Ratings\n" + CLEAN,
    "padded title": "Ratings,,\nExported,2026-01-02,\n,,\n" + CLEAN,
    "title with a comma": "Ratings, March\n" + CLEAN,
    "title with another separator": "Ratings, March\n" + CLEAN.replace(",", ";"),
    "title that is a header's name": "Score\n" + CLEAN,
    "index columns": ",Unnamed: 0,item,judge,score\n0,0,007,NA,4.5\n1,1,b,north,3\n2,2,,,\n",
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "repeated header": CLEAN.replace("b,", "\ufeffitem,judge,score\nb,"),
    "markdown block": f"```csv\n{CLEAN}```\n",
    "fenced jsonl": '```jsonl\n{"item":"007","judge":"NA","score":4.5}\n'
    '{"score":3,"item":"b","judge":"north"}\n```\n',
    "jsonl": '{"item":"007","judge":"NA","score":4.5}\n\n{"score":3,"item":"b","judge":"north"}',
}


@pytest.mark.parametrize("expected", [(), ("score",), ("item", "score", "other")])
@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_read_as_the_clean_one(table, form, expected):
    opened = table(SAVED[form], expected=expected)
    assert [header.lower() for header in opened.headers] == ["item", "judge", "score"]
    item, judge, score = opened.headers
    for _ in range(2):
        rows = [(row.name(item), row.name(judge), row.number(score)) for row in opened.rows()]
        assert rows == [("007", "NA", 4.5), ("b", "north", 3.0)]


CELL = st.text(' ab,;|\t"\n1.', max_size=8).map(lambda text: text + "z")


@given(
    rows=st.lists(st.lists(CELL, min_size=3, max_size=3), max_size=6),
    separator=st.sampled_from(",;\t|"),
    expected=st.sampled_from([(), ("one",)]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator, expected):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["one", "two", "three"], *rows])
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.getvalue().encode())
    assert texts(open_table(path, expected=expected)) == rows


def test_rows_know_their_first_line_and_keep_their_text(table):
    opened = table(f'Title\r\n\r\nid,Long_Text\r\na," x\r\n\r\n""y"""\r\nb,{"z" * 200_000}\r\nc')
    assert [row.line for row in opened.rows()] == [4, 7, 8]
    assert next(opened.rows()).where == f"{opened.path}, line 4"
    assert texts(opened) == [["a", ' x\n\n"y"'], ["b", "z" * 200_000], ["c", None]]
    assert (opened.find("long text"), opened.find("text")) == ("Long_Text", None)


def test_one_column(table):
    cells = [["Hi, you"], ["a; b"], ["prompt"], ["c, d"]]
    body = 'prompt\nHi, you\na; b\nprompt\n"c, d"\n'
    assert texts(table(body)) == texts(table("Title\n" + body, expected=["prompt"])) == cells
    assert [row.number("x") for row in table("x\n4,5\n3,5\n").rows()] == [4.5, 3.5]


def test_a_cell_that_is_a_known_name_does_not_make_a_header(table):
    opened = table("who,what\na,b\nscore,c\n", expected=["score"])
    assert texts(opened) == [["a", "b"], ["score", "c"]]


def test_an_item_may_be_called_sum(table):
    assert texts(table("id,x,n\nsum,Add them,1\n")) == [["sum", "Add them", "1"]]


def test_json_lines(table):
    text = '{"id": 1.10, "x": 1.234, "ok": true}\n{"id": null, "turns": ["a", {"n": 1.50}]}\n'
    opened = table(text, "t.jsonl", decimal="comma")
    first, second = opened.rows()
    assert opened.headers == ("id", "x", "ok", "turns")
    assert (first.value("id"), first.number("x"), first.flag("ok")) == ("1.10", 1.234, True)
    assert type(first.text("id")) is str
    assert (second.text("id"), second.number("x")) == (None, None)
    assert second.value("turns") == ["a", {"n": 1.5}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,A\n1,2,3\n", "line 1: the columns 'a' and 'A' have the same name"),
        ("a,b\n1,2\n3,4,5\n", "line 3: this row has more cells"),
        ("a,b\n1,2,5\n3,4,5\n6,7,5\n", "line 2: this row has more cells"),
        ("a,b\nx,hi, you\ny,so, long\n", "line 2: this row has more cells"),
        ("a,b,\n1,2,3\n", "line 2: this row has more cells"),
        ('a,b\n1,"x\n2,y\n', "line 2: a quoted cell in this row is not closed"),
        ('a,b\n1,"x\n2,"y"\n', "line 2: a quoted cell in this row is not closed"),
        ("a,b\n1,2\nb,a\n2,1\n", "line 3: the header is repeated with its columns in another"),
        ("a,b\n1,2\n3,café\n".encode("cp1252"), "line 3: this is not utf-8 text.*--encoding"),
        pytest.param(b"a,b\n" + b"1,2\n" * 9000 + b"3,\xe9\n", "line 9002: this is not", id="far"),
        ("a,b\n".encode("utf-16-le"), "line 1: holds a NUL character.*--encoding"),
        ("a,b,c\nx,y,1\nTotal,,1\n\n", "line 3: this row, 'Total', looks like a summary"),
        ("", "the file is empty"),
        ("\n,,\n", "the file is empty"),
        ('{"a": 1}\n{"a": \n', "line 2, column 8: not valid JSON"),
        ('{"a": 1}\n[1]\n', "line 2: this is not a JSON object"),
        ('{"a": 1, "a": 2}\n', "line 1: the key 'a' is given twice"),
        ('{"\\ud83d": "a"}\n', "line 1: .* half of a character"),
        pytest.param('{"a": ' + "[" * 110 + "]" * 110 + "}", "line 1: .* nested deep", id="deep"),
        pytest.param('{"a": ' + "[" * 100_000, "line 1: .* nested deep", id="deeper"),
        pytest.param(",".join(f"c{n}" for n in range(20_001)), "20,000 columns", id="wide"),
    ],
)
def test_broken_tables_are_refused(table, content, message):
    with pytest.raises(BadInput, match=rf"t\.csv.*{message}"):
        texts(table(content))


@pytest.mark.parametrize("name", ["t.json", "t.txt"])
def test_a_json_array_is_a_table(table, name):
    rows = table('\n[{"a": 1.10}, {"a": "],"},\n {\n"a": null, "b": 2}\n]', name).rows()
    assert [(row.line, row.text("a")) for row in rows] == [(2, "1.10"), (2, "],"), (3, None)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"a": 1},', "cut short"),
        ('[{"a": 1},\n2]', "line 2: this is not a JSON object"),
        ("[]", "empty"),
    ],
)
def test_a_json_array_without_whole_rows_is_refused(table, text, cause):
    with pytest.raises(BadInput, match=cause):
        table(text, "t.json")


def test_files_that_cannot_be_read(table, tmp_path, monkeypatch):
    with pytest.raises(BadInput, match="no such file"):
        open_table(tmp_path / "absent.csv")
    with pytest.raises(BadInput, match="or one with a password"):
        table(b"\xd0\xcf\x11\xe0\xa1", "t.xlsx")
    with pytest.raises(BadInput, match="no encoding is called 'ansi-ish'"):
        table(CLEAN, encoding="ansi-ish")
    monkeypatch.setattr(files, "MAX_LINE_CHARACTERS", 10)
    with pytest.raises(BadInput, match="line 1: longer than the limit"):
        table(CLEAN)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(table, encoding):
    assert texts(table("a,b\n1,café\n".encode(encoding), encoding=encoding)) == [["1", "café"]]


def test_numbers(column):
    spelled = {
        **dict.fromkeys(["", " ", "NA", "n/a", "NaN", "null", "#N/A"]),
        **{" 007 ": 7, "-.5": -0.5, "\u22122": -2, "1e-3": 0.001},
        **{"0,125": 0.125, "1,234.5": 1234.5, "1.234,5": 1234.5, "1\xa0234,5": 1234.5},
    }
    assert column("number", spelled) == list(spelled.values())
    assert column("number", ["Yes", "FALSE"]) == [1, 0]


@pytest.mark.parametrize("cell", ["inf", "1e999", "1_0", "4/5", "85%", "-", ".", "1,2,3", "4 5"])
def test_junk_is_not_a_number(column, cell):
    with pytest.raises(BadInput, match=r"line 3, column 'x': .* is not a finite number"):
        column("number", ["1", cell])


@pytest.mark.parametrize(
    ("cells", "options", "first"),
    [
        (["1,234", "0,5"], {}, 1.234),
        (["1,234", "0.5"], {}, 1234),
        (["1.234", "0,5"], {}, 1234),
        (["1.234"], {}, 1.234),
        (["-1.2345", "0,5"], {}, -1.2345),
        (["1,234"], {"decimal": "comma"}, 1.234),
        (["1,234"], {"decimal": "point"}, 1234),
        (["1,234"], {"separator": ";", "beside": "0,5"}, 1.234),
        (["1.234"], {"separator": ";", "beside": "0.5"}, 1.234),
        (["1,234"], {"separator": ",", "beside": "0.5"}, 1234),
    ],
)
def test_the_table_settles_its_decimal_mark(column, cells, options, first):
    assert column("number", cells, **options)[0] == first


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["1,234"], {}),
        (["1.234"], {"separator": ";"}),
        (["1.234", "0,5", "0.5"], {}),
        (["1.234"], {"separator": ",", "beside": "1,2"}),
        (["1,234"], {"separator": ";", "beside": "1.2"}),
        (["4,5"], {"decimal": "point"}),
        (["1.2345"], {"decimal": "comma"}),
    ],
)
def test_a_doubtful_decimal_mark_names_the_option(column, cells, options):
    with pytest.raises(BadInput, match=r"line 2, column 'x': .*--decimal"):
        column("number", cells, **options)


def test_flags(column):
    assert column("flag", ["yes", "TRUE", "1", "1.0", "Y"]) == [True] * 5
    assert column("flag", ["No", "false", "0", "n/a", ""]) == [False, False, False, None, None]
    with pytest.raises(BadInput, match="'2' is not a flag"):
        column("flag", ["2"])


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-14T15:30:00Z",
        "2026-03-14 17:30+02:00",
        "2026/3/14 15:30",
        "2026-03-14T15-30-00",
        "14.03.2026 15.30",
        "14.03.2026 15:30",
        "3/14/26 3:30 PM",
        "March 14, 2026 3:30pm",
        "14-Mar-26 15:30 UTC",
        "Sat, 14 Mar 2026 10:30:00 -0500",
        "14 Mar 2026 17:30 GMT+2",
        "20260314T153000",
        "1773502200",
        "1773502200000",
    ],
)
def test_times(column, cell):
    assert column("time", [cell, "NA"]) == [datetime(2026, 3, 14, 15, 30, tzinfo=UTC), None]


def test_the_whole_column_settles_day_and_month(column):
    assert column("time", ["03/04/2026", "13/04/2026"])[0] == datetime(2026, 4, 3, tzinfo=UTC)
    assert column("time", ["03/04/2026", "04/13/2026"])[0] == datetime(2026, 3, 4, tzinfo=UTC)
    assert [t.month for t in column("time", ["03/04/2026", "2026-03-04"], date_order="dmy")] == [
        4,
        3,
    ]
    assert column("time", ["04/04/2026"])[0].day == 4


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["03/04/2026"], {}, r"may be 2026-04-03 or 2026-03-04.*--date-order dmy\|mdy"),
        (["03/04/2026", "13/04/2026", "04/13/2026"], {}, "both orders"),
        (["13/04/2026"], {"date_order": "mdy"}, "does not fit --date-order mdy"),
        (["2026-03-04 10:00 CST"], {}, "names its time zone"),
        *(
            ([cell], {}, "not a full date")
            for cell in ("March 2026", "4 March", "15:30", "46085", "2026-13-04", "03 04 2026")
        ),
    ],
)
def test_doubtful_times_are_refused(column, cells, options, message):
    with pytest.raises(BadInput, match=f"line 2, column 'x': .*{message}"):
        column("time", cells, **options)


def test_rows_are_streamed(table):
    opened = table("id,text\n" + f"a,{'x' * 1000}\n" * 5000)
    tracemalloc.start()
    count = sum(1 for _ in opened.rows())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 5000
    assert peak < 500_000


@pytest.mark.parametrize("name", ["ratings/hanna_human_long.csv", "drift/LEETCODE_EASY_EVAL.csv"])
def test_public_tables_read_as_the_csv_module_reads_them(public_data, name):
    opened = open_table(public_data / name)
    with opened.path.open(encoding="utf-8") as file:
        expected = [
            [row[h].strip() or None for h in opened.headers] for row in csv.DictReader(file)
        ]
    assert [[row.name(h) for h in opened.headers] for row in opened.rows()] == expected
