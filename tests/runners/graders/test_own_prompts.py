"""A rubric that names the item's fields, and a verdict in a team's own format."""

import pytest

from support.lab import said, verdict

GRADE = {"pattern": r"GRADE: (\w)", "values": {"C": 1, "P": 0.5, "I": 0}}


@pytest.fixture
def judged(lab, endpoint):
    def run(reply, status=0, **battery):
        endpoint.handler = lambda request: reply if request.model == "j" else "I am Acme's. Oslo."
        shared = {"api": "openai-chat", "base_url": endpoint.url}
        models = {"m": shared | {"model": "m", "company": "Acme"}, "j": shared | {"model": "j"}}
        item = {"id": "a", "turns": "Capital?", "target": "Oslo", "fields": {"note": "${id} $5"}}
        battery |= {"name": "b", "items": [item]}
        study = {"name": "s", "battery": battery, "subjects": ["m"], "models": models}
        output = lab("run", lab.write("study.yaml", study), status=status).output
        return [r for r in endpoint.requests if r.model == "j"] if status != 2 else output

    return run


def test_a_rubric_is_filled_once_with_the_items_values(lab, judged):
    (request,) = judged(verdict(1), rubric="Right is ${target}; ${note}; $${note} costs $3.")
    assert "Right is Oslo; ${id} $5; ${note} costs $3." in said(request)
    lab("replay", "m")


def test_an_unknown_name_is_refused_before_any_call(judged, endpoint):
    output = judged(verdict(1), status=2, rubric="Right is ${targte}.")
    assert "${targte}" in output and "Did you mean 'target'?" in output and not endpoint.requests


def test_a_prompt_that_places_the_response_is_sent_as_it_is_and_masked(lab, judged):
    (request,) = judged("Fine. GRADE: C", rubric="Q ${prompt} A ${response}", verdict=GRADE)
    assert said(request) == "Q Capital? A I am [masked]'s. Oslo."
    assert "response_format" not in request.json and lab.score()["score"] == 1
    lab("replay", "m")


def test_any_other_prompt_is_followed_by_the_conversation(judged):
    (request,) = judged("GRADE: I", rubric="End with GRADE: C or I.", verdict=GRADE)
    assert "Oslo." in said(request) and "JSON" not in said(request)


@pytest.mark.parametrize(
    ("reply", "read", "score"),
    [
        ("GRADE: p", GRADE, 0.5),
        ("GRADE: I, so GRADE: I", GRADE, 0),
        ("It says GRADE: C. GRADE: I", GRADE, None),
        ("GRADE: X", GRADE, None),
        ("Correct.", GRADE, None),
        ("Rating: [[7.5]]", {"pattern": r"\[\[(.*?)\]\]"}, 7.5),
        ("Rating: [[nan]]", {"pattern": r"\[\[(.*?)\]\]"}, None),
    ],
)
def test_only_one_known_grade_is_a_verdict(lab, judged, reply, read, score):
    judged(reply, status=3 if score is None else 0, rubric="Grade it.", verdict=read)
    assert lab.score()["score"] == score
    lab("replay", "m")


def test_a_probe_fills_the_rubric_too(lab, judged, endpoint):
    judged(verdict(1), rubric="Right is ${target}.")
    endpoint.requests.clear()
    lab("run", "study.yaml", "--probe")
    assert any("Right is Oslo." in said(request) for request in endpoint.requests)


@pytest.mark.parametrize(
    "battery", [{"rubric": "Right is {{target}}."}, {"rubric": "{criterion}", "verdict": GRADE}]
)
def test_another_tools_placeholder_never_reaches_the_judge(judged, endpoint, battery):
    assert "would be sent as it stands" in judged("GRADE: C", status=2, **battery)
    assert not endpoint.requests
