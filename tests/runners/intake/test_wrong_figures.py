"""Tables that would give a wrong figure if they were read as they stand."""

import pandas as pd
import pytest

from evalledger.runners.intake import import_paths

ROWS = "north,q1,1\nnorth,q2,0\n{}\nsouth,q1,1\nsouth,q2,1\n"


@pytest.mark.parametrize("header", ["subject,item,score", "group,question,score"])
@pytest.mark.parametrize(
    "row",
    [
        "Total,,1",
        "north,Average,0.5",
        "north,Subtotal: arithmetic,1",
        "north Average,,0.5",
        "north,Mean score,0.5",
        "north,Overall (north):,0.5",
        "north,All,0.5",
        "Mittelwert,2,0.5",
    ],
)
def test_a_summary_is_refused_in_the_middle_of_a_table(desk, header, row):
    message = desk.refusal(f"{header}\n{ROWS.format(row)}")
    assert "line 4" in message and "looks like a summary" in message


def test_the_judges_average_is_not_another_judge(desk):
    table = "item,judge,score\n1,ann,4\n1,bob,6\n1,Average,5\n2,ann,1\n2,bob,1\n"
    assert "line 4: this row, 'Average'" in desk.refusal(table)


def test_a_total_without_a_label(desk):
    assert "line 4" in desk.refusal("question,score\nWhy?,1\nHow?,0\n,0.5\n")
    assert [run.episodes for run in desk.load("note,score\n,1\nslow,0\n,1\n")] == [3]


@pytest.mark.parametrize("save", ["csv", "parquet", "excel"])
def test_a_summary_that_is_labelled_in_pandas_index(desk, save):
    frame = pd.DataFrame({"score": [1, 0.5, 0]}, index=["a", "mean", "b"])
    getattr(frame, f"to_{save}")(path := desk.folder / "quiz.xlsx")
    assert "'mean', looks like a summary" in desk.refusal(path)


def test_a_summary_in_json_lines(desk):
    lines = '{"item": "Total", "score": 1}\n{"item": "a", "score": 1}\n'
    assert "--keep-summaries" in desk.refusal(desk.file(lines, "quiz.jsonl"))


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("item,score\nTwo Sum,1\nTwo Sum II,1\nsum-1,0\nmean_of_list,0\n", {}),
        ("item,response,score\nsum,def f(): ...,1\nmean,No,0\n", {}),
        ("level,item,domain,score\naverage,a,overall,1\nhard,b,overall,0\n", {}),
        ("item,score\nsum,1\nmean,0\n", {"keep_summaries": True}),
    ],
)
def test_rows_that_are_no_summaries(desk, table, options):
    desk.load(table, **options)
    assert desk.cells("scores", "score") == [(0.5,)]


@pytest.mark.parametrize(
    ("cells", "score"),
    [("pass FAIL Passed failed", 0.5), ("correct incorrect NA", 0.5), ("yes 0.5 false 1", 0.625)],
)
def test_words_as_scores(desk, cells, score):
    desk.load("score\n" + "\n".join(cells.split()))
    assert desk.cells("scores", "score") == [(score,)]


@pytest.mark.parametrize("cells", ["no 7 8", "TRUE 7 8", "failed 1 0"])
def test_a_word_among_ratings_is_not_a_rating(desk, cells):
    message = desk.refusal("score\n" + "\n".join(cells.split()))
    assert "line 2" in message and "line 3 has a number" in message


@pytest.mark.parametrize("options", [{"scores": ["a"]}, {"judge_columns": ["a"]}])
def test_a_score_that_no_event_can_hold(desk, options):
    assert "line 3, column 'a': -1e+60 is beyond" in desk.refusal("a\n1\n-1e60\n", **options)


def test_repeats_are_not_counted_as_items(desk):
    table = "task_id,epoch,score\n1,1,1\n2,1,0\n1,2,1\n2,2,0\n"
    assert "lines 2 and 4: both have the 'task_id' '1'" in desk.refusal(table)
    desk.load(table, columns={"item": "task_id", "repeat": "epoch"}, values={"run": "a"})
    desk.load(table, columns={"item": ""}, values={"run": "b"})
    desk.load(table, columns={"run": "epoch"})
    assert sorted(desk.cells("scores", "n")) == [(2,), (2,), (2,), (4,)]


def test_a_missing_judge_is_not_seated(desk):
    desk.load("item,judge,score\n1,ann,4\n2,ann,2\n3,NA,NA\n")
    assert desk.cells("scores", "score", "measured", "void") == [(3, 2, 1)]


def test_finish_reasons_are_statuses(desk):
    table = "finish_reason,score\nstop,1\nend_turn,0\nlength,0\n"
    desk.load(table, columns={"status": "finish_reason"})
    assert desk.cells("scores", "score", "not_measured") == [(0.5, 1)]


def test_blank_domains_are_counted(desk):
    desk.load("domain,item,score\nfacts,1,1\n,2,1\n,3,0\n")
    assert "the domain is blank for 2 of its episodes" in desk.said[1]


def test_rows_that_disagree_can_be_skipped_and_a_lock_file_is_no_table(desk):
    (folder := desk.folder / "all").mkdir()
    desk.file("item,score\n1,1\n1,0\n", "all/bad.csv")
    desk.file("item,score\n1,1\n", "all/good.csv")
    desk.file("\0", "all/~$open.xlsx")
    runs = import_paths(desk.ledger, [folder], say=desk.said.append, skip_bad=True)
    assert [run.subject for run in runs] == ["good"]
    (refusal,) = (line for line in desk.said if line.startswith("Refused"))
    assert "bad.csv, lines 2 and 3" in refusal
