import pytest

from support.databases import stored
from support.endpoint import Response, completion
from support.forgery import rewrite
from support.lab import panel, said


def test_a_run_with_retries_failures_and_a_resume_replays_offline(lab, endpoint):
    def flaky(request):
        if "Question 0" in said(request) and request.model in ("north", "js"):
            return Response(503, headers={"retry-after": "0"})
        return (
            completion("cut", "length")
            if said(request).startswith("Question 1")
            else panel(request)
        )

    endpoint.handler = flaky
    rules = {"unmeasured_if": ["worth 9"]}
    study = lab.study(endpoint.url, [3, 5, 8, 9], {"north": "North"}, rules, {"retries": 1})
    lab("run", study)
    lab("replay", "north")
    endpoint.handler = panel
    lab("run", study, "--resume")
    calls, before = len(endpoint.requests), stored(lab.ledger)
    assert f"4 episodes driven again, with {calls} requests" in lab("replay", "north").stdout
    assert (len(endpoint.requests), stored(lab.ledger)) == (calls, before)


@pytest.mark.parametrize(
    ("type", "edit", "words"),
    [
        ("judge.scored", lambda data, _: data["scores"].update(score=10.0), "does not follow"),
        ("episode.finished", lambda data, _: data.update(outcome="blocked"), "the replay ends"),
        ("response.received", lambda data, _: data.update(outcome="refused"), "its raw reply"),
        ("item.defined", lambda _, t: t["item"].update(turns=["Easier."]), "step 0 to central"),
        ("rubric.defined", lambda _, t: t["rubric"].update(text="Kinder."), "step 0 to j"),
    ],
)
def test_the_first_difference_is_named(lab, endpoint, type, edit, words):
    lab("run", lab.study(endpoint.url, concurrency=1))
    rewrite(lab.ledger, type, edit)
    lab("verify")
    message = lab("replay", "central", status=1).stderr
    assert "item i0" in message and words in message


def test_a_run_that_was_moved_to_other_judges_and_a_revised_rubric_replays(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    fewer = {"version": "2", "seats": ["jn", "js"]}
    lab("judge", lab.study(endpoint.url, rules=fewer, battery={"rubric": "Rate it harder."}))
    lab("restate", "rules.yaml", "--reason", "revised")
    assert "3 episodes driven again" in lab("replay", "central").stdout


def test_an_imported_run_is_stepped_through(lab):
    lab("import", lab.write("t.csv", "item,judge,score\na,x,1\na,y,3\nb,x,4\n"))
    assert "2 episodes recorded elsewhere" in lab("replay", "t").stdout
    rewrite(lab.ledger, "measurement.voided", lambda data, _: data.update(cause="other"))
    assert "the record lacks" in lab("replay", "t", status=1).stderr


def test_erasing_an_episode_does_not_get_its_forged_grade_past_a_replay(lab, endpoint):
    lab("run", lab.study(endpoint.url, concurrency=1))
    rewrite(lab.ledger, "judge.scored", lambda data, _: data["scores"].update(score=10.0))
    assert "item i0" in lab("replay", "central", status=1).stderr
    for item in ("i0", "i1", "i2"):
        lab("erase", "--run", "central", "--item", item, "--reason", "asked to")
    assert "grades of 3 episodes" in lab("replay", "central", status=4).stderr


def test_a_replay_that_checked_nothing_does_not_pass(lab, endpoint):
    endpoint.handler = lambda request: Response(401, {})
    lab("run", lab.study(endpoint.url), status=3)
    assert "nothing was checked" in lab("replay", "central", status=4).stderr
