"""A file that the first release misread is corrected, as a restatement, by importing it again."""

import shutil
import zlib
from pathlib import Path

import pytest

from evalledger.runners.intake import write
from support.databases import query

MISREAD = Path(__file__).parent / "misread"
WHO = ("--author", "lead", "--reason", "Because")
LOG = "inspect-no-content/log.json"


@pytest.fixture
def old(lab, first_release):
    shutil.copytree(MISREAD, lab.folder, dirs_exist_ok=True)
    return first_release


def only(lab, *arguments):
    (row,) = lab.table(*arguments)
    return row


@pytest.mark.both_databases
def test_the_correction_counts_and_what_was_published_still_holds(lab, old):
    old("import", LOG)
    old("publish", "spring", "--author", "lead")
    before = lab.score()
    assert "corrects" in lab("import", LOG).stderr
    after = lab.score()
    assert (after["score"], after["measured"], after["planned"]) == (1, 1, 2)
    assert lab.score("--run", before["run"]) == after

    row = only(lab, "restatements")
    assert (row["replaces"], row["before"], row["after"]) == (before["run"], 0.5, 1)
    row = only(lab, "restatements", "--by", "item")
    assert (row["item"], row["before"], row["status_after"]) == ("2", 0, "not_measured")
    row = only(lab, "publications")
    assert (row["value"], row["value_now"], row["replaced_by"]) == (0.5, 1, after["run"])
    for name in (before["run"], after["run"]):
        assert lab.score("--run", name, "--as-of", row["position"]) == before

    size = len(lab.events())
    assert "nothing was added" in lab("import", LOG).stderr
    assert len(lab.events()) == size
    lab("report", "report.html")
    lab("bundle", "part.zip", "--run", after["run"])
    for where in (lab.ledger, "part.zip"):
        told = lab("verify", "--checkpoint", "spring.checkpoint", "--ledger", where).stdout
        assert "Derived 1 published figure" in told
    assert "Upgrade evalledger" in old("scores", status=2).stderr


@pytest.mark.parametrize(
    ("path", "metric", "before", "after"),
    [
        ("harbor-model-never-replied/job", "reward", 0.5, 1),
        ("harbor-unfinished-trial/job", "reward", 1, 1),
        ("promptfoo-named-sum/out.json", "tone", 2, 1),
        ("promptfoo-grader-api-error/out.json", "pass", 0.5, 1),
    ],
)
def test_each_kind_of_log_is_corrected(lab, old, path, metric, before, after):
    old("import", path)
    lab("import", path)
    assert lab.score("--metric", metric)["score"] == after
    changes = {(r["metric"], r["before"], r["after"]) for r in lab.table("restatements")}
    assert (metric, before, after) in changes
    lab("verify")


def test_a_claim_that_was_lost_is_added(lab, old):
    old("import", "harbor-claim-lost/job")
    assert not lab.table("claims")
    lab("import", "harbor-claim-lost/job")
    assert only(lab, "claims")["claimed"] == 0.9


def test_a_run_that_pooled_two_models_becomes_two(lab, old):
    old("import", "models-pooled/t.csv")
    lab("import", "models-pooled/t.csv", "--column", "subject=model_name")
    assert {row["subject"]: row["score"] for row in lab.table("scores")} == {"m1": 1, "m2": 0.5}
    assert [row["before"] for row in lab.table("restatements")] == pytest.approx([2 / 3] * 2)


def test_a_file_that_is_now_refused_says_how_to_strike_what_was_made_of_it(lab, old):
    rows = "run,item,score\nr1,a,1\nr1,b,0\nr2,a,1\nr2,b,1\n"
    lab.write("t.csv", rows + "r2,Overall accuracy,100\n")
    old("import", "t.csv")
    told = lab("import", "t.csv", status=2).stderr
    assert "rename the runs in the file's run column" in told
    lab(*told.split("`")[1].split())
    lab.write("t.csv", rows.replace("\nr", "\nmended-r"))
    lab("import", "t.csv")
    assert sorted(row["score"] for row in lab.table("scores") if row["n"]) == [0.5, 1]


def test_a_run_is_not_replaced_by_one_that_lacks_what_was_set_for_it(lab, old):
    old("import", LOG, "--set", "subject=mine", "--set", "temperature=0.3")
    lab("import", LOG)
    assert not lab.table("restatements")
    lab("import", LOG, "--set", "subject=mine", "--set", "temperature=0.3")
    assert lab.score("--subject", "mine")["score"] == 1


def test_an_edited_file_or_another_name_corrects_nothing(lab, old):
    old("import", LOG)
    lab.write("edited.json", (lab.folder / LOG).read_text().replace('"I"', '"C"'))
    assert "different rows" in lab("import", "edited.json", status=2).stderr
    lab("import", LOG, "--set", "subject=other")
    assert [row["score"] for row in lab.table("scores")] == [0.5, 1]
    assert not lab.table("restatements")


def test_rules_voids_and_erasures_hold_for_the_corrected_run(lab, old):
    text = (lab.folder / LOG).read_text().replace('"4"', '"CANARY"')
    lab.write("log.json", text)
    old("import", "log.json")
    run = lab.score()["run"]
    old("restate", "as-recorded@1", "--all", *WHO)
    old("void", "--run", run, "--item", "2", *WHO)
    old("erase", "--run", run, "--item", "1", *WHO)
    lab("import", "log.json")
    row = lab.score()
    assert row["run"] != run
    assert (row["rules"], row["score"], row["void"]) == ("as-recorded@1", 1, 1)
    stored = query(lab.ledger, "SELECT packed FROM content")
    assert not any(b"CANARY" in zlib.decompress(packed) for (packed,) in stored)
    assert len(lab.table("restatements")) == 2
    lab("verify")


@pytest.mark.parametrize(("battery", "score"), [("trajectory", 1), ("tasks", None)])
def test_a_void_of_one_of_several_misread_runs_holds_for_its_episodes(lab, old, battery, score):
    old("import", "harbor-unfinished-trial/job")
    old("void", "--run", old.table("runs", "--battery", battery)[0]["run"], *WHO)
    lab("import", "harbor-unfinished-trial/job")
    assert lab.score()["score"] == score


def test_a_void_is_not_carried_to_another_row_with_the_same_number(lab, old):
    lab.write("t.csv", "model_name,score\nm1,1\nm1,0\nm2,0\nm2,1\n")
    old("import", "t.csv")
    old("void", "--run", "t", "--item", "2", *WHO)
    again = ("import", "t.csv", "--column", "subject=model_name")
    assert "--set run=NAME" in lab(*again, status=2).stderr
    lab(*again, "--set", "run=apart")
    assert [row["score"] for row in lab.table("scores", "--subject", "m2")] == [0.5]


def test_text_that_was_erased_piece_by_piece_does_not_come_back(lab, old):
    lab.write("log.json", (lab.folder / LOG).read_text().replace('"4"', '"CANARY"'))
    old("import", "log.json")
    reply = [event["type"] for event in lab.events()].index("response.received") + 1
    lab("erase", "--event", reply, *WHO)
    lab("import", "log.json")
    assert lab.score()["score"] == 1
    stored = query(lab.ledger, "SELECT packed FROM content")
    assert not any(b"CANARY" in zlib.decompress(packed) for (packed,) in stored)


def test_an_interrupted_correction_leaves_the_old_reading_until_it_is_repeated(
    lab, old, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    old("import", LOG)
    with monkeypatch.context() as patch:
        patch.setattr(write, "_correct", interrupt)
        lab("import", LOG, status=3)
    assert lab.score()["score"] == 0.5
    lab("import", LOG)
    assert lab.score()["score"] == 1
    assert len(lab.table("runs")) == 1
