"""A grader that is added to a recorded run moves no figure by itself."""

from contextlib import closing

import pytest

from evalledger.ledger.application import Ledger
from evalledger.ledger.events import CheckScored, GraderAdded
from evalledger.ledger.format.streams import episode_stream, run_stream


def add_grader(lab, metric, grades):
    run = lab.table("runs")[0]["run"]
    with closing(Ledger(lab.ledger)) as ledger:
        streams = [ledger.stream(run_stream(run))]
        edition = streams[0].record(GraderAdded(id="g", check="second", metrics=(metric,))).seq
        for number, grade in enumerate(grades):
            streams.append(ledger.stream(episode_stream(run, number)))
            streams[-1].record(CheckScored(check="second", scores={metric: grade}, grader=edition))
        ledger.commit(*streams)


def scores(lab, *flags):
    return {row["metric"]: row["score"] for row in lab.table("scores", *flags)}


@pytest.fixture(params=["item,score\na,1\nb,1\n", "item,judge,score\na,j,1\nb,j,1\n"])
def recorded(lab, request):
    lab.write("t.csv", request.param)
    lab("import", "t.csv")
    lab("publish", "first", "--author", "lead")


def test_its_grades_count_at_once_in_a_new_metric(lab, recorded):
    add_grader(lab, "exact", [0, 1])
    assert scores(lab) == {"score": 1, "exact": 0.5}
    lab("verify")


def test_in_a_recorded_metric_they_count_alone_and_only_after_a_restatement(lab, recorded):
    add_grader(lab, "score", [0, 0])
    assert scores(lab) == {"score": 1}
    reasons = {row["reason"] for row in lab.table("grades") if not row["counted"]}
    assert reasons == {"another grader counts"}
    instrument = lab.score()["instrument"]
    lab("restate", "strict@1", "--author", "lead", "--reason", "The second is right")
    assert scores(lab) == {"score": 0}
    assert lab.score()["instrument"] != instrument
    (row,) = lab.table("restatements")
    assert (row["before"], row["after"], row["causes"]) == (1, 0, "graders (2)")
    assert scores(lab, "--as-of", row["position"] - 1) == {"score": 1}
    lab("verify")
