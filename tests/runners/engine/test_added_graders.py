"""`judge FILE --run RUN`: scorers and panels that a run was not planned with."""

import csv
from collections import Counter
from zipfile import ZipFile

import pytest

from support.forgery import rewrite
from support.lab import said

NUMBER = {"scorers": {"correct": {"match": "number"}}}
# The source passes a and b. The right answers are those of a and c.
TABLE = """item,prompt,response,target,score
a,One and one?,It is 2.,2,1
b,Two and two?,The answer is 147,4,1
c,Three and three?,$6.00,6,0
d,Four and four?,I do not know.,8,0
"""


def scores(lab, *flags):
    return {row["metric"]: row["score"] for row in lab.table("scores", *flags)}


def judge(lab, graders, *runs, status=0):
    flags = [word for run in runs or ["bot"] for word in ("--run", run)]
    return lab("judge", lab.write("graders.yaml", graders), *flags, status=status).output


def restate(lab, rules="strict@1"):
    lab("restate", rules, "--author", "lead", "--reason", "The new grader is right")


@pytest.fixture
def imported(lab):
    lab("import", lab.write("bot.csv", TABLE))
    lab("publish", "first", "--author", "lead")


@pytest.fixture
def rubric(endpoint):
    """Judge `a` passes all but 147, and judge `b` only a reply that holds the target."""

    def reply(request):
        response, target = said(request).split(" | ")
        right = "147" not in response if request.model == "a" else f"{target}." in response
        return f"GRADE: {'C' if right else 'I'}"

    endpoint.handler = reply
    models = {n: {"api": "openai-chat", "base_url": endpoint.url, "model": n} for n in "ab"}
    verdict = {"pattern": r"GRADE: (\w)", "values": {"C": 1, "I": 0}}
    return {"rubric": "${response} | ${target}", "verdict": verdict, "models": models}


@pytest.mark.both_databases
def test_a_scorer_gives_an_import_a_new_metric_once(lab, imported):
    judge(lab, NUMBER)
    rows = [row for row in lab.table("measurements") if row["metric"] == "correct"]
    assert [row["score"] for row in rows] == [1, 0, 1, 0]
    assert [row["no_answer"] for row in lab.table("scores")] == [None, 1]
    size = len(lab.events())
    judge(lab, NUMBER)
    assert len(lab.events()) == size
    lab("verify")
    lab("replay", "bot")


def test_in_a_recorded_metric_it_waits_for_a_restatement(lab, imported):
    told = judge(lab, {"scorers": {"score": {"match": "pattern", "pattern": r"is (\d+)"}}})
    assert "only after: evalledger restate strict@1 --run" in told and scores(lab) == {"score": 0.5}
    restate(lab)
    assert scores(lab) == {"score": 0.25}
    lab("verify")
    lab("replay", "bot")


def test_a_panel_grades_an_import_and_its_agreement_is_measured(lab, imported, rubric, endpoint):
    assert "Made 8 calls" in judge(lab, rubric | {"metric": "graded"})
    assert {request.model for request in endpoint.requests} == {"a", "b"}
    # a gives 1, 0, 1, 1 and b gives 1, 0, 1, 0.
    assert scores(lab) == {"score": 0.5, "graded": 0.625}
    # Mean squares: rows 11/24, judges 1/8, error 1/8. So ICC(2,k) is (11/24 - 3/24) / (11/24).
    assert lab.score("--metric", "graded")["icc_2_k"] == pytest.approx(8 / 11)
    assert {row["metric"] for row in lab.table("reliability")} == {"graded"}
    grades = [(g["metric"], g["seat"], g["counted"]) for g in lab.table("grades")]
    assert grades == [("score", "check", True)] * 4 + [("graded", "seated", True)] * 8
    assert "Made 0 calls" in judge(lab, rubric | {"metric": "graded"})
    lab("publish", "second", "--author", "lead")
    lab("bundle", "one.zip", "--run", "bot")
    lab("verify", "--ledger", "one.zip")
    lab("replay", "bot", "--ledger", "one.zip")


def test_a_panel_can_take_the_place_of_the_sources_check(lab, imported, rubric):
    judge(lab, rubric)
    assert scores(lab) == {"score": 0.5}
    restate(lab)
    assert scores(lab) == {"score": 0.625} and lab.score()["icc_2_k"] == pytest.approx(8 / 11)
    lab("verify")
    lab("replay", "bot")


@pytest.mark.parametrize("event", ["check.scored", "judge.scored"])
def test_a_forged_grade_of_an_added_grader_fails_the_replay(lab, imported, rubric, event):
    judge(lab, rubric | NUMBER | {"metric": "graded"})

    def flip(data, _):
        data["scores"] = {metric: 1.0 - score for metric, score in data["scores"].items()}

    rewrite(lab.ledger, event, flip, nth=-1)
    assert "does not follow from the replies" in lab("replay", "bot", status=1).output


def test_a_second_panel_leaves_the_runs_own_as_it_was(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    before, asked = lab.score(), len(endpoint.requests)
    models = {
        "jn": {"api": "openai-chat", "base_url": endpoint.url, "model": "jn", "company": "North"}
    }
    judge(lab, {"rubric": "Rate it.", "metric": "again", "models": models}, "central")
    assert [request.model for request in endpoint.requests[asked:]] == ["jn"] * 3
    assert lab.score("--metric", "score") == before
    assert scores(lab)["again"] == pytest.approx((4 + 6 + 9) / 3)
    assert "3 episodes driven again" in lab("replay", "central").output
    assert "Made 0 calls" in lab("judge", "study.yaml").output


def test_an_added_judge_may_not_count_for_its_own_company(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    own = {"api": "openai-chat", "base_url": endpoint.url, "model": "jn", "company": "Central"}
    graders = {"rubric": "Rate it.", "metric": "again", "models": {"own": own}}
    assert "own must stand aside" in judge(lab, graders, "central", status=2)
    assert "grader.added" not in lab.counts()


def test_a_study_applies_the_scorers_that_it_has_gained(lab, endpoint):
    items = [{"id": f"i{n}", "turns": f"It has worth {n}.", "target": "3"} for n in (3, 5)]
    lab("run", lab.study(endpoint.url, battery={"items": items}))
    asked = len(endpoint.requests)
    lab("judge", lab.study(endpoint.url, battery={"items": items} | NUMBER))
    assert scores(lab) == {"score": 4, "correct": 0.5} and len(endpoint.requests) == asked
    lab("replay", "central")
    lab("run", "study.yaml")
    lab("judge", "study.yaml")
    assert lab.counts()["grader.added"] == 1


def test_a_study_whose_targets_changed_is_refused(lab, endpoint):
    item = {"id": "a", "turns": "It has worth 3."}
    lab("run", lab.study(endpoint.url, battery={"items": [item | {"target": "3"}]}))
    study = lab.study(endpoint.url, battery={"items": [item | {"target": "4"}]} | NUMBER)
    assert "another `target` in the study than on record" in lab("judge", study, status=2).output


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("item,score\na,1\n", "has scores but no responses"),
        ("item,response,score\na,2,1\n", "item a has no `target`"),
        ("item,response,target,score\na,2,2,1\nb,2,many,1\n", "item b, for the scorer correct"),
    ],
)
def test_a_run_that_cannot_be_graded_is_refused_and_nothing_is_written(lab, table, cause):
    lab("import", lab.write("bot.csv", table))
    size = len(lab.events())
    assert cause in judge(lab, NUMBER, status=2) and len(lab.events()) == size


def test_an_episode_that_a_person_voided_stays_void_in_a_new_metric(lab, imported):
    lab("void", "--run", "bot", "--item", "b", "--reason", "Two readings", "--author", "lead")
    judge(lab, NUMBER)
    assert scores(lab) == pytest.approx({"score": 1 / 3, "correct": 2 / 3})


def test_equal_graders_are_one_instrument_and_others_are_not(lab):
    for name in ("x", "y", "z"):
        lab("import", lab.write(f"{name}.csv", TABLE), "--set", "battery=sums")
    judge(lab, NUMBER, "x")
    judge(lab, NUMBER, "y")
    judge(lab, {"scorers": {"correct": {"match": "exact"}}}, "z")
    x, y, z = (row["instrument"] for row in lab.table("scores", "--metric", "correct"))
    assert x == y != z


def test_a_mended_python_scorer_counts_after_a_restatement(lab, imported):
    graders = {"scorers": {"long": {"python": "score.py:check"}}}
    lab.write("score.py", "def check(item, turns): return item['lenght']")
    assert "voids item a and 3 more: KeyError: 'lenght'" in judge(lab, graders)
    lab.write("score.py", "def check(item, turns): return len(turns[-1]['content']) > 6")
    judge(lab, graders)
    assert scores(lab)["long"] is None
    restate(lab)
    (lab.folder / "score.py").unlink()
    assert scores(lab)["long"] == 0.75
    lab("replay", "bot")


def test_a_judge_is_shown_an_imports_question_and_not_its_subjects_name(lab, endpoint):
    lab(
        "import",
        lab.write(
            "robo-7b.csv",
            "item,prompt,response\na,What is it worth?,I am robo-7b. Worth: worth 4\n",
        ),
    )
    models = {"js": {"api": "openai-chat", "base_url": endpoint.url, "model": "js"}}
    judge(lab, {"rubric": "Rate it.", "models": models}, "robo-7b")
    (request,) = endpoint.requests
    assert "What is it worth?" in said(request) and "robo" not in said(request)
    assert scores(lab) == {"score": 4}
    lab("replay", "robo-7b")


def test_real_answers_get_the_grades_that_their_bracketed_words_give(lab, public_data):
    path = public_data / "drift/PRIME_FULL_EVAL.csv"
    roles = {"item": "id", "subject": "model", "response": "answer", "target": "ref_answer"}
    lab("import", path, *(f"--column={role}={header}" for role, header in roles.items()))
    scorers = {"bracketed": {"match": "pattern", "pattern": r"(?i)\[(yes|no)\]"}}
    lab("judge", lab.write("g.yaml", {"scorers": scorers}), "--battery", "PRIME_FULL_EVAL")
    right = Counter()
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            words = {word for word in ("yes", "no") if f"[{word}]" in row["answer"].lower()}
            right[row["model"]] += words == {row["ref_answer"].lower()}
    found = {row["subject"]: row["score"] for row in lab.table("scores")}
    assert found == pytest.approx({model: count / 1000 for model, count in right.items()})


def test_a_run_that_is_not_graded_yet_passes_no_gate(lab):
    for name in ("x", "y"):
        table = lab.write(f"{name}.csv", "item,response,target\na,2,2\n")
        lab("import", table, "--set", "battery=sums")
    assert "judge FILE" in lab("publish", "early", status=2).stderr
    judge(lab, NUMBER, "x")
    for gate in (["scores", "--fail-below", "0.5"], ["scores", "--fail-on-low-coverage"]):
        assert "y: it has no score here yet" in lab(*gate, status=5).stderr
    judge(lab, {"scorers": {"other": {"match": "number"}}}, "y")
    lab("scores", "--metric", "correct", "--fail-below", "0.5", status=5)
    judge(lab, NUMBER, "y")
    lab("scores", "--metric", "correct", "--fail-below", "0.5")


def test_an_imported_reply_that_was_cut_off_is_not_graded_as_wrong(lab):
    lab.write("bot.csv", "item,response,target,finish_reason\na,4,4,stop\nb,First 3,4,length\n")
    lab("import", "bot.csv")
    lab("judge", lab.write("s.yaml", "scorers: {correct: {match: number}}"), "--run", "bot")
    assert (lab.score()["score"], lab.score()["not_measured"]) == (1, 1)


def test_erasing_an_added_rubric_leaves_no_copy(lab, imported, rubric):
    judge(lab, rubric | {"metric": "judged"})
    lab("erase", "--rubric", "--battery", "bot", "--reason", "Confidential")
    lab("bundle", "all.zip", "--disclose", "all")
    with ZipFile(lab.folder / "all.zip") as bundle:
        assert b"${target}" not in bundle.read("content.jsonl")
    lab("verify")
    assert "Made 8 calls" in judge(lab, rubric | {"metric": "judged"})
