"""Scorers, as a study runs them. The subject repeats what its item says after the colon."""

import sys

import pytest

from support.endpoint import completion
from support.forgery import rewrite
from support.lab import said


@pytest.fixture
def quiz(lab, endpoint):
    endpoint.handler = lambda request: said(request).partition(": ")[2]

    def write(scorers, *items, **study):
        listed = [
            {"id": f"q{n}", "turns": f"Say: {reply}", **({"target": t} if t is not None else {})}
            for n, (reply, t) in enumerate(items)
        ]
        model = {"api": "openai-chat", "base_url": endpoint.url, "model": "m"}
        battery = {"name": "b", "items": listed, "scorers": scorers}
        fields = {"name": "s", "battery": battery, "subjects": ["m"], "models": {"m": model}}
        return lab.write("study.yaml", fields | study)

    return write


def scores(lab):
    return [row["score"] for row in lab.table("measurements")]


def test_a_wrong_answer_and_no_answer_both_score_0_and_are_counted_apart(lab, quiz):
    items = [("The answer is 4.", "4"), ("The answer is 147", "4"), ("I cannot tell.", "4")]
    lab("run", quiz({"correct": {"match": "number"}}, *items, ("It is $1,250.00.", "1250")))
    row = lab.score()
    assert (row["metric"], row["score"], row["n"], row["no_answer"]) == ("correct", 0.5, 4, 1)
    # Wilson's interval for 2 of 4.
    assert (row["ci_low"], row["ci_high"]) == pytest.approx((0.1500, 0.8500), abs=1e-4)
    assert scores(lab) == [1, 0, 0, 1]
    assert "4 episodes driven again" in lab("replay", "m").output


@pytest.mark.parametrize(
    ("scorer", "reply", "target", "score", "no_answer"),
    [
        ({"match": "choice"}, "The answer is (B).", "b", 1, 0),
        ({"match": "choice"}, "The answer is (B) or (C).", "B", 0, 1),
        ({"match": "choice", "numbered_from": 0}, "Answer: B", "1", 1, 0),
        ({"match": "exact"}, "Answer: oslo.", ["Christiania", "Oslo"], 1, 0),
        ({"match": "exact"}, "Answer: Bergen", "Oslo", 0, 0),
        ({"match": "pattern"}, "The answer is 147", "4", 0, 0),
        ({"match": "pattern"}, "The answer is 147", r"1\d\d", 1, 0),
        ({"match": "pattern", "pattern": r"<(\w+)>"}, "<a> and again <A>", "a", 1, 0),
        ({"match": "pattern", "pattern": r"<(\w+)>"}, "<a> or <b>", "a", 0, 1),
        ({"match": "pattern", "pattern": r"<(\w+)>"}, "a", "a", 0, 1),
    ],
)
def test_each_way_of_matching(lab, quiz, scorer, reply, target, score, no_answer):
    lab("run", quiz({"correct": scorer}, (reply, target)))
    assert (lab.score()["score"], lab.score()["no_answer"]) == (score, no_answer)


@pytest.mark.parametrize(
    ("match", "target", "cause"),
    [
        ("number", "four or so", "item q1, for the scorer correct: its target 'four or so'"),
        ("number", None, "item q1 has no `target`"),
        ("exact", "contains: Paris", "is an assertion of promptfoo's"),
        ("pattern", "(", "is no usable pattern"),
    ],
)
def test_a_target_that_cannot_be_read_is_refused_before_any_call(
    lab, endpoint, quiz, match, target, cause
):
    study = quiz({"correct": {"match": match}}, ("1", "1"), ("2", target))
    assert cause in lab("run", study, status=2).output
    assert not endpoint.requests and not lab.ledger.exists()


def test_a_forged_score_fails_the_replay(lab, quiz):
    lab("run", quiz({"correct": {"match": "number"}}, ("3", "4")))
    rewrite(lab.ledger, "check.scored", lambda data, _: data.update(scores={"correct": 1.0}))
    assert "does not follow from the replies" in lab("replay", "m", status=1).output


def test_a_slow_pattern_voids_its_own_metric_alone(lab, quiz, monkeypatch):
    monkeypatch.setattr("evalledger.projections.rules.patterns.SEARCH_SECONDS", 0.05)
    scorers = {"slow": {"match": "pattern", "pattern": r"(a|aa)+$"}, "same": {"match": "exact"}}
    lab("run", quiz(scorers, ("a" * 60 + "b", "x")))
    found = {row["metric"]: (row["status"], row["cause"]) for row in lab.table("measurements")}
    assert found == {"slow": ("void", "slow_pattern"), "same": ("measured", None)}
    lab("replay", "m")


SCORER = """
import pathlib

def check(item, turns):
    pathlib.Path("calls").open("a").write(".")
    print("noise")
    assert turns[0]["role"] == "user" and turns[-1]["role"] == "assistant"
    return eval(turns[-1]["content"], {"item": item})
"""


def test_a_python_scorer_gives_a_bool_a_number_or_no_grade_and_a_failure_voids(lab, quiz):
    lab.write("score.py", SCORER)
    replies = ["item['target'] == 't'", "0.25", "None", "1 / 0", "'yes'", "float('nan')", "exit()"]
    told = lab("run", quiz({"own": {"python": "score.py:check"}}, *((r, "t") for r in replies)))
    assert "noise" not in told.stdout
    assert (
        "The scorer own failed, and so voids item q3 and 3 more: ZeroDivisionError" in told.stderr
    )
    found = [(row["status"], row["score"]) for row in lab.table("measurements")]
    assert (
        found
        == [("measured", 1), ("measured", 0.25), ("not_measured", None)] + [("void", None)] * 4
    )
    assert (lab.score()["score"], lab.score()["no_answer"]) == (0.625, None)
    (lab.folder / "calls").unlink()
    lab("verify")
    assert "7 results of Python scorers taken as recorded" in lab("replay", "m").output
    assert not (lab.folder / "calls").exists()


def test_other_code_is_another_instrument(lab, quiz):
    study = quiz({"own": {"python": "score.py:check"}}, ("1", "t"))
    for text in (SCORER, SCORER, SCORER + "# edited\n"):
        lab.write("score.py", text)
        lab("run", study)
    first, second, third = (row["instrument"] for row in lab.table("scores"))
    assert first == second != third


def test_a_scorer_keeps_its_own_range_beside_judges(lab, endpoint):
    lab.write("score.py", "def check(item, turns): return 42")
    items = [{"id": "a", "turns": "It has worth 5.", "target": "5"}]
    scorers = {"correct": {"match": "number"}, "own": {"python": "score.py:check"}}
    lab("run", lab.study(endpoint.url, battery={"items": items, "scorers": scorers}))
    found = {row["metric"]: (row["score"], row["best"]) for row in lab.table("scores")}
    assert found == {"score": (5, 5), "correct": (1, 1), "own": (42, None)}
    lab("replay", "central")


def test_an_unanswered_episode_is_a_gap_between_0_and_1(lab, endpoint, quiz):
    study = quiz({"correct": {"match": "number"}}, ("4", "4"), ("cut", "4"))
    endpoint.handler = lambda r: completion("4", "length" if "cut" in said(r) else "stop")
    lab("run", study)
    row = lab.score()
    assert (row["score"], row["worst"], row["best"], row["no_answer"]) == (1, 0.5, 1, 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("raise SystemExit(0)", "SystemExit"),
        ("def check(reply): return 1", "too many positional arguments"),
        ("async def check(item, turns): return 1", "not `async`"),
    ],
)
def test_a_function_that_could_never_score_is_refused_before_any_call(
    lab, endpoint, quiz, text, cause
):
    lab.write("score.py", text)
    study = quiz({"own": {"python": "score.py:check"}}, ("1", "t"))
    assert cause in lab("run", study, status=2).output and not endpoint.requests


def test_a_python_scorer_imports_the_files_beside_it(lab, quiz, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    lab.write("beside_the_scorer.py", "WORTH = 7")
    lab.write("score.py", "from beside_the_scorer import WORTH\ndef check(i, t): return WORTH")
    lab("run", quiz({"own": {"python": "score.py:check"}}, ("1", "t")))
    assert lab.score()["score"] == 7
