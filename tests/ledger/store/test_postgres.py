"""What is particular to PostgreSQL. All other tests of a ledger run on it too."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from evalledger.ledger.application import Ledger
from evalledger.ledger.events import RunFinished
from evalledger.ledger.format.streams import Stream
from evalledger.ledger.store.locations import display_name
from support.databases import query, stored, tamper

pytestmark = pytest.mark.both_databases

TABLE = "item,response,score\na,private words,1\nb,other words,0\n"


@pytest.fixture
def location(postgres_ledger):
    return postgres_ledger


def root(lab, *flags):
    return re.search(r"Root: (\w+)", lab("verify", *flags).stdout)[1]


def append(url, name):
    with closing(Ledger(url)) as ledger:
        stream = Stream(name)
        for _ in range(25):
            stream.record(RunFinished())
            ledger.commit(stream)


def test_eight_writers_that_create_it_together_write_one_gapless_log(lab):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: append(lab.ledger, f"writer/{n}"), range(8)))
    assert "Verified 201 events" in lab("verify").stdout


def test_reading_creates_nothing_and_other_tables_may_share_the_schema(lab):
    assert "There is no ledger" in lab("scores", status=2).stderr
    assert stored(lab.ledger) is None
    query(lab.ledger, "CREATE TABLE notes (id int)")
    lab("import", lab.write("t.csv", TABLE))
    lab("verify")


@pytest.mark.parametrize("table", ["events", "content"])
def test_triggers_refuse_to_truncate(lab, table):
    lab("import", lab.write("t.csv", TABLE))
    with pytest.raises(psycopg.IntegrityError, match="nothing recorded is changed"):
        query(lab.ledger, f"TRUNCATE {table}")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("ALTER TABLE events DISABLE TRIGGER events_no_change", "events_no_change"),
        ("ALTER TABLE events ENABLE ROW LEVEL SECURITY", "the schema"),
        ("CREATE TABLE more () INHERITS (events)", "the schema"),
        ("DROP TABLE content", "damaged"),
        # Whole, but in another order than the one that look-ups assume.
        (
            "DROP INDEX events_by_type; CREATE INDEX events_by_type ON events (stream, type);"
            "UPDATE pg_index SET indkey = '4 2' WHERE indexrelid = 'events_by_type'::regclass",
            "events_by_type",
        ),
    ],
)
def test_tampering_is_caught(lab, change, words):
    lab("import", lab.write("t.csv", TABLE))
    tamper(lab.ledger, change)
    assert words in lab("verify", status=1).output


def test_a_schema_that_does_not_exist_is_named_as_the_cause(lab):
    table = lab.write("t.csv", TABLE)
    assert "CREATE SCHEMA" in lab("import", table, "--ledger", f"{lab.ledger}x", status=2).stderr


def test_a_copy_has_the_same_root_there_and_back(lab):
    file = ("--ledger", "first.db")
    lab("import", lab.write("t.csv", TABLE), *file)
    lab("erase", "--run", "t", "--item", "b", "--reason", "asked", *file)
    lab("publish", "p", *file)
    lab("copy", lab.ledger, *file)
    lab("copy", "back.db")
    assert (
        root(lab, *file)
        == root(lab, "--checkpoint", "p.checkpoint")
        == root(lab, "--ledger", "back.db")
    )
    assert "already holds a ledger" in lab("copy", "back.db", status=2).stderr
    assert (
        "write-ahead log" in lab("erase", "--run", "t", "--item", "a", "--reason", "asked").stderr
    )
    assert "private words" not in lab("show", "--item", "a").stdout
    lab("verify")


def test_a_password_is_never_shown(lab, endpoint):
    url, study = lab.ledger.replace("@", ":hunter2@"), lab.study(endpoint.url)
    wrong = [
        re.sub(r"/\w+\?", "/absent?", url),
        url.replace("hunter2", "a@hunter2"),
        url.replace("postgresql", "mysql"),
        re.sub(r":\d+/", ":port/", url),
        f"{lab.ledger}&password=hunter2&unknown=1",
        url.replace("://", ":/"),
        "dbname=evals password=hunter2",
    ]
    told = [lab("scores", "--ledger", each, status=2).output for each in (url, *wrong)]
    told += [
        lab(*command, "--ledger", url).output
        for command in (["run", study], ["verify"], ["bundle", "b.zip"])
    ]
    told += [lab("demo", "--ledger", url, status=2).output, lab("copy", url, status=2).output]
    told += [lab(command, url, status=2).output for command in ("scores", "import")]
    told += [lab("copy", each, "--ledger", url, status=2).output for each in wrong]
    assert "hunter2" not in str(told) and ":***@" in told[0]
    assert display_name("postgresql://u:p/w@x@host/db") == "postgresql://u:***@host/db"
