"""`audit` says when what is published is not what was registered."""

import json

import pytest

from support.endpoint import Response
from support.lab import panel, said

WHO = "--author", "lead"
WHY = *WHO, "--reason", "second thoughts"


@pytest.fixture
def study(lab, endpoint):
    endpoint.handler = panel
    return lab.study(endpoint.url, concurrency=1)


def findings(lab, *options, status=5):
    rows = lab("audit", "--by", "finding", "--format", "json", *options, status=status).stdout
    return [row for row in json.loads(rows) if row["check"] == "registration"]


def test_an_honest_registered_study_is_clean(lab, study):
    plan = lab.write("plan.checkpoint", lab("register", study, "--times", 2).stdout)
    lab("run", study)
    lab("register", study)  # The next study, which has not begun.
    lab("publish", "spring", *WHO)
    rows = lab.table("audit", "--checkpoint", plan)
    assert [(row["level"], row["verdict"]) for row in rows] == [("registered", "clean")] * 2


def restated(lab, url):
    lab("restate", lab.rules("later.yaml", version="2"), *WHY)


def regraded(lab, url):
    lab("judge", lab.study(url, battery={"rubric": "Rate it kindly."}))


def scored(lab, url):
    lab.write("score.py", "def check(item, turns):\n    return True\n")
    scorers = {"scorers": {"tidy": {"python": "score.py:check"}}}
    lab("judge", lab.write("more.yaml", scorers), "--run", "central")


def voided(lab, url):
    lab("void", "--run", "central", "--item", "i1", *WHY)


@pytest.mark.parametrize(
    ("depart", "words"),
    [
        (restated, "later restated under r@2"),
        (regraded, "graded again by a rubric"),
        (scored, "were added, for tidy"),
        (voided, "1 of 3 episodes (item i1) are void"),
    ],
)
def test_each_departure_is_a_finding_even_without_an_effect(lab, endpoint, study, depart, words):
    lab("register", study)
    lab("run", study)
    depart(lab, endpoint.url)
    (detail,) = {row["detail"] for row in findings(lab, "--run", "central")}
    assert words in detail


def test_an_unfinished_run_is_a_finding(lab, endpoint, study):
    endpoint.handler = lambda sent: Response(401) if "worth 8" in said(sent) else panel(sent)
    lab("register", study)
    lab("run", study, status=3)
    lab("publish", "spring", "--run", "central", *WHO, "--allow-low-coverage")
    assert "of the 3 registered episodes were finished" in findings(lab)[0]["detail"]


def test_a_registered_run_that_is_left_out_is_named_and_cannot_be_hidden(lab, study):
    lab("register", study, "--times", 2)
    lab("run", study)
    shown, left = (row["run"] for row in lab.table("runs"))
    lab("publish", "spring", "--run", shown, *WHO)
    assert f"not published: {left} (central, finished)" in findings(lab)[0]["detail"]
    lab("bundle", bundle := lab.folder / "one.zip", "--run", shown)
    (hidden,) = findings(lab, "--ledger", bundle, status=4)
    assert "2 runs were registered together, and this record shows 1" in hidden["detail"]


@pytest.mark.parametrize("renamed", [False, True])
def test_an_unregistered_run_in_place_of_a_registered_one_is_a_finding(
    lab, endpoint, study, renamed
):
    lab("register", study)
    lab("run", lab.study(endpoint.url, name="other") if renamed else study)
    if not renamed:
        lab("run", study)
    registered, extra = (row["run"] for row in lab.table("runs"))
    lab("publish", "spring", "--run", extra, *WHO)
    (finding,) = findings(lab)
    assert (
        f"not registered, and registered runs are not published: {registered}" in finding["detail"]
    )
