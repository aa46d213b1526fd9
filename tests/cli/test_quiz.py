"""The template `quiz`, as a new user meets it."""

import csv

import pytest
from scipy.stats import binomtest

BRIEF = "system: Answer in one short sentence., params: {temperature: 0, max_tokens: 40}"


@pytest.fixture
def quiz(lab):
    lab("init", "quiz", "--template", "quiz")
    return lab.folder / "quiz"


def edit(path, changes):
    text = path.read_text("utf-8")
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    path.write_text(text, "utf-8")


def point_at(quiz, url, model):
    """Does what the study's comments say."""
    local = "mine: {api: openai-chat, model: "
    changes = {
        "subjects: [bot]": "subjects: [mine]",
        f"# {local}my-model": f"{local}{model}",
        "http://127.0.0.1:8080/v1": url,
    }
    edit(quiz / "study.yaml", changes)


def test_the_answer_key_is_right(quiz):
    with (quiz / "questions.csv").open(encoding="utf-8") as file:
        key = [float(row["answer"]) for row in csv.DictReader(file)]
    sums = [17 + 26, 12 * 12, 2.5 * 60, 4 * 1.5, 80 * 15 / 100, 60 * 45 / 60, 1.25 * 1000]
    assert key == [*sums, 1 / 2 / 2, 12 / 4 + 1, 365 + 1]


def test_the_script_misses_the_fence_and_does_not_know_the_leap_year(lab, quiz):
    lab("run", quiz)
    assert [row["item"] for row in lab.table("measurements") if not row["score"]] == ["9", "10"]
    row = lab.score()
    assert (row["score"], row["n"], row["no_answer"]) == (0.8, 10, 1)
    wilson = binomtest(8, 10).proportion_ci(method="wilson")
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(tuple(wilson))


def test_init_keeps_a_users_questions(lab):
    mine = lab.write("quiz/questions.csv", "mine")
    assert "questions.csv exists" in lab("init", "quiz", "--template", "quiz", status=2).stderr
    assert mine.read_text() == "mine" and list(mine.parent.iterdir()) == [mine]


@pytest.mark.parametrize(
    "text",
    [
        "question,answer\nTwo and two?,4\nTwo and three?,5\n",
        "\ufeffInput;Expected\r\nTwo and two?;4\r\nTwo and three?;5\r\n",
        "id,prompt,target,author\na,Two and two?,4,me\nb,Two and three?,5,me\n",
    ],
)
def test_a_users_own_file_and_model_need_no_other_change(lab, quiz, endpoint, text):
    endpoint.handler = lambda request: "It is 4."
    (quiz / "questions.csv").write_bytes(text.encode())
    point_at(quiz, endpoint.url, "mine")
    lab("run", quiz)
    row = lab.score()
    assert (row["subject"], row["score"], row["n"]) == ("mine", 0.5, 2)


def test_a_real_model_takes_the_quiz_and_a_bundle_proves_its_score(lab, quiz, model_url):
    point_at(quiz, model_url, f"smol, {BRIEF}")
    # The server answers one call at a time.
    edit(quiz / "study.yaml", {"subjects:": "concurrency: 1\nsubjects:"})
    lab("run", quiz)
    row, counts = lab.score(), lab.counts()
    assert counts["response.received"] == counts["episode.finished"] == 10
    # A small model may ramble until it is cut off, which is not measured.
    scores = [each["score"] for each in lab.table("measurements") if each["status"] == "measured"]
    assert len(scores) == row["n"] >= 3
    assert 0 < row["score"] == pytest.approx(sum(scores) / len(scores))

    lab("publish", "first", "--author", "lead", "--allow-low-coverage")
    lab.write("publisher.key", lab("key").stdout)
    lab("bundle", "audit.zip")
    lab.ledger = lab.folder / "audit.zip"
    verified = lab("verify", "--checkpoint", "first.checkpoint", "--key", "publisher.key")
    assert "Derived 1 published figure again" in verified.output
    assert "10 episodes driven again" in lab("replay", "mine").output
    assert lab.score() == row
