"""Imports without a date have no place in a drift series until they are given one."""

from support.series import column, gate, load, rows_of

# The fall from 0.8 to 0.2 is imported first.
RUNS = [rows_of(count, first=day) for day, count in ((4, 20), (1, 80), (2, 78), (3, 82))]


def test_undated_runs_get_no_verdict_until_the_messages_cure_is_followed(lab):
    for rows in RUNS:
        load(lab, rows, without=["time"])
    assert {(r["verdict"], r["alarm"], r["delta"]) for r in lab.table("drift")} == {
        ("inconclusive", False, None)
    }
    assert "--set time=DATE" in gate(lab, 5) and gate(lab, 5, "--latest")
    lab("publish", "p", "--run", "d1")
    for rows in [*RUNS, RUNS[0]]:
        load(lab, rows, "--set", f"time={rows[0]['time']}", without=["time"])
    load(lab, RUNS[0], without=["time"])
    assert column(lab, "label") == ["d1", "d2", "d3", "d4"]
    assert "drift of -0.6" in gate(lab, 1)
    assert {row["reason"] for row in lab.table("restatements")} == {
        "It was read again with a date."
    }
    lab("verify")


def test_a_column_of_dates_can_be_added_and_decisions_hold(lab):
    rows = [row for run in RUNS for row in run]
    load(lab, rows, without=["time"])
    lab("void", "--run", "d1", "--item", "i0", "--reason", "leaked")
    load(lab, rows)
    assert column(lab, "verdict") == ["baseline"] * 3 + ["drift"]
    assert lab.score("--run", "d1")["void"] == 1


def test_a_run_that_the_first_release_imported_can_be_dated(lab, first_release):
    lab.write("t.csv", "subject,item,score\ns,a,1\ns,b,0\n")
    first_release("import", "t.csv")
    lab("import", "t.csv", "--set", "time=2026-01-02")
    assert [date[:10] for date in column(lab, "date")] == ["2026-01-02"]
    lab("verify")


def test_other_rows_under_the_same_name_replace_nothing(lab):
    load(lab, rows_of(20), without=["time"])
    load(lab, rows_of(80))
    assert [row["score"] for row in lab.table("scores")] == [0.2, 0.8]


def test_an_undated_run_disturbs_no_dated_one_and_a_later_run_settles_it(lab):
    load(lab, rows_of(80, 78, 82, 80))
    dated = lab.table("drift")
    load(lab, rows_of(20, first=9, harness="other"), without=["time"])
    assert "without a date" in gate(lab, 5)
    # Whenever it was made, that was before it was imported.
    load(lab, rows_of(80, first=5, time="2999-01-01"))
    *before, undated, last = lab.table("drift")
    assert before == dated and (undated["label"], last["reset"]) == ("d9", None)
    gate(lab, 0)
