"""A row that holds the others' sum or mean is refused, whatever it is called."""

import random
from io import StringIO

import pandas as pd
import pytest

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.tables.summaries import Summaries
from evalledger.runners.files.tables.table import open_table

LETTERS = "item,score\na,1\nb,0\nc,1\nd,0\n"
NAMED = "item,score\nTwo Sum,1\nValid Brackets,0\nLRU Cache,1\nMerge Lists,0\nWord Ladder,1\n"
RATED = "item,score\nq1,4\nq2,2\nq3,5\nq4,1\n"
TASKS = "item,score\nmmlu,0.712\narc,0.551\nhellaswag,0.834\nwinogrande,0.668\n"


@pytest.mark.parametrize(
    ("table", "line"),
    [
        (LETTERS + "Overall accuracy,50", 6),
        (LETTERS + "Overall accuracy,47", 6),
        (LETTERS + "Итого,2", 6),
        (LETTERS + "合计,2", 6),
        (LETTERS + "pass@1,0.5", 6),
        (LETTERS + "Score (%),50.0", 6),
        (LETTERS + "Questions,4", 6),
        (LETTERS + "Spread,0.58\nResult,0.5\nBest,1", 7),
        ("item,score\na,1\nb,0\nc,1\nTrefferquote,67", 5),
        ("item,score\na,1\nb,0\nc,1\nTrefferquote,0.7", 5),
        ('item;score\na;1\nb;0\nc;1\nTrefferquote;"0,667"', 5),
        ("item,score\nResult,0.5\na,1\nb,0\nc,1\nd,0", 2),
        (NAMED + "Solved,3", 7),
        (NAMED + "Solved,0.6", 7),
        (NAMED + "Solved,60", 7),
        (RATED + "Genel,3", 6),
        (RATED + "Genel,12", 6),
        (TASKS + "Aggregate,0.6913", 6),
        ("score\n1\n0\n1\n1\n0.75", 6),
        ("id,score\n1,1\n2,0\n3,1\n4,1\n2.5,0.75", 6),
        ("prompt,score\nWhy?,1\nHow?,0\nWho?,1\nWhen?,1\nHit ratio,0.75", 6),
        ("item,score\n" + "".join(f"{n},{n % 2}\n" for n in range(30)) + "999,15", 32),
        # Subtotals: without a label, above their rows, and after every subject's rows.
        ("topic,id,score\nx,1,1\nx,2,0\n,,0.5\ny,3,1\ny,4,1\n,,1\nz,5,0\nz,6,1\n,,0.5", 4),
        ("topic,id,score\nx,1,3\nx,2,4\nx,,7\ny,3,1\ny,4,2\ny,,3", 4),
        ("item,score\nalgebra,2\nq1,1\nq2,1\nq3,0\nlogic,3\nq4,1\nq5,1\nq6,1", 2),
        ("subject,item,score\nm,1,1\nn,1,4\nm,2,2\nn,2,5\nm,Note,1.5\nn,Note,4.5", 6),
    ],
)
def test_it_is_known_by_what_it_holds(desk, table, line):
    message = desk.refusal(table)
    assert f"line {line}:" in message and "looks like a summary" in message
    assert "--keep-summaries" in message


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "xlsx"])
def test_in_every_format(desk, suffix):
    frame = pd.read_csv(
        StringIO("item,a,b\nq1,1,4\nq2,0,2\nq3,1,5\nErgebnis,0,0"), dtype={"a": "f"}
    )
    frame = frame.astype({"b": float})
    frame.loc[3, ["a", "b"]] = frame.a[:3].mean(), frame.b[:3].mean()
    path = desk.folder / f"quiz.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        (frame.to_parquet if suffix == "parquet" else frame.to_excel)(path, index=False)
    assert "holds the mean of 3 others" in desk.refusal(path, judge_columns=["a", "b"])
    desk.load(path, judge_columns=["a", "b"], keep_summaries=True)
    assert desk.cells("scores", "n") == [(4,)]


@pytest.mark.parametrize(
    "table",
    [
        LETTERS + "e,0.5",
        LETTERS + "bonus,1",
        RATED + "q5,3",
        "item,score\nq1,1\nq2,1\nq3,2\nq4,1\nq5,5",
        "item,score\nq1,1\nq2,1\nq3,1\nbonus,1",
        "item,score\nq1,0\nq2,0\nq3,1\nbonus,1",
        "item,score\napple,4\npear,2\nfig,5\nplum,1\nkiwi,3",
        "item,score\napple,1\npear,0\nfig,0.5\nplum,0.5\nkiwi,0.5",
        "item,response,score\nq1,Yes,4\nq2,No,2\nbonus,Maybe,3",
        "note,score\n,4\n,2\n,3\nslow,3",
        TASKS + "gsm,0.69",
        # One of a subject's scores, or a score without a note, happens to be the others' mean.
        "subject,item,score\nm-1,q1,2\nm-1,q2,4\nm-1,q3,3\nhuman,q1,5\nhuman,q2,3\nhuman,q3,1",
        "score,note\n2,weak\n4,good\n3,\n3,fair\n5,best\n1,poor",
    ],
)
def test_an_ordinary_row_may_equal_the_mean_or_the_sum(desk, table):
    assert sum(run.episodes for run in desk.load(table)) == table.count("\n")


def test_random_tables_are_rarely_refused_and_their_summaries_nearly_always(tmp_path):
    def refused(rows):
        path = tmp_path / "t.csv"
        path.write_text("item,score\n" + "".join(f"{item},{score}\n" for item, score in rows))
        try:
            list(open_table(path).rows(Summaries(["item"], scores=["score"])))
        except BadInput:
            return True
        return False

    draw, alarms, found = random.Random(1), 0, 0
    scales = [(0, 1), (0, 0.5, 1), (1, 2, 3, 4, 5), range(101), [n / 1000 for n in range(1000)]]
    for trial in range(300):
        scores = draw.choices(scales[trial % 5], k=draw.randint(8, 40))
        ids = [f"q{n}" for n in range(len(scores))]
        words = ["".join(draw.choices("abcdefgh", k=8)) for _ in scores]
        alarms += sum(refused(zip(names, scores, strict=True)) for names in (ids, words))
        summary = round(sum(scores) / draw.choice([1, len(scores)]), 3)
        found += refused([*zip(ids, scores, strict=True), ("Yhteensä", summary)])
    assert alarms <= 1 and found >= 297
