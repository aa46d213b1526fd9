"""What an import keeps of an item's target, choices and fields, and of a grader's reasons."""

import json
import os
import re
import subprocess
from copy import deepcopy
from pathlib import Path

import pytest
from parsers.logs import INSPECT_HEADER, INSPECT_SAMPLE, LOGS, STAMP

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import ResponseReceived
from evalledger.runners import open_ledger
from evalledger.runners.intake.details import MAX_DETAIL

SAID = "It says so."


def load(desk, files):
    for name, value in files.items():
        lines = value if name.endswith(".jsonl") else [value]
        (path := desk.folder / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(value if isinstance(value, str) else "\n".join(map(json.dumps, lines)))
    desk.load(desk.folder / "logs")
    return desk.details()[0]


@pytest.mark.parametrize(
    ("kind", "more", "expected"),
    [
        (
            "inspect",
            {},
            {"target": "B", "choices": ["No", "Done"], "fields": {"x": "easy"}, "why": {"s": SAID}},
        ),
        ("lm-eval", {}, {"target": "A", "fields": {"x": "easy"}}),
        ("promptfoo", {}, {"target": "A1", "fields": {"x": 1}, "why": {"promptfoo": SAID}}),
        ("tau-bench", {}, {"fields": {"x": "easy"}, "why": {"tau-bench": '{"r_actions": 1.0}'}}),
        (
            "atif",
            {"a/verifier/test-stdout.txt": "x" * 20_000 + "1 passed"},
            {"fields": {"source": "tb"}, "why": {"verifier": f"[...]\n{'x' * 9_992}1 passed"}},
        ),
        (
            "mini-swe-agent",
            {"a/report.json": {"resolved": False, "tests_status": {"F": {"failure": ["t"]}}}},
            {"why": {"swe-bench": "F: 0 passed, 1 failed\n  t"}},
        ),
    ],
)
def test_each_format(desk, lab, kind, more, expected):
    assert load(desk, LOGS[kind] | more) == expected
    assert not desk.faults()
    lab("replay", desk.cells("runs", "run")[0][0])


def test_inspect_s_shuffled_choices_are_lettered_as_in_the_transcript(desk, lab, inspect_python):
    folder = desk.folder / "logs"
    env = os.environ | {"XDG_DATA_HOME": str(desk.folder), "XDG_CACHE_HOME": str(desk.folder)}
    script = Path(__file__).parents[2] / "support/write_inspect_choices.py"
    subprocess.run([inspect_python, script, folder], cwd=desk.folder, env=env, check=True)
    runs = desk.load(folder)
    found = desk.details()
    assert [each["choices"]["ABCD".index(each["target"])] for each in found] == ["Paris"] * 16
    assert len({each["target"] for each in found[8:]}) > 1
    for run in runs:
        for item in range(1, 9):
            shown = lab("show", "--run", run.run, "--item", item).stdout
            answered = re.search(r"^    (?:ANSWER: |The answer is \()(\w)", shown, re.MULTILINE)
            assert f"target:\n    {answered[1]}\n" in shown


@pytest.mark.parametrize(
    ("continuations", "target", "expected"),
    [("A B C", "2", "C"), ("5 1 0", 1, "1"), ("1 2 3", "2", None), ("no yes", "yes", "yes")],
)
def test_lm_eval_s_target_among_continuations(desk, continuations, target, expected):
    files, choices = deepcopy(LOGS["lm-eval"]), continuations.split()
    files[f"samples_sums_{STAMP}.jsonl"][0] |= {
        "arguments": [["Q", f" {each}"] for each in choices],
        "resps": [[[-1, False]]] * len(choices),
        "target": target,
    }
    found = load(desk, files)
    assert (found.get("target"), found["choices"]) == (expected, choices)


@pytest.mark.parametrize(
    "assertions",
    [
        [{"type": "contains", "value": "a"}, {"type": "contains", "value": "b"}],
        [{"type": "not-equals", "value": "a"}],
        [{"type": "equals", "value": "file://right.txt"}],
        [{"type": "equals", "value": "{{ x | upper }}"}],
        [{"type": "equals", "value": "a", "transform": "output.name"}],
    ],
)
def test_promptfoo_s_target_is_never_a_guess(desk, assertions):
    files = deepcopy(LOGS["promptfoo"])
    files["out.json"]["results"][0]["testCase"] = {"assert": assertions}
    assert "target" not in load(desk, files)


def test_credentials_media_and_documents_are_left_out_and_named(desk):
    metadata = {
        "api_key": "hunter2",
        "setup": {"env": {"PASSWORD": "hunter2"}},
        "db": "postgres://me:hunter2@db.example/x",
        "picture": "data:image/png;base64,AAAA",
        "book": "x" * (MAX_DETAIL + 1),
        **{f"page{n}": "x" * 45_000 for n in range(5)},
        "answer_key": "B",
        "odd": float("nan"),
    }
    scores = {"s": {"value": "C", "explanation": "401 from https://j.example/?api_key=hunter2"}}
    sample = INSPECT_SAMPLE | {"metadata": metadata, "scores": scores}
    found = load(desk, {"log.json": INSPECT_HEADER | {"samples": [sample]}})
    assert list(found["fields"]) == ["page0", "page1", "page2", "page3", "answer_key", "odd"]
    assert "why" not in found
    said = "\n".join(desk.said)
    assert all(f"'{name}'" in said for name in metadata.keys() - found["fields"].keys())
    assert "hunter2" not in said


def test_a_table_s_other_columns_are_kept_only_on_request(desk):
    table = (
        "item,response,target,choices,explanation,cost,topic,patient,score\n"
        '1,b, B ,"[""a"", ""b""]",Fine.,0.5,sums,Ann,1\n'
    )
    desk.load(table)
    asked = {role: role for role in ("choices", "explanation", "cost")}
    desk.load(table, columns=asked, fields=["topic"], values={"run": "all"})
    more = {"choices": ["a", "b"], "fields": {"topic": "sums"}, "why": {"table": "Fine."}}
    assert desk.details() == [{"target": "B"}, {"target": "B"} | more]
    assert [reply.cost for reply in desk.events(ResponseReceived)] == [None, 0.5]


def test_rows_of_one_episode_have_one_target(desk):
    table = "item,judge,target,score\n1,ann,4,1\n1,bob,5,1\n"
    assert "disagree on the 'target' of item '1'" in desk.refusal(table)


def test_responses_need_no_scores(lab):
    lab.write("quiz.csv", "item,response,target\n1,It is 4.,4\n2,It is 147.,4\n3,No idea.,4\n")
    said = lab("import", "quiz.csv").stderr
    (run,) = [row["run"] for row in lab.table("runs")]
    assert f"evalledger judge FILE --run {run}" in said
    assert lab.table("scores") == []
    assert "no scores yet" in lab("explain").stdout
    lab.write("marks.yaml", {"scorers": {"correct": {"match": "number"}}})
    lab("judge", "marks.yaml", "--run", run)
    assert lab.score()["score"] == pytest.approx(1 / 3)
    assert "No scores yet" not in lab("import", "quiz.csv").stderr
    shown = lab("show", "--item", "2").stdout
    assert "target:\n    4\n\nanswer read for correct:\n    147\n" in shown
    assert "[none, or two that conflict]" in lab("explain", "--item", "3").stdout


@pytest.mark.parametrize("header", ["correct", "Is Correct", "judge_score", "acc", "passed"])
def test_scores_under_another_header_are_not_passed_over(desk, header):
    table = f"item,response,{header}\n1,4,1\n"
    assert f"{header!r} may hold them" in desk.refusal(table)
    assert [run.scored for run in desk.load(table, columns={"score": ""})] == [False]


def test_an_answer_may_be_the_response_or_the_target(desk):
    assert "may be the response, or the right answer" in desk.refusal("item,answer\n1,4\n")


@pytest.mark.parametrize(
    ("finish", "outcome"),
    [
        *(("stop", "answered"), ("end_turn", "answered"), (None, "answered")),
        *(("length", "truncated"), ("MAX_TOKENS", "truncated"), ("content_filter", "blocked")),
    ],
)
def test_python_records_a_target_and_a_finish_reason(desk, finish, outcome):
    with (
        open_ledger(desk.ledger) as ledger,
        ledger.record_run(subject="s", battery="b", items=["a"]) as run,
        run.episode("a") as episode,
    ):
        episode.target(4, fields={"terms": (2, 2)})
        episode.target("4", fields={"terms": (2, 2)})
        with pytest.raises(BadInput, match="on record otherwise"):
            episode.target(5)
        with pytest.raises(BadInput, match="credential"):
            episode.target(4, fields={"api_key": "hunter2"})
        episode.prompt("2 + 2?")
        with pytest.raises(BadInput, match="may be a verdict"):
            episode.response("4", outcome="failed")
        episode.response("4", outcome=finish)
    assert [reply.outcome for reply in desk.events(ResponseReceived)] == [outcome]
    assert desk.details() == [{"target": "4", "fields": {"terms": [2, 2]}}]
