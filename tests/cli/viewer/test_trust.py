"""What the viewer claims about a record, and that no claim outlasts its evidence."""

import html
import json
import os
import re
import shutil
import zipfile

import pytest

from evalledger.cli.viewer import audit, checker
from evalledger.projections.audit.checks import FIGURE_CHECKS, ROW_CHECKS
from support.databases import query, unguarded
from support.viewer import checked, get, in_process, numbers, rows, serve, until
from support.witness import WitnessProcess

WHY = ("--reason", "because", "--author", "lead")


@pytest.fixture
def run(lab, endpoint):
    """Its measurements are 3, 5 and 8."""
    lab("run", lab.study(endpoint.url))
    return lab.table("runs")[0]["run"]


@pytest.fixture
def view(monkeypatch):
    """The viewer in this process, with no rest between checks."""
    monkeypatch.setattr(checker, "REST_FACTOR", 0)
    monkeypatch.setattr(checker, "LEAST_REST_SECONDS", 0.2)
    return in_process


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page)).split())


def banner(client, url="/"):
    found = re.search('<section id="verification".*?</section>', client.get(url).text, re.DOTALL)
    return words(found[0])


def publish(lab, name, *flags):
    kept = lab.folder / f"{name}.checkpoint"
    lab("publish", name, "--checkpoint", kept, "--author", "lead", *flags)
    return kept


def set_leaves(ledger, leaves):
    with unguarded(ledger) as sql:
        for position, leaf in leaves:
            sql("UPDATE events SET leaf = ? WHERE position = ?", leaf, position)


def test_a_bundle_with_lines_deleted_from_its_content_shows_no_figure(lab, run):
    publish(lab, "first")
    lab("bundle", whole := lab.folder / "whole.zip")
    with (
        zipfile.ZipFile(whole) as source,
        zipfile.ZipFile(cut := lab.folder / "cut.zip", "w") as to,
    ):
        for name in source.namelist():
            lines = source.read(name).splitlines(keepends=True)
            gone = b"has worth 5" if name == "content.jsonl" else b"nothing is"
            to.writestr(name, b"".join(line for line in lines if gone not in line))
    said = lab("verify", "--ledger", cut, status=1).output
    position, fault = re.search(r"position (\d+): (.*)", said).groups()
    with serve(cut) as client:
        # What is verified is what was loaded.
        shutil.copy(whole, cut)
        assert checked(client) == "failed"
        refused = ["/", f"/runs/{run}", f"/runs/{run}/1", "/tables/scores", "/changes?as_of=5"]
        for url in (*refused, "/audit", f"/events/{position}", "/nowhere", "/events/0"):
            assert f"Event {position}: {fault}" in banner(client, url), url
            assert not re.search("Withheld|This bundle discloses", client.get(url).text)
        for response in map(client.get, refused):
            assert (response.status_code, "data-value" in response.text) == (409, False)
        assert [row["verdict"][0] for row in rows(client, "/audit", "audit")] == ["fault"]


def test_a_damaged_ledger_shows_no_figure(lab, run, view):
    publish(lab, "first")
    set_leaves(lab.ledger, [(last := len(lab.events()), b"{")])
    with view(lab.ledger) as client:
        assert checked(client) == "failed"
        # The last two are where the refusal and the list of faults lead.
        for url in ("/tables/scores", f"/runs/{run}", "/audit", f"/events/{last}"):
            response = client.get(url)
            assert (response.status_code, "data-value" in response.text) == (409, False), url


@pytest.mark.both_databases
def test_grades_that_are_edited_viewed_and_restored(lab, run, view, database, monkeypatch):
    def score():
        return numbers(rows(client, "/tables/scores", "scores"), "score")[0]

    found = query(lab.ledger, "SELECT position, leaf FROM events WHERE type = 'judge.scored'")
    grades = sorted(
        (position, bytes(leaf)) for position, leaf in found if f"{run}/2".encode() in bytes(leaf)
    )
    assert len(grades) == 4
    edited = [(at, re.sub(rb'"score":\d', b'"score":2', leaf)) for at, leaf in grades]
    with view(lab.ledger) as client:
        assert (checked(client), score()) == ("consistent", pytest.approx(16 / 3))
        with monkeypatch.context() as patch:
            patch.setattr(checker.Checker, "noticed", lambda *_: None)
            set_leaves(lab.ledger, edited)
            if database == "postgresql":
                until(lambda: client.get("/status").json()["state"] == "checking")
            assert "is not verified" in banner(client)
            assert score() == pytest.approx(10 / 3)
        assert checked(client) == "failed"
        assert f"Event {grades[0][0]}: the event does not match its hash" in banner(client)

        set_leaves(lab.ledger, grades)
        publish(lab, "first")
        assert client.get("/tables/scores").status_code == 409
        # The cache still has the edited grades' score.
        assert lab.score()["score"] == pytest.approx(10 / 3)
        assert (checked(client), score()) == ("consistent", pytest.approx(16 / 3))


def test_it_says_what_verify_says_and_against_what(lab, run, view):
    with WitnessProcess(lab.folder / "witness") as witness:
        witness.enrol(lab)
        kept = publish(lab, "first", "--witness", witness.url)
    key = lab("key").stdout.strip()
    flags = "--checkpoint", str(kept), "--key", key, "--witness", witness.key
    with serve(lab.ledger, *flags) as client:
        assert checked(client) == "verified"
        signer, cosigner = (each.partition("+")[0] for each in (key, witness.key))
        for url in ("/", "/?as_of=3", "/nowhere"):
            assert f"Verified. Against {kept}, signed by {signer}" in banner(client, url)
        assert f"and the witness {cosigner}" in banner(client)
        assert words(lab("verify", *flags).stdout) in banner(client)

    lab("void", "--run", run, "--item", "i0", *WHY)
    with view(lab.ledger, [kept], key, [witness.key]) as client:
        assert checked(client) == "consistent"
        assert "That leaves out 1 later event." in banner(client)
        publish(lab, "second", "--allow-low-coverage")
        assert checked(client) == "incomplete"
        assert "has not cosigned the publication 'second'" in banner(client)
    kept.write_text(kept.read_text().replace("evalledger/", "evalledger/0", 1))
    with view(lab.ledger, [kept], key) as client:
        assert (checked(client), "was altered" in banner(client)) == ("failed", True)
    assert "--checkpoint FILE" in lab("view", "--port", 0, "--key", key, status=2).output


def test_the_audit_and_the_run_follow_a_ledger_that_grows(lab, run, view, monkeypatch):
    with view(lab.ledger) as client:
        checked(client)
        assert "evalledger publish NAME" in client.get("/audit").text
        assert "Published No" in words(client.get(f"/runs/{run}").text)
        # From here on, only where the test waits for one.
        noticed = checker.Checker.noticed
        monkeypatch.setattr(checker.Checker, "noticed", lambda *_: None)

        size = len(lab.events())
        publish(lab, "first")
        assert f"The first {size} events passed" in banner(client)
        assert "has grown by 1 since" in banner(client)
        assert "It has not changed since." in client.get(f"/runs/{run}").text
        lab("void", "--run", run, "--item", "i0", "--reason", "Ann asked", "--author", "lead")
        assert "It has changed since: a void." in words(client.get(f"/runs/{run}").text)
        publish(lab, "second", "--allow-low-coverage")

        with monkeypatch.context() as patch:
            patch.setattr(checker.Checker, "noticed", noticed)
            checked(client)
        shown, page = rows(client, "/audit?as_of=2", "audit"), client.get("/audit").text
        assert numbers(shown, "published") == pytest.approx([6.5, 16 / 3])
        assert numbers(shown, "as_planned") == pytest.approx([16 / 3, 16 / 3])
        assert [row["verdict"][0] for row in shown] == ["qualified", "clean"]
        second, first = map(words, page.split("<h2>")[1:])
        assert "It has changed since: a void." in first and "changed since" not in second
        printed = lab("audit", "--by", "finding", "--format", "json", status=5).stdout
        details = [row["detail"] for row in json.loads(printed)]
        assert details and all(each.lower() in words(page).lower() for each in details)
        assert "It makes the score 1.167 higher. By lead: Ann asked" in words(page)
        links = get(client, "/audit").links
        (episode,) = {link for link in links if link.startswith(f"/runs/{run}/")}
        assert "has worth 3" in client.get(episode).text
        (voided,) = (link for link in links if "status=void" in link)
        assert len(rows(client, voided, "measurements")) == 1

        lab("erase", "--battery", "b", "--item", "i0", *WHY)
        lab("erase", "--battery", "b", "--rubric", "--reason", "secret", "--author", "lead")
        assert "Ann asked" not in client.get("/audit").text
        erased = words(client.get(f"/runs/{run}?as_of={size}").text)
        assert "Erased The text of episode 1, " in erased
        assert re.search("by lead: because.* rubric, .*by lead: secret", erased)


def test_a_run_says_what_a_bundle_withholds(lab, run, view):
    for tier in ("public", "shared"):
        lab("bundle", bundle := lab.folder / f"{tier}.zip", "--disclose", tier)
        with view(bundle) as client:
            page = client.get(f"/runs/{run}").text
            assert ("leaves out all its text" in page) == (tier == "public")


def test_a_narrowed_bundle_does_not_deny_a_publication_that_it_leaves_out(lab, endpoint, view):
    lab("run", lab.study(endpoint.url, (3, 5), {"central": "Central", "other": "Other"}))
    publish(lab, "both")
    lab("bundle", bundle := lab.folder / "narrow.zip", "--run", "central")
    with view(bundle) as client:
        checked(client)
        page = client.get("/audit").text
        assert "This bundle holds no publication" in page and "Nothing is published" not in page


def test_a_check_that_breaks_off_vouches_for_nothing(lab, run, view, monkeypatch):
    monkeypatch.setattr(checker, "MODULE", "no_such_module")
    with view(lab.ledger) as client:
        assert checked(client) == "unknown"
        assert banner(client).startswith("Not verified. The process that checks")
        assert "No audit was made" in client.get("/audit").text


def test_a_long_check_gives_way_to_erase_and_ends_with_the_viewer(lab, run, view, monkeypatch):
    def readers():
        return [int(path.suffix[1:]) for path in lab.folder.glob("*.reader.*")]

    monkeypatch.setattr(checker, "MODULE", "support.endless_check")
    with view(lab.ledger) as client:
        until(readers)
        # It would exit with 3 if the check went on reading.
        lab("erase", "--battery", "b", "--item", "i0", *WHY)
        assert banner(client).startswith("Checking")
        until(lambda: len(readers()) == 2)
    for process in readers():
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)


def test_each_check_of_the_audit_has_a_title():
    assert {*audit.TITLES} == {"record", "replay", *FIGURE_CHECKS, *ROW_CHECKS}
