"""`register` fixes a plan, and `run` fills exactly that."""

import pytest

from evalledger.runners import open_ledger
from support.endpoint import Endpoint, Response
from support.lab import panel
from support.quiz import even_sums, quiz


def states(lab):
    return {row["run"]: row["state"] for row in lab.table("runs")}


def test_registering_needs_no_key_and_run_fills_those_very_runs(lab, monkeypatch):
    with Endpoint(even_sums) as endpoint:
        study = quiz(lab, endpoint.url, model={"api_key_env": "QUIZ_KEY"})
        checkpoint = lab.write("plan.txt", lab("register", study, "--times", 3).stdout)
        planned, size = states(lab), len(lab.events())
        assert list(planned.values()) == ["registered"] * 3
        assert "Already registered" in lab("register", study).stderr
        monkeypatch.setenv("QUIZ_KEY", "a-key-for-the-quiz")
        assert "18 calls in all" in lab("run", study, "--dry-run").stdout
        assert (len(lab.events()), endpoint.requests) == (size, [])
        lab("run", study)
        assert states(lab) == dict.fromkeys(planned, "finished")
        assert len(endpoint.requests) == 18
        lab("verify", "--checkpoint", checkpoint)
        assert "new and unregistered" in lab("run", study).stderr
    registered = [leaf["data"].get("registered") for leaf in lab.events("run.planned")]
    assert registered == [3, 3, 3, None]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"worths": (3, 5)}, "the items"),
        ({"battery": {"rubric": "Be kind."}}, "the rubric"),
        ({"battery": {"version": "2"}}, "the battery's version"),
        ({"rules": {"min_coverage": 0}}, "the rules"),
        ({"rules": {"version": "2"}}, "the rules"),
        ({"seed": 4}, "the seed"),
        ({"mask": ["Acme"]}, "the names to mask"),
        ({"model": {"system": "Try hard."}}, "the model central"),
        ({"model": {"declares": {"harness": "other"}}}, "the declared harness"),
        ({"subjects": {"central": "Central", "other": "Other"}}, "the subjects"),
    ],
)
def test_a_changed_study_is_refused_by_name(lab, change, named):
    with Endpoint(panel) as endpoint:
        lab("register", lab.study(endpoint.url))
        size, study = len(lab.events()), lab.study(endpoint.url, **change)
        for command in (["run"], ["run", "--resume"], ["run", "--dry-run"], ["register"]):
            said = lab(*command, study, status=2).stderr
            assert f"was registered: {named}" in said
            assert "a new `name`" in said
    assert (len(lab.events()), endpoint.requests) == (size, [])


@pytest.mark.parametrize("option", [("--limit", 2), ("--times", 1), ("--label", "x")])
def test_an_option_that_changes_the_plan_is_refused(lab, option):
    with Endpoint(even_sums) as endpoint:
        lab("register", study := quiz(lab, endpoint.url), "--times", 2)
        assert option[0] in lab("run", study, *option, status=2).stderr
    assert not endpoint.requests


def test_a_stopped_registered_run_goes_on_with_or_without_resume(lab):
    with Endpoint(lambda _: Response(401)) as endpoint:
        lab("register", study := quiz(lab, endpoint.url), "--times", 2)
        planned = list(states(lab))
        lab("run", study, "--resume", status=3)
        endpoint.handler = even_sums
        with open_ledger(lab.ledger) as ledger:
            assert ledger.run_study(study) == planned
    assert [row["score"] for row in lab.table("scores")] == [0.5, 0.5]


def test_subjects_can_be_filled_one_at_a_time(lab):
    with Endpoint(panel) as endpoint:
        study = lab.study(endpoint.url, subjects={"one": "One", "two": "Two"})
        lab("register", study)
        lab("run", study, "--subject", "two")
        assert list(states(lab).values()) == ["registered", "finished"]
        lab("run", study)
    assert list(states(lab).values()) == ["finished", "finished"]


def test_no_gate_passes_on_an_older_run_while_a_registered_one_is_empty(lab):
    with Endpoint(even_sums) as endpoint:
        lab("run", study := quiz(lab, endpoint.url), "--label", "old")
        lab("register", study)
    lab("scores", "--latest", "--fail-below", 0.1, status=5)
    lab("compare", "old", "bot@latest", "--fail-on-regression", status=5)
    lab("drift", "--fail-on-drift", status=5)
    lab("verify")
