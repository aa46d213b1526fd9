from itertools import combinations
from statistics import fmean

import pytest

from support.intervals import padded


def imported(lab, items):
    rows = [
        f"{item},{n},{score}" for item, scores in items.items() for n, score in enumerate(scores)
    ]
    lab("import", lab.write("t.csv", "\n".join(["item,repeat,score", *rows])))
    return lab.table("passes")


def test_each_is_the_mean_over_every_way_to_draw_k_repeats(lab):
    items = {"a": [1, 0, 0, 1], "b": [0, 0, 0, 0], "c": [1, 1, 1, 0]}
    for row in imported(lab, items):
        for column, rule in (("pass_at_k", any), ("pass_hat_k", all)):
            draws = (combinations(scores, row["k"]) for scores in items.values())
            assert row[column] == pytest.approx(fmean(fmean(map(rule, each)) for each in draws))


def test_pass_at_1_is_the_score_with_its_interval(lab):
    first, *_ = imported(lab, {"a": [1, 0], "b": [0, 0], "c": [1, 1]})
    assert (first["ci_low"], first["ci_high"]) == (lab.score()["ci_low"], lab.score()["ci_high"])


def test_pass_at_3_over_wrong_unscored_wrong_is_undefined(lab):
    _, second, third = imported(lab, {"a": [0, "", 0]})
    assert (second["pass_at_k"], third["pass_at_k"], third["n"]) == (0, None, 0)
    assert "3 measured repeats" in third["reason"]


def test_other_scores_have_no_passes(lab):
    assert imported(lab, {"a": [0, 0.5]}) == []


def under(lab, table, **rules):
    path = lab.write("r.yaml", {"name": "r", "version": "1", "recusal": "none", **rules})
    lab("import", lab.write("t.csv", table), "--rules", path)
    return lab.table("passes")


ONES = "item,repeat,judge,score\na,1,j,1\na,2,j,1\nb,1,j,1\nb,2,j,1\n"


@pytest.mark.parametrize(("low", "high", "rows"), [(1, 10, 0), (0, 10, 0), (-1, 1, 0), (0, 1, 2)])
def test_a_grade_of_1_is_a_pass_only_on_a_scale_of_0_to_1(lab, low, high, rows):
    assert len(under(lab, ONES, scale={"min": low, "max": high})) == rows


def test_without_a_scale_the_other_grades_show_what_a_1_is(lab):
    assert under(lab, "item,repeat,judge,score\na,1,j,0\na,1,k,2\na,2,j,1\na,2,k,1\n") == []


@pytest.mark.parametrize(("other", "rows"), [(7, 0), (0, 2)])
def test_without_a_scale_the_other_runs_show_what_a_1_is(lab, other, rows):
    under(lab, f"subject,item,repeat,score\nm,a,1,1\nm,a,2,1\nn,a,1,{other}\n")
    assert len(lab.table("passes", "--subject", "m")) == rows


@pytest.mark.parametrize(
    ("weighting", "expected"),
    [
        ({"easy": 0, "hard": 1}, [(0.5, 0.5), (1, 0)]),
        ({"easy": 1, "hard": 3}, [(0.625, 0.625), (1, 0.25)]),
        ("domain", [(0.75, 0.75), (1, 0.5)]),
    ],
)
def test_domains_are_weighted_as_in_the_score(lab, weighting, expected):
    rows = "".join(f"{item},{n},easy,1\n" for item in "abcd" for n in (1, 2))
    table = f"item,repeat,domain,score\n{rows}e,1,hard,0\ne,2,hard,1\n"
    found = under(lab, table, weighting=weighting)
    assert [(row["pass_at_k"], row["pass_hat_k"]) for row in found] == expected
    assert lab.score()["score"] == expected[0][0]


def test_the_interval_is_padded_over_items(lab):
    rows = imported(lab, {f"i{c}": [1] * c + [0] * (10 - c) for c in (0, 1, 3, 10)})
    assert rows[4]["pass_at_k"] == pytest.approx(0.604167, abs=1e-6)
    assert (rows[4]["ci_low"], rows[4]["ci_high"]) == pytest.approx((0.219952, 0.918937), abs=1e-6)
    assert (rows[9]["ci_low"], rows[9]["ci_high"]) == pytest.approx(padded([0, 1, 1, 1], 0, 1))


def test_unmeasured_repeats_are_bounded_and_coverage_counts_episodes(lab):
    _, second, _, fourth = imported(lab, {"a": [1, 0, "", ""]})
    assert (second["worst"], second["best"], second["coverage"]) == (0.5, 1, 0.5)
    assert (second["hat_worst"], second["hat_best"]) == (0, 0.5)
    assert (fourth["pass_hat_k"], fourth["hat_best"], fourth["worst"]) == (None, 0, 1)


def test_items_that_failed_before_a_gap_cannot_raise_pass_hat_k(lab):
    *_, row = imported(lab, {"a": [1, 1, 1, 1], "b": [0, 1, 1, ""], "c": [1, 1, 1, ""]})
    assert (row["hat_worst"], row["pass_hat_k"], row["hat_best"]) == pytest.approx(
        (1 / 3, 2 / 3, 2 / 3)
    )
    assert (row["hat_ci_low"], row["hat_ci_high"]) == pytest.approx(
        (padded([1, 0, 0], 0, 1)[0], padded([1, 0, 1], 0, 1)[1])
    )
