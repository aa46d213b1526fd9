import math
from statistics import NormalDist, pvariance

import pytest
from statsmodels.stats.power import NormalIndPower

from evalledger.projections.statistics.intervals import padded
from evalledger.projections.statistics.power import RepeatNoise, items_needed, variance_with
from evalledger.runners import open_ledger

Q = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(0.8)


def by_hand(variance, change):
    plain = Q**2 * variance / change**2
    return plain / 2 + math.sqrt(plain**2 / 4 + 2 * Q**2 / change**2)


def test_the_items_are_those_of_a_z_test_with_room_for_the_padding():
    test = {"alpha": 0.025, "power": 0.8, "ratio": 0, "alternative": "larger"}
    plain = NormalIndPower().solve_power(0.05 / math.sqrt(0.15), **test)
    assert plain == pytest.approx(470.932784)
    assert items_needed(0.15, 0.05) == 484
    # At that size the padded variance, (n·s² + 2) / n², is that of the test.
    assert (483 * 0.15 + 2) / 483**2 > 0.15 / plain > (484 * 0.15 + 2) / 484**2


def test_repeats_shrink_only_the_noise_within_items():
    variance = variance_with(4, 0.1, [RepeatNoise(0.05, 0.025)] * 2)
    assert (variance, items_needed(variance, 0.05)) == (pytest.approx(0.075), 260)


def record(lab, scores, clusters=None):
    """`scores` maps each subject to its items' lists of repeats."""
    rows = ["subject,item,repeat,score,cluster"] + [
        f"{subject},q{n},{repeat},{score},{clusters[n] if clusters else ''}"
        for subject, items in scores.items()
        for n, repeats in enumerate(items)
        for repeat, score in enumerate(repeats, 1)
    ]
    lab("import", lab.write("scores.csv", "\n".join(rows)))


# Two items in five vary in A, and one in B, each with a variance of 1/2.
A, B = [[1, 1], [1, 0], [0, 0], [0, 1], [1, 1]] * 8, [[1, 1], [1, 1], [1, 1], [0, 1], [0, 0]] * 8
WITHIN = 0.2 + 0.1
CHANGES = [0, 0.5, 1, 0, -1] * 8
OBSERVED = 42 * padded(0.1, pvariance(CHANGES), 40, (-1, 1))[1]


def test_a_plan_from_two_runs_with_repeats(lab):
    record(lab, {"a": A, "b": B})
    rows = lab.table("power", "a", "b", "--detect", 0.1)
    needed = {k: math.ceil(by_hand(OBSERVED - WITHIN / 2 + WITHIN / k, 0.1)) for k in (1, 2, 4, 8)}
    assert {row["repeats"]: row["items"] for row in rows} == needed
    assert [row["calls"] for row in rows] == [2 * k * n for k, n in needed.items()]
    with open_ledger(lab.ledger) as ledger:
        assert ledger.table("power", run=["a", "b"]).to_pylist() == lab.table("power", "a", "b")
    lab("publish", "plan", "--table", "power", "--run", "a", "--run", "b", "--detect", 0.1)
    assert "Derived 4 published" in lab("verify").stdout


def test_one_run_gives_a_minimum(lab):
    record(lab, {"a": A})
    rows = lab.table("power", "a", "--detect", 0.1)
    assert [(r["items"], r["minimum"]) for r in rows] == [
        (math.ceil(by_hand(0.4 / k, 0.1)), True) for k in (1, 2, 4, 8)
    ]


def test_without_repeats_only_items_are_planned_and_judges_are_calls(lab, endpoint):
    lab("run", lab.study(endpoint.url, subjects={"central": "Central", "other": "Other"}))
    (row,) = lab.table("power", "central", "other", "--detect", 0.9)
    # Three differences of 0 on a scale 9 wide, and five calls to an episode.
    needed = math.ceil(by_hand(5 * 2 / 5**2, 0.1))
    assert (row["repeats"], row["items"], row["calls"]) == (1, needed, 10 * needed)
    assert "Name a second run" in lab.table("power", "central")[0]["reason"]


def test_clusters_need_more_items(lab):
    a, b = [[1]] * 40, [[int(n >= 10)] for n in range(40)]
    record(lab, {"a": a, "b": b}, clusters=[n // 10 for n in range(40)])
    (row,) = lab.table("power", "a", "b", "--detect", 0.1)
    # Four clusters whose items all agree are worth three items: v/V = 0.1875 / 0.0625.
    plain = by_hand(42 * padded(-0.25, 0.1875, 40, (-1, 1))[1], 0.1)
    assert row["items"] == math.ceil(plain * 40 / 3)


@pytest.mark.parametrize("detect", ["0", "-1", "nan", "inf"])
def test_a_change_must_be_a_positive_number(lab, detect):
    record(lab, {"a": A, "b": B})
    assert "--detect" in lab("power", "a", "b", f"--detect={detect}", status=2).stderr


def test_a_change_wider_than_the_scale_gets_no_plan(lab):
    record(lab, {"a": A, "b": B})
    (row,) = lab.table("power", "a", "b", "--detect", 5)
    assert row["items"] is None and "scale 1 wide" in row["reason"]


def test_an_inconclusive_gate_points_to_it(lab):
    record(lab, {"a": [[1], [0]] * 10, "b": [[0], [1]] * 10})
    flags = "--fail-on-regression", "--margin", 0.01
    assert "`power`" in lab("compare", "a", "b", *flags, status=5).stderr


def test_an_experiments_conditions_are_no_repeats_and_each_costs_calls(lab):
    # The answer follows from the condition alone, so repeats have no noise.
    lab.write("bot.yaml", [{"when": "Think", "reply": "1"}, {"reply": "2"}])
    items = [{"turns": f"Say {n}.", "target": "1"} for n in range(10)]
    study = {
        "name": "s",
        "battery": {"name": "b", "items": items, "scorers": {"right": {"match": "number"}}},
        "factors": {"hint": {"none": {}, "given": {"preface": "Think."}}},
        "subjects": ["bot"],
        "models": {"bot": {"api": "scripted", "script": "bot.yaml"}},
    }
    for label, repeats in (("once", 1), ("twice", 2)):
        lab("run", lab.write("study.yaml", study | {"repeats": repeats}), "--label", label)
    assert "shows no noise" in lab.table("power", "once")[0]["reason"]
    rows, needed = lab.table("power", "twice"), math.ceil(by_hand(0, 0.05))
    assert [(r["items"], r["calls"]) for r in rows] == [
        (needed, 4 * k * needed) for k in (1, 2, 4, 8)
    ]
