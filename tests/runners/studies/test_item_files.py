"""A user's own table of questions, as each tool saves it."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from evalledger.ledger.errors import BadInput
from evalledger.runners.studies.cells import parsed
from evalledger.runners.studies.study import load_study

EXACT = {"correct": {"match": "exact"}}
CHOICE = {"correct": {"match": "choice"}}
PNG = b"\x89PNG\r\n\x1a\n\x00\x00"
PASSAGE = "The moon pulls on the sea."


@pytest.fixture
def load(tmp_path):
    def load(items, form="csv", **battery):
        if form != "inline":
            path = tmp_path / f"items.{form}"
            if isinstance(items, str):
                path.write_text(items)
            elif form == "jsonl":
                path.write_text("".join(json.dumps(row) + "\n" for row in items))
            else:
                writer = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}[form]
                getattr(pd.DataFrame(items), writer)(path, index=False)
            items = path.name
        study = {
            "name": "s",
            "battery": {"name": "b", "items": items, "scorers": EXACT} | battery,
            "subjects": ["m"],
            "models": {"m": {"api": "openai-chat", "model": "m"}},
        }
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
        return load_study(tmp_path)

    return load


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize(("question", "answer"), [("question", "answer"), ("input", "ideal")])
def test_every_format_gives_the_same_items(load, form, question, answer):
    rows = [
        {question: "Sky?", "options": ["red", "it's blue"], answer: "B", "level": 1},
        {question: "Two?", "options": ["1.50", "2"], answer: "B", "level": 2},
    ]
    study = load(rows, form, scorers=CHOICE)
    assert [(item.id, item.turns, item.target) for item in study.items] == [
        ("1", ("Sky?\n\nA. red\nB. it's blue",), "B"),
        ("2", ("Two?\n\nA. 1.50\nB. 2",), "B"),
    ]
    assert study.items[0].fields == rows[0] | {"level": "1"}
    assert study.unused_columns == ("level",)


@pytest.mark.parametrize(
    ("choices", "target"),
    [
        ('["red", "blue"]', "B"),
        ("['red', 'blue']", "B"),
        (str(np.array(["red", "blue"], dtype=object)), "B"),
        (str([np.str_("red"), np.str_("blue")]), "B"),
        (
            str({"text": np.array(["red", "blue"]), "label": np.array(["1", "2"], dtype=object)}),
            "2",
        ),
        ('[{"label": "x", "text": "red"}, {"label": "y", "text": "blue"}]', "y"),
        ('{"A": "red", "B": "blue"}', "B"),
        ('["A)red", "B)blue"]', "B"),
    ],
)
def test_choices_are_read_however_they_were_printed(load, choices, target):
    (item,) = load([{"question": "Sky?", "choices": choices, "answerKey": target}]).items
    assert (item.choices, item.target) == (("red", "blue"), "B")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text(), min_size=1, max_size=30))
def test_a_printed_list_of_texts_is_read_back(texts):
    for printed in (str(texts), json.dumps(texts), str(np.array(texts, dtype=object))):
        assert parsed(printed) == texts


@pytest.mark.parametrize(
    ("prompt", "sent"),
    [
        ("Q: ${question}\nLetter:", "Q: Sky?\n\nA. red\nB. blue\n\nLetter:"),
        ("${choices}\n${question}", "A. red\nB. blue\nSky?"),
        ("${question} ${options}", "Sky? A. red\nB. blue"),
        ("$5 $${x} ${ prompt }\n", "$5 ${x} Sky?\n\nA. red\nB. blue"),
    ],
)
def test_choices_are_sent_once_under_any_template(load, prompt, sent):
    rows = [{"question": "Sky?", "options": ["red", "blue"], "answer": "B"}]
    assert load(rows, prompt=prompt).first_item.turns == (sent,)


def test_columns_names_the_roles(load):
    text = "QID,text,w,x,y,key,topic\nq7,Sky?,red,blue,,x,colour\n"
    columns = {
        "id": "qid",
        "prompt": "text",
        "choices": [*"wxy"],
        "target": "key",
        "domain": "topic",
    }
    study = load(text, columns=columns)
    (item,) = study.items
    assert (item.id, item.domain, item.target) == ("q7", "colour", "B")
    assert (item.turns, study.unused_columns) == (("Sky?\n\nA. red\nB. blue",), ())


def test_a_template_can_be_the_whole_question(load):
    study = load("x,y,answer\n1,${y},3\n", prompt="${x} + ${y}?")
    assert study.first_item.turns == ("1 + ${y}?",)


def test_a_worked_solution_is_a_field(load):
    study = load("problem,solution,answer\n1+1?,Add them.,2\n")
    assert (study.first_item.solution, study.unused_columns) == (None, ("solution",))


def test_only_a_column_of_lists_holds_several_targets(load):
    lists = [{"question": "a", "answer": ["x", "y"]}, {"question": "b", "answer": ["z"]}]
    assert [item.target for item in load(lists).items] == [("x", "y"), "z"]
    outputs = [{"question": "a", "answer": "['x', 'y']"}, {"question": "b", "answer": "7"}]
    assert [item.target for item in load(outputs).items] == ["['x', 'y']", "7"]


def test_an_inline_item_keeps_its_numbers_as_typed(load, tmp_path):
    item = {"prompt": "Is it out?", "target": "yes", "fields": {"v": "VERSION", "n": 3, "x": "y"}}
    path = load([item], "inline", prompt="${v} ${n} ${prompt}").path
    path.write_text(path.read_text().replace("VERSION", "3.10"))
    study = load_study(path)
    assert (study.first_item.id, study.first_item.turns) == ("1", ("3.10 3 Is it out?",))
    assert (study.first_item.fields["n"], study.unused_columns) == (3, ("x",))


def row(**cells):
    return [{"question": "Why?", "answer": "so"} | cells]


def chat(*messages):
    return [{"messages": [{"role": r, "content": c} for r, c in messages], "answer": "so"}]


@pytest.mark.parametrize(
    ("items", "form", "battery", "words"),
    [
        (row(), "csv", {"prompt": "${questoin}"}, ["${questoin}", "Did you mean 'question'"]),
        (row(h="x") + row(h=" "), "csv", {"prompt": "${question}${h}"}, ["line 3", "'h' is blank"]),
        (row() + row(question=""), "csv", {}, ["line 3", "question is blank"]),
        (row(), "csv", {"prompt": "Answer."}, ["leaves out the question", "${question}"]),
        (row(), "csv", {"columns": {"target": "answr"}}, ["'answr'", "Did you mean 'answer'"]),
        (row(query="x"), "csv", {}, ["question or query could be the question"]),
        (row(ideal="x"), "csv", {}, ["answer or ideal could be the target"]),
        (row(context=PASSAGE), "csv", {}, ["nothing uses 'context'", "ignore: [context]"]),
        (row(Passage="x"), "csv", {"columns": {"cluster": "passage"}}, ["nothing uses 'Passage'"]),
        (row(input="x"), "csv", {"prompt": "${question}"}, ["nothing uses 'input'"]),
        (row(A="x", B="y"), "csv", {}, ["nothing uses 'A'", "choices: [A, B, C, D]"]),
        (row(option_a="x", option_b="y"), "csv", {}, ["nothing uses 'option_a'"]),
        (row(A="", B="y"), "csv", {"columns": {"choices": [*"AB"]}}, ["line 2", "'A' is blank"]),
        (row(options="red; blue"), "csv", {}, ["line 2", "not a list of choices"]),
        (row(options="['a' 'b' ... 'z']"), "csv", {}, ["line 2", "not valid JSON"]),
        (row(options=[*map(str, range(27))]), "csv", {}, ["more choices than the 26"]),
        (row(image="cat"), "csv", {}, ["line 2", "'image' is an image"]),
        (row(image="a.png"), "csv", {"prompt": "${question}${image}"}, ["'image' is an image"]),
        (row(file="https://example.org/a.jpg"), "csv", {}, ["'file' is an image"]),
        (row(x="data:image/png;base64,AAAA"), "csv", {"prompt": "${question}${x}"}, ["an image"]),
        (row(x={"bytes": PNG, "path": None}), "parquet", {}, ["'x' is an image"]),
        (row(x={"bytes": PNG, "path": None}), "csv", {}, ["'x' is an image"]),
        (row(x=PNG), "parquet", {}, ["'x' is an image"]),
        (chat(("user", [{"type": "image_url"}])), "jsonl", {}, ["line 1", "'image_url'"]),
        (chat(("user", "a"), ("assistant", "b")), "jsonl", {}, ["nothing to answer"]),
        (chat(("tool", "a"), ("user", "b")), "jsonl", {}, ["message 1", "'tool'"]),
        (chat(("user", "a"), ("system", "b"), ("user", "c")), "jsonl", {}, ["before all others"]),
        ([{"prompt": "a", "turns": "b"}], "inline", {}, ["line", "remove one"]),
        ([{"prompt": "a", "fields": {"context": "b"}}], "inline", {}, ["nothing uses 'context'"]),
        (row(), "csv", {"slices": ["answr"]}, ["'answr'", "Did you mean 'answer'"]),
        (row(s="Easy") + row(s="easy"), "csv", {"slices": ["s"]}, ["'Easy'", "one way"]),
        (row(s=["a"]), "jsonl", {"slices": ["s"]}, ["line 1", "several"]),
        (row(s="a\nb"), "csv", {"slices": ["s"]}, ["line 2", "slice 's'"]),
        (row(), "csv", {"examples": {"items": "items.csv"}}, ["line 2", "also item 1"]),
        (row(), "csv", {"examples": {"items": [{"prompt": " WHY? ", "target": "x"}]}}, ["also"]),
        (row(), "csv", {"examples": {"items": "items.csv", "count": 2}}, ["2 examples", "are 1"]),
        (row(), "csv", {"examples": {"items": [{"prompt": "How?"}]}}, ["${target}"]),
    ],
)
def test_nothing_is_lost_in_silence(load, items, form, battery, words):
    with pytest.raises(BadInput) as refusal:
        load(items, form, **battery)
    assert [word for word in words if word not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("items", "battery"),
    [
        (row(context=PASSAGE), {"ignore": "context"}),
        (row(context=PASSAGE), {"prompt": "${context} ${question}"}),
        (row(context=PASSAGE), {"rubric": "It must follow from: ${context}"}),
        (row(image={"bytes": PNG}), {"ignore": ["image"]}),
        (row(options="none"), {"ignore": ["options"]}),
    ],
)
def test_a_column_may_be_used_or_left_out_on_purpose(load, items, battery):
    assert load(items, "parquet", **battery).unused_columns == ()


def test_a_column_that_the_question_already_holds_or_that_is_blank_is_only_named(load):
    study = load(row(question=f"{PASSAGE} Why?", context=PASSAGE, image=""))
    assert study.unused_columns == ("context", "image")


def test_an_example_with_shuffled_choices_is_still_the_item(load):
    example = {"prompt": "Why?", "choices": ["b", "a"], "target": "A"}
    with pytest.raises(BadInput, match="also item 1"):
        load(row(choices=["a", "b"]), examples={"items": [example]})


def test_an_example_answers_with_the_letter_of_its_numbered_target(load):
    example = {"prompt": "How?", "choices": ["c", "d"], "target": "1"}
    study = load(
        row(choices=["a", "b"], answer="0"),
        scorers={"correct": {"match": "choice", "numbered_from": 0}},
        examples={"items": [example], "reply": "Answer: ${target}"},
    )
    assert [turn.text for turn in study.first_item.examples] == ["How?\n\nA. c\nB. d", "Answer: B"]


@pytest.mark.parametrize("written", ["{y}", "{{y}}", "{{ y }}", "$y", "${y"])
def test_a_placeholder_in_another_spelling_is_refused(load, written):
    with pytest.raises(BadInput, match="would be sent as it stands"):
        load("x,y,answer\n1,2,3\n", prompt=f"${{x}} + {written}")


def test_braces_that_are_no_placeholder_are_sent(load):
    study = load("x,y,answer\n1,2,3\n", prompt=r"${x} {x} $${y} \frac{y}{y} $y$ {z}")
    assert study.first_item.turns == (r"1 {x} ${y} \frac{y}{y} $y$ {z}",)


def test_a_template_that_asks_every_item_the_same_is_refused(load):
    with pytest.raises(BadInput, match="every item would be asked the same"):
        load("x,answer\n1,2\n2,4\n", prompt="Double <x>.")


@pytest.mark.parametrize("match", ["number", "exact"])
def test_a_choices_position_is_no_target_for_another_scorer(load, match):
    scorers = {"correct": {"match": match}}
    with pytest.raises(BadInput, match="use `match: choice`"):
        load([{"question": "Sky?", "choices": ["red", "blue"], "answer": 1}], scorers=scorers)
    load([{"question": "Suns?", "choices": ["1", "7"], "answer": 1}], scorers=scorers)
