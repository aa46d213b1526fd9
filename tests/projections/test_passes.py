from itertools import combinations
from statistics import fmean

import pytest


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
