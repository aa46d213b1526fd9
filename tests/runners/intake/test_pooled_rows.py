"""Rows of different things are not merged, and rows of one thing are not kept apart."""

from io import StringIO

import pandas as pd
import pytest

from evalledger.projections.rules.rule_set import RuleSet

POOLED = "{},item,score\nm1,1,1\nm1,2,1\nm2,1,1\nm2,3,0\n"


@pytest.mark.parametrize("header", ["model_name", "variant"])
def test_two_models_are_not_one_subject(desk, header):
    message = desk.refusal(POOLED.format(header))
    assert "lines 2 and 4" in message and repr(header) in message
    desk.load(POOLED.format(header), columns={"subject": header})
    assert desk.cells("scores", "subject", "score") == [("m1", 1), ("m2", 0.5)]


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("Model ID,item,score\nm1,1,1\nm2,2,0\n", "Model ID"),
        ("llm,score\nm1,1\nm2,0\n", "llm"),
        ("system,item,judge,score\nA,1,ann,4\nB,1,bob,2\n", "system"),
        ("model_name,subject,item,score\nm1,law,1,1\nm2,law,2,0\n", "model_name"),
        ("epoch,item,score\n1,a,1\n2,a,1\n", "epoch"),
        ("epoch,item,score\n1,a,1\n2,a,0\n", "epoch"),
        ("epoch,item,score\n1,a,\n2,a,1\n", "epoch"),
        ("epoch,item,score\n,a,1\n1,a,1\n2,a,1\n", "epoch"),
        ("criterion,item,judge,score\ntone,a,ann,4\nfacts,a,ann,4\n", "criterion"),
        ("time,item,score\n2026-01-01,a,1\n2026-02-01,a,1\n", "time"),
    ],
)
def test_the_column_that_tells_rows_apart_is_named(desk, table, column):
    assert repr(column) in desk.refusal(table)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("model_name,item,score\nm1,1,1\n,2,0\n", {}),
        ("model_name,item,score\nm1,1,1\nm2,2,0\n", {"columns": {"model": ""}}),
        ("system,item,score\nBe brief.,1,1\nYou are a careful and kind tutor,2,0\n", {}),
        ("judge_model,item,score\nj1,1,1\nj2,2,0\n", {}),
        ("note,item,score\nok,1,1\nok,1,1\n,1,1\nbad,2,0\n", {}),
        ("note,item,judge,score\ngood,1,ann,1\nbad,1,bob,0\n", {}),
        ("note,item,a,b\ngood,1,1,\nbad,1,,0\n", {"judge_columns": ["a", "b"]}),
        ("note,item,a,b\ngood,1,0.5,\nbad,1,,0.5\n", {"scores": ["a", "b"]}),
    ],
)
def test_an_ignored_column_that_hides_nothing(desk, table, options):
    desk.load(table, **options)
    assert set(desk.cells("scores", "score")) == {(0.5,)}


@pytest.mark.parametrize(
    "ids", ["1 1.0", "1 1.00", "007 7", "1.10 1.1", "q1 Q1", '1 "1,0"', "q1 \uff511"]
)
def test_two_judges_spell_one_item_in_two_ways(desk, ids):
    message = desk.refusal("item,judge,score\n{},ann,1\n{},bob,2\n".format(*ids.split()))
    assert "lines 2 and 3" in message and "Spell them alike" in message


@pytest.mark.parametrize(
    "table",
    [
        "item,score\n1,1\n1.0,0\n",
        "subject,item,score\nm,1,1\nn,1.0,0\n",
        "item,repeat,score\n01,1,1\n1,2,0\n",
        "item,judge,score\na,1,1\nb,1.0,0\n",
        "run,item,score\n1,a,1\n1.0,b,0\n",
        "id,score\n1,1\n1.0,0\n",
    ],
)
def test_other_names_that_are_one_number(desk, table):
    assert "2" in desk.refusal(table)


def test_json_lines_from_two_programs(desk):
    lines = '{"item": 1, "judge": "a", "score": 1}\n{"item": 1.0, "judge": "b", "score": 2}\n'
    assert "'1' and '1.0'" in desk.refusal(desk.file(lines, "quiz.jsonl"))


@pytest.mark.parametrize("save", ["to_parquet", "to_excel"])
def test_in_binary_formats(desk, save):
    path = desk.folder / "quiz.xlsx"
    getattr(pd.read_csv(StringIO(POOLED.format("variant"))), save)(path)
    assert "'variant'" in desk.refusal(path)
    getattr(pd.DataFrame({"item": ["1", "1.0"], "score": [1, 0]}), save)(path)
    assert "'1' and '1.0'" in desk.refusal(path)


@pytest.mark.parametrize(
    "table",
    [
        "item,score\n1.1,1\n1.10,0\n",
        "item,score\naB,1\nAb,0\n",
        "item,judge,prompt,score\n1.1,ann,Why?,1\n1.10,bob,How?,0\n",
        "battery,item,score\nx,1,1\ny,1.0,0\n",
    ],
)
def test_ids_that_the_table_shows_to_be_two_items(desk, table):
    assert sum(run.episodes for run in desk.load(table)) == 2


def test_a_table_that_the_first_release_read_is_the_same_run(lab, first_release):
    rows = "1.1,ann,ok,4\n1.10,ann,,2\n007,bob,slow,3\n1.0,bob,,3\n007,bob,slow,3\n"
    path = lab.write("quiz.csv", "item,judge,note,score\n" + rows)
    first_release("import", path)
    before = lab.events()
    lab("import", path)
    assert lab.events() == before


def test_a_weight_finds_its_domain_however_the_accent_is_stored(desk):
    rules = RuleSet(name="r", version="1", weighting={"cafe\u0301": 3, "bar": 1})
    desk.load("item,domain,score\n1,caf\xe9,1\n2,bar,0\n", rules=rules)
    assert desk.cells("scores", "score", "low_coverage") == [(0.75, False)]
