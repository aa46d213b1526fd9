"""Items of one passage or repository are not independent, in any figure over items."""

import json
import random
from math import sqrt

import numpy as np
import pytest
from scipy import stats

from evalledger.projections.statistics.bootstrap import mean_over_seeds

WORKED = ("1111", "1110", "0001", "1111", "0010")
WORKED_INTERVAL = (0.232848, 0.919115)


def table(clusters, row="{item},{cluster},{mark}"):
    return [
        row.format(item=f"q{g}-{n}", cluster=f"passage {g}", mark=mark)
        for g, marks in enumerate(clusters)
        for n, mark in enumerate(marks)
    ]


def imported(lab, rows, *flags, header="item,cluster,score", name="a"):
    lab("import", lab.write(f"{name}.csv", "\n".join([header, *rows])), "--set=battery=b", *flags)


def interval(row):
    return pytest.approx((row["ci_low"], row["ci_high"]), abs=1e-6)


def padded(mean, variance, n, clusters, lowest, highest):
    centre = (n * mean + lowest + highest) / (n + 2)
    squares = n * (variance + (mean - centre) ** 2) + (lowest - centre) ** 2
    margin = stats.t.ppf(0.975, clusters - 1) * sqrt(squares + (highest - centre) ** 2) / (n + 2)
    return max(centre - margin, lowest), min(centre + margin, highest)


@pytest.mark.parametrize(
    ("clusters", "score", "expected"),
    [(WORKED, 0.65, WORKED_INTERVAL), (["1" * 10] * 5, 1, (0.393433, 1))],
)
def test_the_worked_examples(lab, clusters, score, expected):
    imported(lab, table(clusters))
    row = lab.score()
    assert row["score"] == score and interval(row) == expected
    assert "over 5 clusters" in row["method"] and "only 5 clusters" in row["notes"]
    lab("publish", "first", "--author", "lead")
    assert "Derived 1 published figure" in lab("verify").stdout


def test_one_cluster_gives_no_interval(lab):
    imported(lab, table(["110101"]))
    row = lab.score()
    assert row["ci_low"] is None and "one cluster" in row["reason"]


def test_an_item_with_a_blank_is_a_cluster_by_itself(lab):
    imported(lab, [f"{n}, ,{int(n < 8)}" for n in range(10)])
    assert interval(lab.score()) == stats.binomtest(8, 10).proportion_ci(method="wilson")


def test_each_domain_has_its_clusters(lab):
    rows = [*table(WORKED, "{item},{cluster},{mark},x"), "other,passage 0,1,y"]
    imported(lab, rows, header="item,cluster,score,domain")
    assert interval(lab.table("scores", "--by", "domain")[0]) == WORKED_INTERVAL


def test_pass_at_k(lab):
    rows = [f"{row},{repeat}" for row in table(WORKED) for repeat in (1, 2)]
    imported(lab, rows, header="item,cluster,score,repeat")
    # The scores' variance is 0.65 · 0.35, and their mean's is 0.02875.
    expected = padded(0.65, 0.2275, 0.2275 / 0.02875, 5, 0, 1)
    assert [interval(row) for row in lab.table("passes")] == [expected] * 2


def test_the_rate_of_false_claims(lab):
    imported(
        lab, table(WORKED, "{item},{cluster},{mark},no"), header="item,cluster,claimed,verified"
    )
    (row,) = lab.table("gap")
    assert (row["rate"], row["n"]) == (0.65, 20) and interval(row) == WORKED_INTERVAL


@pytest.mark.parametrize("unclustered", ["", "a", "b"])
def test_a_comparison_takes_the_clusters_of_either_side(lab, unclustered):
    for name, clusters in (("a", ["0000"] * 5), ("b", WORKED)):
        flags = ["--column", "cluster="] if name == unclustered else []
        imported(lab, table(clusters), *flags, name=name)
    (row,) = lab.table("compare", "a", "b")
    assert interval(row) == padded(0.65, 0.2275, 0.2275 / 0.02875, 5, -1, 1)


def test_runs_that_number_their_clusters_differently_share_a_side(lab):
    imported(lab, table(["0000"] * 5), name="a")
    # The second run's first cluster is the third passage, of which the first run has half.
    for run, rows in (("1", table(WORKED)[:10]), ("2", table(WORKED)[9:])):
        imported(lab, rows, "--set", f"run={run}", name="b")
    (row,) = lab.table("compare", "a", "b@all")
    assert interval(row) == padded(0.65, 0.2275, 0.2275 / 0.02875, 5, -1, 1)


def test_draws_of_a_pool_are_compared_over_its_clusters(lab, endpoint):
    point = [{"point": "Says so", "contains": "yes"}]
    items = [
        {"id": f"q{n}", "cluster": f"p{n % 3}", "turns": f"Question {n}.", "checklist": point}
        for n in range(60)
    ]
    endpoint.handler = lambda request: "yes" if b"1." in request.body else "no"
    model = {"api": "openai-chat", "base_url": endpoint.url, "model": "m"}
    battery = {"name": "pool", "items": items, "draw": 12}
    study = {"name": "s", "battery": battery, "subjects": ["m"], "models": {"m": model}}
    lab("run", lab.write("study.yaml", study | {"rules": "strict@1"}), "--times", 2)
    first, second = (row["run"] for row in lab.table("scores"))
    assert all("over 3 clusters" in row["method"] for row in lab.table("scores"))
    (row,) = lab.table("compare", first, second)
    assert "unpaired" in row["method"] and "clusters" in row["notes"]


def test_intervals_cover_where_independent_items_would_not(lab):
    """A pass rate of 0.7, and a correlation of 0.3 within each of 10 clusters of 10."""
    draws, rows, runs = random.Random(1), [], 60
    for run in range(runs):
        rates = [draws.betavariate(0.7 * 7 / 3, 0.3 * 7 / 3) for _ in range(10)]
        marks = [[int(draws.random() < rate) for _ in range(10)] for rate in rates]
        rows += [f"{row},{run}" for row in table(marks)]
    imported(lab, rows, header="item,cluster,score,run")
    scores = lab.table("scores")
    passes = (stats.binomtest(round(row["score"] * 100), 100) for row in scores)
    independent = [each.proportion_ci(method="wilson") for each in passes]
    assert sum(low <= 0.7 <= high for low, high in independent) / runs < 0.8
    assert sum(row["ci_low"] <= 0.7 <= row["ci_high"] for row in scores) / runs >= 0.9


def test_a_bootstrap_draws_whole_clusters():
    values = [0, 1, 3, 4, 9, 2]
    once = mean_over_seeds(values, 1)
    copies = mean_over_seeds(np.repeat(values, 4).tolist(), 1, np.repeat(range(6), 4).tolist())
    assert (copies.value, copies.low, copies.high) == pytest.approx((19 / 6, once.low, once.high))
    assert copies.n == 24
    assert mean_over_seeds([1, 1, 1, 5], 1, "aaab").value == 2


def test_copies_of_an_item_within_its_cluster_narrow_no_diagnosis(lab, new_location):
    draws, found = random.Random(2), []
    grades = [[draws.randint(1, 9) for _ in "xyz"] for _ in range(12)]
    for copies in (1, 5):
        lab.ledger = new_location()
        rows = [
            f"{g:02}-{copy},p{g},{json.dumps(marks)[1:-1]}"
            for g, marks in enumerate(grades)
            for copy in range(copies)
        ]
        imported(lab, rows, *(f"--judge-column={j}" for j in "xyz"), header="item,cluster,x,y,z")
        found.append([interval(row) for row in lab.table("diagnostics", "--check", "severity")])
    assert len(found[0]) == 3 and [each.expected for each in found[0]] == found[1]
