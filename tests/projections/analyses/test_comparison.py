import pytest
from scipy import stats

from support.endpoint import Response
from support.lab import panel, said


def ids(lab):
    return [row["run"] for row in lab.table("runs")]


def test_the_difference_is_paired_by_item(lab):
    a, b = [9, 7, 8, 6, 9], [6, 5, 7, 2, 6]
    rows = [f"{s},{n},{v}" for s, vs in (("a", a), ("b", b)) for n, v in enumerate(vs)]
    lab("import", lab.write("t.csv", "\n".join(["subject,item,score", *rows, "b,extra,1"])))
    (row,) = lab.table("compare", "a", "b")
    assert (row["n"], row["left_out"], row["delta"]) == (5, 1, pytest.approx(-2.6))
    expected = tuple(stats.ttest_rel(b, a).confidence_interval())
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(expected)
    lab("compare", "a", "b", "--fail-on-regression", "--shared-items", status=1)
    lab("compare", "b", "a", "--fail-on-regression", "--shared-items")
    lab("scores", "--fail-below", 7.8, "--subject", "a")
    lab("scores", "--fail-below", 7.8, status=1)


def test_an_error_on_a_hard_item_does_not_win_the_comparison(lab):
    table = "subject,item,score\na,1,9\na,2,9\na,3,3\nb,1,9\nb,2,9\nb,3,\n"
    lab("import", lab.write("t.csv", table))
    (row,) = lab.table("compare", "a", "b")
    assert (row["n"], row["delta"], row["ci_low"]) == (2, 0, None)
    for gate in (("compare", "a", "b", "--fail-on-regression"), ("scores", "--fail-below", 5)):
        lab(*gate, status=5)
        assert "Low coverage" in lab(*gate, "--fail-on-low-coverage", status=1).stderr
    lab("scores", "--subject", "a", "--fail-on-low-coverage")


def test_an_item_whose_text_changed_is_left_out(lab, endpoint):
    lab("run", lab.study(endpoint.url, worths=[3, 5, 8]))
    lab("run", lab.study(endpoint.url, worths=[3, 5, 2]))
    (row,) = lab.table("compare", *ids(lab))
    assert (row["n"], row["delta"], row["left_out"]) == (2, 0, 1)


@pytest.mark.parametrize(
    ("change", "cure"),
    [
        ({"rules": {"version": "2"}}, "--rules r@2"),
        ({"battery": {"rubric": "Another."}}, "different rubrics"),
        ({"model": {"params": {"temperature": 1}}}, "different judges"),
        ({"battery": {"name": "c"}}, "different batteries"),
    ],
)
def test_runs_measured_differently_are_refused_with_the_cure(lab, endpoint, change, cure):
    lab("run", lab.study(endpoint.url))
    lab("run", lab.study(endpoint.url, **change))
    assert cure in lab("compare", *ids(lab), status=2).stderr


def test_a_gate_never_passes_for_want_of_a_figure(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    endpoint.handler = lambda r: Response(400) if said(r).startswith("Question") else panel(r)
    lab("run", "study.yaml", status=3)
    lab("scores", "--fail-below", 1, status=5)
    lab("compare", *ids(lab), "--fail-on-regression", status=5)


def test_a_gate_does_not_pass_on_a_metric_that_was_dropped(lab):
    table = lab.write("t.csv", "item,x,y\n1,5,5\n2,6,6\n")
    lab("import", table, "--set", "subject=a", "--score", "x", "--score", "y")
    lab("import", table, "--set", "subject=b", "--score", "x")
    assert (
        "B has no such metric" in lab("compare", "a", "b", "--fail-on-regression", status=5).stdout
    )
    lab("compare", "a", "b", "--fail-on-regression", "--metric", "x")


def test_low_coverage_is_pointed_out(lab):
    lab("import", lab.write("t.csv", "subject,item,score\na,1,9\na,2,9\nb,1,9\nb,2,\n"))
    assert "B has low coverage: 1 of 2 measured" in lab.table("compare", "a", "b")[0]["notes"]


def test_the_advice_for_a_planned_and_an_added_scorer_makes_them_comparable(lab):
    lab("init", lab.folder / "quiz", "--template", "quiz")
    for label in "ab":
        lab("run", lab.folder / "quiz/study.yaml", "--label", label)
    file = lab.write("exact.yaml", {"scorers": {"correct": {"match": "exact"}}})
    lab("judge", file, "--run", "a")
    lab("restate", "strict@1", "--run", "a", "--reason", "stricter")
    judge, restate = lab("compare", "a", "b", status=2).stderr.split("`")[1::2]
    lab(*(file if word == "FILE" else word for word in judge.split()))
    lab(*restate.split(), "--reason", "stricter")
    assert lab.table("compare", "a", "b")[0]["delta"] == 0
