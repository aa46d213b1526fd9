"""An item's own weight, in every figure that averages items."""

import csv
import re
from math import sqrt

import pytest
from pytest import approx

from evalledger.projections.statistics.means import summarize
from evalledger.runners.studies.study import load_study
from support.lab import said
from support.quiz import even_sums, quiz
from support.small import small

# The subject gets q0, q2 and q4 right: 6 of the 10 parts.
WEIGHTS = (4, 1, 1, 2, 1, 1)


def weighted(lab, url, weights=WEIGHTS, **fields):
    rows = (
        f"q{n},What is {n} + 1?,{n + 1},{'ab'[n % 6 // 3]},{'xy'[n < 2]},{weight}"
        for n, weight in enumerate(weights)
    )
    lab.write("items.csv", "\n".join(["id,prompt,target,domain,level,w", *rows]))
    battery = {"items": "items.csv", "columns": {"weight": "w"}, "slices": ["level"]}
    return quiz(lab, url, battery=battery, **fields)


@pytest.fixture
def serve(endpoint):
    def answering(handler):
        endpoint.handler = handler
        return endpoint

    return answering


def right_but_for(*wrong):
    def answer(request):
        n = int(re.findall(r"(\d+) \+ 1", said(request))[-1])
        return f"The answer is {0 if n in wrong else n + 1}."

    return answer


def test_scores_domains_slices_and_passes_are_weighted_and_verify(lab, serve):
    lab("run", weighted(lab, serve(even_sums).url, repeats=2))
    row = lab.score()
    assert (row["score"], row["n"]) == (approx(0.6), 6)
    assert row["method"] == "weighted mean of items, padded interval"
    domains = [(r["score"], r["weight"]) for r in lab.table("scores", "--by", "domain")]
    assert domains == [approx((5 / 6, 0.6)), approx((1 / 4, 0.4))]
    assert [r["score"] for r in lab.table("scores", "--by", "level")] == approx([0.4, 0.8])
    assert [r["pass_at_k"] for r in lab.table("passes")] == approx([0.6, 0.6])
    lab("publish", "weighted")
    lab("verify")
    lab("bundle", "b.zip")
    assert "Derived: publication weighted" in small(lab.folder / "b.zip")
    lab("replay", row["run"])


def test_under_weighted_domains_an_item_is_weighed_within_its_domain(lab, serve):
    lab.write("rules.yaml", {"name": "r", "version": "1", "weighting": {"a": 1, "b": 3}})
    lab("run", weighted(lab, serve(even_sums).url, rules="rules.yaml"))
    assert lab.score()["score"] == approx((5 / 6 + 3 / 4) / 4)


def test_a_gap_is_as_wide_as_its_item_is_heavy(lab, serve):
    url = serve(lambda request: "" if "0 + 1" in said(request) else even_sums(request)).url
    lab("run", weighted(lab, url), status=(0, 4, 5))
    row = lab.score()
    assert (row["worst"], row["score"], row["best"]) == approx((0.2, 2 / 6, 0.6))


def test_compare_drift_and_ranks_see_the_loss_of_a_heavy_item(lab, serve):
    lab("run", weighted(lab, serve(right_but_for()).url), "--times", 3)
    lab("run", weighted(lab, serve(right_but_for(0)).url))
    first, *_, last = (row["run"] for row in lab.table("runs"))
    assert lab.table("compare", first, last)[0]["delta"] == approx(-0.4)
    drift = lab.table("drift")[-1]
    # The baseline's runs agree, so the noise is what the heaviest item can move.
    assert (drift["delta"], drift["noise"]) == approx((-0.4, 0.4))
    in_a = [row for row in lab.table("drift", "--by", "domain") if row["domain"] == "a"]
    assert in_a[-1]["delta"] == approx(-4 / 6)
    assert lab.table("ranks")[0]["score"] == approx(0.9)


def test_power_asks_for_more_items_by_kishs_design_effect(lab, serve):
    def items_needed(weights):
        replies = iter(range(1000))
        # One of each item's two repeats is right, so every item is as noisy as the next.
        handler = serve(lambda request: right_but_for(*range(6 * (next(replies) % 2)))(request))
        lab("run", weighted(lab, handler.url, weights, repeats=2, concurrency=1))
        return lab.table("power", lab.table("runs")[-1]["run"])[0]["items"]

    assert items_needed(WEIGHTS) / items_needed([1] * 6) == approx(6 * 24 / 100, rel=0.01)


def test_the_corrected_score_is_weighted(lab, serve):
    """People pass only the items of weight 4, which hold 4 of every 10 parts."""
    lab("run", weighted(lab, serve(even_sums).url, WEIGHTS * 6))
    lab("sample", "bot", "sheet.csv", "--size", 36)
    with (lab.folder / "sheet.csv").open(newline="", encoding="utf-8-sig") as file:
        items = [row["item"] for row in csv.DictReader(file)]
    labels = (f"{item},{int(int(item[1:]) % 6 == 0)}" for item in items)
    lab("label", "bot", lab.write("filled.csv", "\n".join(["item,label", *labels])))
    (row,) = lab.table("calibration")
    assert [row[name] for name in ("judged", "human", "corrected", "bias")] == approx(
        [0.6, 0.4, 0.4, 0.2]
    )


def test_an_experiment_refuses_weights(lab):
    factors = {"tone": {"plain": {}, "kind": {"system": "Be kind."}}}
    study = weighted(lab, "http://127.0.0.1:9", factors=factors)
    assert "every item counts the same" in lab("run", study, status=2).output


def test_the_interval_is_the_padded_one_on_kishs_number_of_items():
    # Parts of 1/2, 1/4 and 1/4 are worth 8/3 items, with mean 0.5 and variance 0.125.
    found = summarize([(1.0, [[0.5], [0.0], [1.0]])], (0, 1), None, [[2, 1, 1]])
    assert (found.mean, found.effective_n, found.n) == approx((0.5, 8 / 3, 3))
    assert sqrt(found.variance) == approx(sqrt(8 / 3 * 0.125 + 0.5) / (8 / 3 + 2))


def test_equal_weights_change_nothing():
    strata = [(1.0, [[1.0], [0.0], [1.0]])]
    assert summarize(strata, None, None, [[0.3] * 3]) == summarize(strata)


@pytest.mark.parametrize("weight", ["", "0", "-1", "heavy", "nan", "1e9"])
def test_a_bad_weight_is_refused_with_its_line(lab, weight):
    result = lab("run", weighted(lab, "http://127.0.0.1:9", (1, weight)), status=2)
    assert "line 3" in result.output
    assert not lab.ledger.exists()


def test_columns_headed_weight_and_rubric_count_only_if_named(lab):
    def items(text, **battery):
        lab.write("items.csv", text)
        study = lab.study("http://127.0.0.1:9", battery={"items": "items.csv", **battery})
        return [item.text() for item in load_study(study).items]

    plain, noted = items("id,prompt\na,Hi"), "id,prompt,Weight,rubric\na,Hi,3,Be kind"
    assert items(noted) == plain
    assert "add `columns: {weight: Weight}`" in lab("run", lab.folder, "--dry-run").output
    assert items(noted, columns={"weight": "Weight"}) == [plain[0] | {"weight": 3}]


def test_the_panel_template_shows_weights_rubrics_and_a_band_by_domain(lab):
    lab("init", "panel")
    lab("run", "panel/weighted.yaml")
    assert all("candour" in row["bands"] for row in lab.table("scores"))
    assert "ICC(Q,k)" in lab("reliability").stdout
    assert " weight " in lab("explain", "--subject", "north-large").stdout
    rubric = {
        "rubric": "Which is firmer?",
        "models": {"j": {"api": "scripted", "script": "panel/scripts/judge.yaml"}},
    }
    voting = lab.write("votes.yaml", rubric), "--pairwise", "--battery", "firmness-weighted"
    assert "items have weights" in lab("judge", *voting, status=2).output
