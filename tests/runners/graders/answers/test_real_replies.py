"""Agreement with the labels of public replies. docs/reference/answers.md gives the sources."""

import csv
import json

import pytest

from evalledger.runners.graders.answers.choice import choice_target, read_choice
from evalledger.runners.graders.answers.exact import exact_target, read_exact, same_text
from evalledger.runners.graders.answers.number import number_target, read_number, same_number


def replies(folder, name):
    with (folder / "answers" / f"{name}.jsonl").open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("name", "count", "least"), [("number", 311, 0.98), ("number_misread", 30, 0.9)]
)
def test_numbers_agree_with_the_labels(public_data, name, count, least):
    rows, agreed = replies(public_data, name), 0
    for row in rows:
        read = read_number(row["response"])
        passed = read is not None and same_number(read, number_target(row["target"]))
        agreed += passed == row["correct"]
    assert len(rows) == count
    assert agreed / count >= least


def test_choices_agree_with_the_labels(public_data):
    agreed = [
        (read_choice(row["response"], ()) == choice_target(row["target"], (), None))
        == row["correct"]
        for row in replies(public_data, "choice")
    ]
    assert len(agreed) == 307
    assert sum(agreed) / 307 >= 0.98


@pytest.mark.parametrize(
    ("name", "count", "least"), [("choice", 307, 0.98), ("choice_misread", 89, 0.9)]
)
def test_the_letter_read_is_the_letter_given(public_data, name, count, least):
    labels = table(public_data / "answers/choice_letters.csv")
    given = {row["item"]: row["letter"] or None for row in labels}
    rows = replies(public_data, name)
    assert len(rows) == count
    assert sum(read_choice(r["response"], ()) == given[r["item"]] for r in rows) / count >= least


# Chen, Zaharia and Zou, arXiv:2307.09009. They take "yes" wherever it occurs, so the two snapshots
# of GPT-3.5, which often say both, are not comparable.
@pytest.mark.parametrize(("model", "published"), [("gpt-4-0314", 840), ("gpt-4-0613", 511)])
def test_short_answers_give_the_published_accuracy(public_data, model, published):
    rows = table(public_data / "drift/PRIME_FULL_EVAL.csv")
    read = [(read_exact(r["answer"]), r["ref_answer"]) for r in rows if r["model"].endswith(model)]
    assert len(read) == 1000
    assert sum(same_text(a, exact_target(target)) for a, target in read if a) == published
