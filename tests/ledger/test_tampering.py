"""Every change to a stored ledger is caught by `verify`, or changes no output."""

import hashlib
import json
import random
import zlib
from contextlib import closing

import pytest
from typer.testing import CliRunner

from evalledger.cli.app import app
from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import RunFinished
from evalledger.ledger.format.streams import Stream
from evalledger.ledger.proofs.merkle import Frontier
from evalledger.ledger.store import schema
from support.databases import REFUSED, query, tamper, unguarded
from support.endpoint import Endpoint
from support.lab import Lab, panel

pytestmark = pytest.mark.both_databases

READERS = ("scores", "grades", "log", "log --format jsonl", "show --item i0")
NUMBERS = {"format", "size", "position", "seq"}
VALUES = {
    "longer": lambda old: old + {int: 1000, str: "x", bytes: b"x"}[type(old)],
    "empty": lambda old: type(old)(),
    "negative": lambda old: -1,
}
# Only SQLite lets a column hold a value of any type.
MISFITS = {
    "other type": "CASE typeof({0}) WHEN 'blob' THEN CAST({0} AS TEXT) ELSE CAST({0} AS BLOB) END",
    "empty text": "''",
    "a number": "-1",
    "bad UTF-8": "CAST(x'ff00fe' AS TEXT)",
}
COLUMNS = [
    (table.name, name)
    for table in (schema.head, schema.events, schema.content)
    for name in table.c.keys()  # noqa: SIM118
]
EDITS = [
    (table, name, change)
    for table, name in COLUMNS
    for change in VALUES
    # A higher format is a newer release's.
    if (change != "negative" or name in NUMBERS) and (name, change) != ("format", "longer")
]


def invoke(lab, words):
    """A traceback is raised from here, and fails the test."""
    arguments = [*words.split(), "--ledger", str(lab.ledger)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def outputs(lab):
    return [(result.exit_code, result.stdout) for result in (invoke(lab, c) for c in READERS)]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("original"))
    with Endpoint(panel) as server:
        lab("run", lab.study(server.url, worths=(3, 8)))
    lab("verify")
    lab.shown, lab.leaves = outputs(lab), lab.events()
    assert [status for status, _ in lab.shown] == [0] * len(READERS)
    lab.first = {leaf["type"]: n for n, leaf in reversed(list(enumerate(lab.leaves, 1)))}
    return lab


@pytest.fixture
def copy(original, lab):
    original("copy", lab.ledger)
    return lab


def assert_caught(lab, position=None, saying=""):
    report = invoke(lab, "verify")
    assert report.exit_code == 1, report.output
    assert saying in report.output
    if position is not None:
        assert report.output.splitlines()[1].startswith(f"  position {position}:"), report.output
    outputs(lab)


def test_restoring_the_triggers_leaves_no_trace(original, copy):
    tamper(copy.ledger, "ANALYZE events; ANALYZE content")
    copy("verify")
    assert outputs(copy) == original.shown


@pytest.mark.parametrize(
    "statement",
    ["UPDATE events SET seq = -seq", "DELETE FROM events", "UPDATE content SET salt = packed"],
)
def test_triggers_refuse_changes(copy, statement):
    with pytest.raises(REFUSED, match="nothing recorded is changed"):
        query(copy.ledger, statement)


def test_no_leaf_holds_text_or_an_unsalted_hash_of_it(copy):
    log = copy("log", "--format", "jsonl").stdout
    texts = [zlib.decompress(row[0]) for row in query(copy.ledger, "SELECT packed FROM content")]
    for phrase in ("Question 0, worth 3.", "My answer has worth 3.", "Rate it.", "127.0.0.1"):
        assert any(phrase.encode() in text for text in texts)
        assert phrase not in log
        texts += [phrase.encode(), json.dumps(phrase).encode()]
    assert not [text for text in texts if hashlib.sha256(text).hexdigest()[:12] in log]


def target(original, table):
    at = None if table == "head" else original.first["response.received"]
    return at, f"WHERE position = {at}" if at else ""


@pytest.mark.parametrize(("table", "column", "change"), EDITS)
def test_an_edit_to_any_column(original, copy, table, column, change):
    at, where = target(original, table)
    with unguarded(copy.ledger) as sql:
        ((old,),) = sql(f"SELECT {column} FROM {table} {where}")
        sql(f"UPDATE {table} SET {column} = ? {where}", VALUES[change](old))
    moved_first = (table, column) == ("events", "position") and change != "longer"
    assert_caught(copy, 1 if moved_first else at)


@pytest.mark.sqlite_only
@pytest.mark.parametrize("change", MISFITS)
# SQLite keeps a row id whole.
@pytest.mark.parametrize(("table", "column"), [c for c in COLUMNS if c != ("events", "position")])
def test_a_value_of_another_type_in_any_column(original, copy, table, column, change):
    at, where = target(original, table)
    tamper(copy.ledger, f"UPDATE {table} SET {column} = {MISFITS[change].format(column)} {where}")
    assert_caught(copy, at)


@pytest.mark.parametrize("table", ["events", "content"])
def test_deleting_the_first_row_of_each_type(original, lab, new_location, table):
    for at in original.first.values():
        if table == "events" or "content" in original.leaves[at - 1]:
            lab.ledger = new_location()
            original("copy", lab.ledger)
            tamper(lab.ledger, f"DELETE FROM {table} WHERE position = {at}")
            assert_caught(lab, at)


@pytest.mark.parametrize("table", ["events", "content"])
def test_swapping_rows(original, copy, table):
    a, b = original.first["prompt.sent"], original.first["response.received"]
    moves = ((a, 0), (b, a), (0, b))
    tamper(
        copy.ledger,
        "".join(f"UPDATE {table} SET position={y} WHERE position={x};" for x, y in moves),
    )
    assert_caught(copy, a)


ROWS = {
    "event added": (
        "INSERT INTO events SELECT {size} + 1, stream, seq + 99, type, leaf, nodes FROM events "
        "WHERE position = {grade}",
        "{size} + 1",
    ),
    "content added": (
        "INSERT INTO content SELECT {grade}, 'extra', root, root FROM head",
        "{grade}",
    ),
    "content of no event": ("INSERT INTO content SELECT 9999, 'reply', root, root FROM head", None),
    "end cut": ("DELETE FROM events WHERE position >= {grade}", "{grade}"),
    "head rewound": ("UPDATE head SET size = {grade} - 1", "{grade}"),
    "head far ahead": ("UPDATE head SET size = 9223372036854775807", "{size} + 1"),
    "head doubled": ("INSERT INTO head SELECT * FROM head", None),
    "head deleted": ("DELETE FROM head", None),
    "emptied": ("DELETE FROM events; DELETE FROM content; UPDATE head SET size = 0", "1"),
    "column added": ("ALTER TABLE events ADD COLUMN extra int", None),
    "index dropped": ("DROP INDEX events_by_type", None),
    "head dropped": ("DROP TABLE head", None),
}


@pytest.mark.parametrize(("script", "position"), ROWS.values(), ids=ROWS)
def test_a_change_to_rows_or_schema(original, copy, script, position):
    places = {"size": len(original.leaves), "grade": original.first["judge.scored"]}
    tamper(copy.ledger, script.format(**places))
    assert_caught(copy, position and sum(map(int, position.format(**places).split("+"))))


@pytest.mark.sqlite_only
@pytest.mark.parametrize("script", ["CREATE VIEW extra AS SELECT 1", "CREATE TABLE extra (x)"])
def test_a_file_holds_nothing_but_the_ledger(copy, script):
    tamper(copy.ledger, script)
    assert_caught(copy, saying="extra")


def test_a_dropped_trigger(original, lab, database, new_location):
    statements = schema.SQLITE if database == "sqlite" else schema.POSTGRESQL
    names = [s.split()[2] for s in statements if s.startswith("CREATE TRIGGER")]
    assert len(names) > 1
    for name in names:
        lab.ledger = new_location()
        original("copy", lab.ledger)
        table = f" ON {name.partition('_')[0]}" if database == "postgresql" else ""
        query(lab.ledger, f"DROP TRIGGER {name}{table}")
        assert_caught(lab, saying=name)


@pytest.mark.parametrize("whole_tree", [False, True])
def test_a_grade_edited_with_its_nodes_recomputed(original, copy, whole_tree):
    at, tree = original.first["judge.scored"], Frontier()
    with unguarded(copy.ledger) as sql:
        for position, leaf in sql("SELECT position, leaf FROM events ORDER BY 1"):
            if position == at:
                leaf = leaf.replace(b".0}", b".5}")
            row = (leaf, tree.append(leaf), position)
            if position == at or whole_tree:
                sql("UPDATE events SET leaf = ?, nodes = ? WHERE position = ?", *row)
    # The next subtree to be completed over the leaf is the first hash that disagrees.
    size = len(original.leaves)
    assert_caught(copy, size if whole_tree else min(size, at + (at & -at)))


@pytest.mark.parametrize("boundary", [0, 31, 33])
def test_moving_bytes_between_salt_and_text(original, copy, boundary):
    at = original.first["response.received"]
    with unguarded(copy.ledger) as sql:
        ((salt, packed),) = sql("SELECT salt, packed FROM content WHERE position = ?", at)
        hashed = salt + zlib.decompress(packed)
        row = (hashed[:boundary], zlib.compress(hashed[boundary:]), at)
        sql("UPDATE content SET salt = ?, packed = ? WHERE position = ?", *row)
    assert_caught(copy, at)


@pytest.mark.parametrize(
    ("name", "type"),
    [
        ("events_by_type", "judge.scored"),
        ("events_by_stream", "judge.scored"),
        ("content_by_event", "response.received"),
    ],
)
def test_an_index_that_hides_a_row(original, copy, database, name, type):
    (index,) = (statement for statement in schema.SQLITE if name in statement)
    disguise = {
        "sqlite": f"PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = '{index}' "
        f"WHERE name = '{name}'",
        "postgresql": f"UPDATE pg_index SET indpred = NULL WHERE indexrelid = '{name}'::regclass",
    }
    partial = f"{index} WHERE position != {original.first[type]}"
    tamper(copy.ledger, f"DROP INDEX {name}; {partial}; {disguise[database]}")
    assert_caught(copy, saying=name)


@pytest.mark.sqlite_only
def test_a_schema_that_is_not_utf8(copy):
    copy.ledger.write_bytes(copy.ledger.read_bytes().replace(b"CREATE INDEX", b"CREATE \xffNDEX"))
    assert_caught(copy)


@pytest.mark.sqlite_only
def test_damage_to_each_page(original, copy):
    sound, chance = original.ledger.read_bytes(), random.Random(1)
    for page in range(0, len(sound), 4096):
        for start in (page or 100, page + chance.randrange(2048, 4080)):
            copy.ledger.write_bytes(sound[:start] + chance.randbytes(16) + sound[start + 16 :])
            status, shown = invoke(copy, "verify").exit_code, outputs(copy)
            assert status == 1 or (status, shown) == (0, original.shown), start


@pytest.mark.parametrize("end", [100, 4096, 20_000, -4096, -100])
@pytest.mark.sqlite_only
def test_a_file_cut_short(copy, end):
    copy.ledger.write_bytes(copy.ledger.read_bytes()[:end])
    assert_caught(copy)


@pytest.mark.parametrize(
    "change", ["time = 'x\"'", "root = substr(root, 2)", "size = size - 1", "size = -1"]
)
def test_a_writer_does_not_build_on_a_damaged_head(copy, change):
    tamper(copy.ledger, f"UPDATE head SET {change}")
    stream = Stream("s")
    stream.record(RunFinished())
    with pytest.raises(CheckFailed), closing(Ledger(copy.ledger)) as ledger:
        ledger.commit(stream)
