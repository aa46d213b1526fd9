"""Importing a file again adds the details that its run lacks."""

import json

import pytest
from parsers.logs import LOGS

from evalledger.ledger.application import Ledger
from evalledger.runners.intake import write

TABLE = (
    "item,prompt,response,right,topic,note,score\n"
    "1,Who is Quixby?,A cat,cat,pets,fine,1\n"
    "2,Who is Rex?,A cat,dog,pets,unlike Quixby,0\n"
    "3,Who is Tom?,A cat,cat,pets,fine,1\n"
)
TARGETS = {"columns": {"target": "right"}}
ALL = [{"target": "cat"}, {"target": "dog"}, {"target": "cat"}]
WHO = ("--author", "lead", "--reason", "Because")


@pytest.mark.both_databases
def test_each_detail_is_added_once_and_no_figure_moves(desk):
    [first] = desk.load(TABLE)
    scores = desk.rows("scores")
    [second] = desk.load(TABLE, **TARGETS, fields=["topic"])
    [third] = desk.load(TABLE, **TARGETS, fields=["note"])
    assert (second.run, second.replaces) == (first.run, ())
    assert (second.additions.added, third.additions.added) == (
        {"target": 3, "field": 3},
        {"field": 3},
    )
    assert desk.details()[0] == {"target": "cat", "fields": {"topic": "pets", "note": "fine"}}
    size = desk.size()
    desk.load(TABLE, **TARGETS, fields=["note", "topic"])
    desk.load(TABLE)
    assert (desk.size(), desk.rows("scores"), desk.faults()) == (size, scores, ())


def test_a_run_of_the_first_release(lab, desk, first_release):
    lab.write("log.json", json.dumps(LOGS["inspect"]["log.json"]))
    first_release("import", "log.json")
    first_release("publish", "spring", "--author", "lead")
    before = lab.score()
    assert "Added to 1 run already recorded: the target of 1" in lab("import", "log.json").stderr
    assert (lab.score(), desk.details()[0]["why"]) == (before, {"s": "It says so."})
    assert "nothing was added" in lab("import", "log.json").stderr
    assert "Derived 1 published" in lab("verify", "--checkpoint", "spring.checkpoint").stdout
    lab("replay", before["run"])
    assert "explanation by s:\n    It says so." in lab("show", "--item", "1").stdout
    lab("erase", "--text", "It says so.", *WHO)
    lab("import", "log.json")
    assert desk.details() == [{"why": {"s": None}}]
    assert "says so" not in lab("show", "--item", "1").stdout


def test_another_target_is_refused(desk):
    other = desk.file(TABLE.replace("dog", "fox"), "other.csv")
    options = TARGETS | {"values": {"battery": "b", "subject": "s"}}
    assert "'fox', but 'dog' in " in desk.refusal(TABLE, other, **options)
    desk.load(TABLE, **options)
    assert "'fox', but 'dog' in run" in desk.refusal(other, **options)


def test_two_files_of_one_run_complete_each_other(desk):
    other = desk.file(TABLE.replace("right", "target"), "other.csv")
    desk.load(TABLE, other, values={"battery": "b", "subject": "s"})
    assert desk.details() == ALL


def test_another_field_is_reported_and_the_first_stays(lab, desk):
    desk.load(TABLE, fields=["note"])
    desk.file(TABLE.replace("unlike", "like"))
    assert "1 episode is on record otherwise" in lab("import", "quiz.csv", "--field", "note").stderr
    assert desk.details()[1] == {"fields": {"note": "unlike Quixby"}}


@pytest.mark.parametrize("correction", [{}, {"cluster": "topic"}])
def test_erased_text_does_not_come_back(lab, desk, correction):
    desk.load(TABLE)
    lab("erase", "--text", "Quixby", *WHO)
    desk.load(TABLE, columns={"target": "right"} | correction, fields=["note"])
    expected = [{}, {"target": "dog"}, {"target": "cat", "fields": {"note": "fine"}}]
    assert desk.details()[-3:] == expected
    desk.load(TABLE, columns={"target": "right"} | correction, fields=["note"])
    assert (desk.details()[-3:], desk.faults()) == (expected, ())


@pytest.mark.parametrize("interrupted", [{}, TARGETS], ids=["recording", "adding"])
def test_an_interruption_loses_nothing(desk, monkeypatch, interrupted):
    if interrupted:
        desk.load(TABLE)
    commit = Ledger.commit

    def until_the_second_episode(ledger, *streams):
        if any(stream.id.endswith("/1") for stream in streams):
            raise KeyboardInterrupt
        commit(ledger, *streams)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(write, "BATCH_BYTES", 1)
        patch.setattr(Ledger, "commit", until_the_second_episode)
        desk.load(TABLE, **interrupted)
    [run] = desk.load(TABLE, **TARGETS)
    assert run.additions.added == {"target": 2 if interrupted else 1}
    assert (desk.details(), desk.faults()) == (ALL, ())
