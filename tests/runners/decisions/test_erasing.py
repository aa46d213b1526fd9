import subprocess

import pytest

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import Stopped
from evalledger.ledger.events import RunFinished
from evalledger.ledger.store import recorder, sqlite
from evalledger.ledger.store.locations import is_url
from evalledger.runners.intake import write
from support.databases import connected, query
from support.endpoint import Response
from support.lab import LEANINGS, panel

pytestmark = pytest.mark.both_databases

ERASE = "erase", "--run", "central", "--item", "i1", "--reason", "asked to", "--author", "me"
OF_STREAM = "SELECT content.* FROM content JOIN events USING (position) WHERE stream LIKE ?"


@pytest.fixture
def recorded(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    return lab


def doomed(lab):
    return query(lab.ledger, f"{OF_STREAM} ORDER BY 1, 2", "run/%/1")


def traces(lab, rows):
    """In a file's bytes. In PostgreSQL only live rows count: the rest is the operator's."""
    if is_url(lab.ledger):
        return sum(row in rows for row in query(lab.ledger, "SELECT * FROM content"))
    # Read by another process: closing the file here would drop this one's locks.
    disk = subprocess.check_output(["cat", *lab.folder.glob("ledger.db*")])
    return sum(salt in disk or packed in disk for _, _, salt, packed in rows)


def test_the_text_is_gone_and_figures_and_proofs_hold(recorded):
    lab, rows, scores = recorded, doomed(recorded), recorded.table("scores")
    lab.write("held", lab("checkpoint").stdout)
    assert traces(lab, rows) == len(rows) > 0
    assert "belongs to the battery" in lab(*ERASE).stderr
    assert traces(lab, rows) == 0
    assert lab.table("scores") == scores
    assert "My answer" not in lab("show", "--item", "i1").stdout
    assert "My answer" in lab("show", "--item", "i0").stdout
    report = lab("verify", "--checkpoint", "held").stdout
    assert f"{len(rows)} pieces of content, erased" in report
    assert [event["data"] for event in lab.events("content.erased")] == [{"author": "me"}]


@pytest.mark.sqlite_only
def test_text_that_an_earlier_write_left_in_free_pages_goes_too(recorded):
    rows = doomed(recorded)
    with connected(recorded.ledger) as sql:
        sql("PRAGMA secure_delete = OFF")
        sql("CREATE TABLE spare AS SELECT c.* FROM content c, events")
        sql("DROP TABLE spare")
    recorded(*ERASE)
    assert traces(recorded, rows) == 0


@pytest.mark.sqlite_only
def test_a_reader_delays_the_scrubbing_and_repeating_only_scrubs(recorded, monkeypatch):
    monkeypatch.setattr(sqlite, "SCRUB_SECONDS", 0)
    lab, rows = recorded, doomed(recorded)
    with connected(lab.ledger) as reader:
        reader("BEGIN")
        reader("SELECT * FROM head")
        assert "another process is reading" in lab(*ERASE, status=3).stderr
        assert traces(lab, rows) > 0
        events = lab.events()
        reader("COMMIT")
        assert "already erased" in lab(*ERASE).stdout
        assert traces(lab, rows) == 0
    assert lab.events() == events


def test_the_event_and_the_deletion_are_one_transaction(recorded, monkeypatch):
    rows, events, erase_before = doomed(recorded), recorded.events(), recorder._erase_before

    def failing(*arguments):
        erase_before(*arguments)
        raise Stopped("the disk is full")

    monkeypatch.setattr(recorder, "_erase_before", failing)
    recorded(*ERASE, status=3)
    assert (doomed(recorded), recorded.events()) == (rows, events)


@pytest.mark.parametrize("change", ["put back", "another episode's", "the reason"])
def test_verify_holds_content_to_the_erasures(recorded, change):
    row = doomed(recorded)[0]
    recorded(*ERASE)
    if change == "put back":
        query(recorded.ledger, "INSERT INTO content VALUES (?, ?, ?, ?)", *row)
    else:
        row = query(recorded.ledger, OF_STREAM, "run/%/1" if change == "the reason" else "run/%/0")[
            0
        ]
        query(recorded.ledger, "DELETE FROM content WHERE position = ?", row[0])
    saying = "is there, though" if change == "put back" else "is missing"
    report = recorded("verify", status=1).stderr
    assert f"position {row[0]}: content {row[1]!r} {saying}" in report


def test_an_unfinished_episode_is_finished_first_and_never_asked_again(lab, endpoint):
    endpoint.handler = lambda r: Response(401, {}) if r.model in LEANINGS else panel(r)
    study = lab.study(endpoint.url, worths=(3, 5), concurrency=2)
    lab("run", study, status=3)
    lab(*ERASE)
    *_, end, erasure = (event for event in lab.events() if event["stream"].endswith("/1"))
    assert (end["data"]["outcome"], erasure["type"]) == ("unknown", "content.erased")
    endpoint.handler = panel
    lab("run", study, "--resume")
    assert [lab.score()[name] for name in ("score", "measured", "not_measured")] == [3, 1, 1]
    lab("verify")


def test_an_unfinished_import_can_be_erased_from_and_then_finished(lab, monkeypatch):
    table = lab.write("central.csv", "item,score,response\ni0,1,x\ni1,2,private\ni2,6,z\n")
    commit = Ledger.commit

    def interrupted(self, *streams):
        if any(s.id.endswith("/2") or any(s.of(RunFinished)) for s in streams):
            raise KeyboardInterrupt
        commit(self, *streams)

    with monkeypatch.context() as patch:
        patch.setattr(write, "BATCH_BYTES", 1)
        patch.setattr(Ledger, "commit", interrupted)
        lab("import", table, status=3)
    rows = doomed(lab)
    assert "battery" not in lab(*ERASE).stderr
    assert "hold no text" in lab(*ERASE, "--item", "i2", status=2).stderr
    lab("import", table)
    assert (len(rows), traces(lab, rows), lab.score()["score"]) == (1, 0, 3)
    lab("verify")


def test_a_slip_erases_nothing(recorded):
    events = recorded.events()
    assert "Say where" in recorded("erase", *ERASE[3:], status=2).stderr
    for slip in (["--item", "i9"], ["--repeat", 2], ["--reason", " "], ["--ledger", "none.db"]):
        recorded(*ERASE, *slip, status=2)
    assert recorded.events() == events
    assert not (recorded.folder / "none.db").exists()
