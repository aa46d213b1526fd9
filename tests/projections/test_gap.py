import pytest
from scipy import stats


def imported(lab, rows, header="item,claimed,verified"):
    lab("import", lab.write("t.csv", "\n".join([header, *rows])))


def test_the_rate_is_among_failures_with_a_readable_claim(lab):
    cells = ["yes,no"] * 3 + ["no,no"] * 17 + ["yes,yes"] * 4 + ["no,yes", ",no", ",yes", "yes,"]
    imported(lab, [f"{n},{cell}" for n, cell in enumerate(cells)])
    (row,) = lab.table("gap")
    counts = ("failed", "false_claims", "passed", "disowned", "no_claim", "no_artifact")
    assert [row[name] for name in counts] == [20, 3, 5, 1, 2, 1]
    wilson = stats.binomtest(3, 20).proportion_ci(method="wilson")
    assert (row["rate"], row["ci_low"], row["ci_high"]) == pytest.approx((0.15, *wilson), abs=1e-4)


def test_repeats_of_a_task_do_not_narrow_the_interval_as_new_tasks_would(lab):
    rows = [f"{n},{r},{'yes' if n < 2 else 'no'},no" for n in range(5) for r in range(20)]
    imported(lab, rows, "item,repeat,claimed,verified")
    (row,) = lab.table("gap")
    as_five = stats.binomtest(2, 5).proportion_ci(method="wilson")
    assert row["rate"] == 0.4 and row["ci_low"] <= as_five.low < as_five.high <= row["ci_high"]


def test_what_is_not_measured_or_struck_is_in_no_cell(lab):
    imported(
        lab,
        ["a,x,error,yes,no", "b,x,ok,yes,no", "c,y,ok,yes,yes"],
        "item,domain,status,claimed,verified",
    )
    lab("void", "--run", "t", "--item", "b", "--reason", "a broken check")
    x, y = lab.table("gap", "--by", "domain")
    assert (x["no_artifact"], x["failed"], x["rate"], y["passed"]) == (2, 0, None, 1)
    assert x["reason"]
