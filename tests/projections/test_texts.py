import json

import duckdb
import pyarrow.parquet as pq
import pytest

from evalledger.ledger.events import PlannedEpisode
from evalledger.projections.tables import TABLES
from evalledger.projections.tables.columns import episode_key
from support.endpoint import Endpoint, Response
from support.lab import Lab, said
from support.quiz import even_sums, quiz

TWO_SCORERS = {"scorers": {"correct": {"match": "number"}, "same": {"match": "exact"}}}
FACTORS = {"tone": {"plain": None, "warm": {"preface": "Please."}}}


def exported(lab, name):
    lab("export", lab.folder / "out")
    return pq.read_table(lab.folder / "out" / f"{name}.parquet").to_pylist()


def run(lab, handler=even_sums, **study):
    with Endpoint(handler) as server:
        lab("run", quiz(lab, server.url, **study))


def test_an_episode_has_a_row_for_each_metric_with_what_its_scorer_read(lab):
    run(lab, size=2, battery=TWO_SCORERS)
    rows = exported(lab, "episodes")
    assert len(rows) == 4
    names = "prompt", "answer", "target", "extracted", "score"
    assert [tuple(map(row.get, names)) for row in rows if row["metric"] == "correct"] == [
        ("What is 0 + 1?", "The answer is 1.", "1", "1", 1),
        ("What is 1 + 1?", "The answer is 0.", "2", "0", 0),
    ]


def test_an_item_has_one_row_whatever_its_repeats_and_conditions(lab):
    run(lab, size=2, repeats=2, factors=FACTORS)
    rows = exported(lab, "items")
    assert [(row["item"], row["target"]) for row in rows] == [("q0", "1"), ("q1", "2")]
    assert json.loads(rows[0]["fields"]) == {"level": 2}


def test_an_answer_is_never_set_beside_another_turns_prompt(lab):
    items = [{"id": id, "turns": ["5 + 1", f"{id} + 1"], "target": "1"} for id in ("0", "7")]

    def reply(request):
        return Response(400, b"no") if said(request) == "7 + 1" else even_sums(request)

    run(lab, reply, battery={"items": items})
    names = "prompt", "answer", "replies", "score"
    assert [tuple(map(row.get, names)) for row in exported(lab, "episodes")] == [
        ("0 + 1", "The answer is 1.", 2, 1),
        ("7 + 1", None, 1, None),
    ]


def test_withheld_and_erased_text_is_null_and_says_why(lab):
    run(lab, size=2)
    lab("bundle", lab.folder / "b.zip", "--disclose", "public")
    for row in exported(Lab(lab.folder, lab.folder / "b.zip"), "episodes"):
        assert row["prompt"] is row["answer"] is row["target"] is row["extracted"] is None
        assert row["absent"] == "withheld" and row["score"] is not None
    lab("erase", "--text", "The answer is 0", "--reason", "asked")
    kept, erased = exported(lab, "episodes")
    assert (kept["absent"], erased["absent"]) == (None, "erased")
    assert erased["answer"] is erased["extracted"] is None


@pytest.mark.parametrize("score", [True, False])
def test_an_import_has_its_text_and_target_with_or_without_a_score(lab, score):
    table = "item,prompt,response,target" + (",score\na,Hi,Yes,No,0" if score else "\na,Hi,Yes,No")
    lab("import", lab.write("bot.csv", table))
    (row,) = exported(lab, "episodes")
    assert (row["prompt"], row["answer"], row["target"]) == ("Hi", "Yes", "No")
    assert row["score"] == (0 if score else None)


@pytest.mark.parametrize(("factors", "episodes"), [({}, 4), (FACTORS, 8)])
def test_tables_of_episodes_join_with_or_without_conditions(lab, factors, episodes):
    run(lab, size=2, repeats=2, factors=factors)
    lab("export", out := lab.folder / "out")
    joined = f"""
        select count(*) from '{out}/episodes.parquet'
        join '{out}/grades.parquet' using (run, episode_key)
        join '{out}/messages.parquet' using (run, episode_key) where role = 'assistant'"""
    assert duckdb.sql(joined).fetchall() == [(episodes,)]


def test_every_table_with_a_repeat_ends_with_the_key():
    assert {t.names[-1] for t in TABLES.values() if "repeat" in t.names} == {"episode_key"}


def test_no_two_episodes_share_a_key():
    plans = [
        PlannedEpisode(item=item, repeat=repeat, condition=condition)
        for item in ("a", "a#1", "a#1[b", "a#1[b]")
        for repeat in (1, 11)
        for condition in (None, "b", "b#1[b", "b]#1[b")
    ]
    assert len(set(map(episode_key, plans))) == len(plans)
