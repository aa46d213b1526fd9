"""What is particular to PostgreSQL. Tests marked `both_databases` cover the rest."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from evalledger.ledger.application import Ledger
from evalledger.ledger.events import RunFinished
from evalledger.ledger.locations import shown
from evalledger.ledger.streams import Stream

TABLE = "item,response,score\na,private words,1\nb,other words,0\n"


@pytest.fixture
def location(postgres_ledger):
    return postgres_ledger


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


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


def test_reading_creates_nothing_and_another_programs_tables_are_left_alone(lab):
    assert "There is no ledger" in lab("scores", status=2).stderr
    execute(lab.ledger, "CREATE TABLE events (id int)")
    assert "not a ledger" in lab("import", lab.write("t.csv", TABLE), status=2).stderr


@pytest.mark.parametrize(
    "change", ["UPDATE events SET seq = 9", "DELETE FROM events", "TRUNCATE events"]
)
def test_triggers_refuse_changes(lab, change):
    lab("import", lab.write("t.csv", TABLE))
    with pytest.raises(psycopg.IntegrityError, match="nothing recorded is changed"):
        execute(lab.ledger, change)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("UPDATE events SET leaf = leaf || ' ' WHERE position = 5", "position 5"),
        ("UPDATE events SET type = 'x' WHERE position = 4", "position 4"),
        ("DELETE FROM events WHERE position = 6", "position 6"),
        ("DELETE FROM content WHERE position = 2", "position 2"),
        ("UPDATE head SET size = size - 1", "the head counts"),
        ("ALTER TABLE events DISABLE TRIGGER events_no_change", "events_no_change"),
        ("ALTER TABLE events ENABLE ROW LEVEL SECURITY", "the schema"),
        ("DROP INDEX events_by_stream", "lacks: events_by_stream"),
        ("DROP TABLE content", "damaged"),
    ],
)
def test_tampering_is_caught(lab, change, words):
    lab("import", lab.write("t.csv", TABLE))
    execute(lab.ledger, f"SET session_replication_role = replica; {change}")
    assert words in lab("verify", status=1).output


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
    ]
    told = [lab("scores", "--ledger", each, status=2).output for each in (url, *wrong)]
    told += [
        lab(*command, "--ledger", url).output
        for command in (["run", study], ["verify"], ["bundle", "b.zip"])
    ]
    told += [lab("demo", "--ledger", url, status=2).output, lab("copy", url, status=2).output]
    assert "hunter2" not in str(told) and ":***@" in told[0]
    assert shown("postgresql://u:p/w@x@host/db") == "postgresql://u:***@host/db"
