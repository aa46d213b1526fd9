"""`drift --fail-on-drift`: what passes, and what could hide a drift."""

import pytest
from pytest import approx

from support.endpoint import Response
from support.lab import panel
from support.series import column, gate, load, passing, rows_of

BASELINE = (80, 78, 82)


def test_a_healthy_model_passes_every_night(lab):
    for day, count in enumerate((*BASELINE, 77), 1):
        load(lab, rows_of(count, first=day))
        assert gate(lab, 0) == gate(lab, 0, "--latest")
    assert column(lab, "verdict")[-1] == "inconclusive" and "no drift is shown" in gate(lab, 0)


def test_latest_leaves_an_earlier_verdict_behind(lab):
    load(lab, rows_of(*BASELINE, 60, 80))
    assert "drift of -0.2" in gate(lab, 1)
    gate(lab, 0, "--latest")


@pytest.mark.parametrize(
    ("run", "why"),
    [
        (passing(80, blank=range(100)), "nothing was measured"),
        (passing(80, blank=range(99)), "1 of 100 measured"),
        (passing(80, blank=range(10)), "lacks 10 scores, which could make the change -0.1"),
        (passing(80, blank=range(90, 100)), "could make the change +0.1"),
        (passing(80, items=10), "too few items"),
        (passing(80, items=70), "Run all the items"),
    ],
)
def test_a_gap_is_inconclusive_until_a_complete_run(lab, run, why):
    load(lab, rows_of(*BASELINE, run))
    assert why in gate(lab, 5) and gate(lab, 5, "--latest") and gate(lab, 5, "--by", "domain")
    load(lab, rows_of(80, first=5))
    gate(lab, 0)
    gate(lab, 5, "--run", "d4")


def test_a_gap_too_small_to_hide_a_drift_passes_and_shows_its_bounds(lab):
    load(lab, rows_of(*BASELINE))
    assert "worst" not in lab("drift").stdout
    load(lab, rows_of(passing(80, blank=[0, 1]), first=4))
    last = lab.table("drift")[-1]
    assert (last["score"], last["worst"], last["best"]) == approx((78 / 98, 0.78, 0.8))
    assert "0.796  0.780  0.800" in lab("drift", "--fail-on-drift").stdout


def test_a_small_gap_that_decides_the_verdict_is_inconclusive(lab):
    load(lab, rows_of(80, 80, 80, passing(76, blank=[0, 1, 2])))
    assert "could make the change -0.07" in gate(lab, 5)


def test_without_a_scale_any_gap_could_hide_a_drift(lab):
    scores = {f"i{n}": n / 2 for n in range(20)}
    load(lab, rows_of(scores, scores, scores, scores | {"i3": ""}))
    assert "`scale`" in gate(lab, 5)


@pytest.mark.parametrize(
    ("run", "status"), [(80, 0), (passing(8, items=10), 5), (passing(80, blank=range(15)), 5)]
)
def test_gaps_in_a_pool(lab, run, status):
    load(lab, [row | {"item": row["run"] + row["item"]} for row in rows_of(*BASELINE, run)])
    gate(lab, status)


def test_a_short_trial_does_not_narrow_the_baseline(lab):
    load(lab, rows_of(passing(10, items=10), 80, passing(10, items=10)))
    gate(lab, 5)
    load(lab, rows_of(78, 82, 40, first=4))
    assert column(lab, "n")[-1] == 100 and "drift of -0.4" in gate(lab, 1)


def test_nothing_to_judge_by(lab):
    load(lab, rows_of(80, model="a") + rows_of(20, first=2, model="b"))
    assert "--times" in gate(lab, 5)
    assert "no score to check" in gate(lab, 5, "--as-of", "1")


def test_a_metric_that_goes_missing_is_a_gap(lab):
    load(lab, rows_of(*BASELINE, other=1), "--score", "score", "--score", "other")
    load(lab, rows_of(80, first=4))
    assert "other: it lacks this metric" in gate(lab, 5)
    gate(lab, 0, "--metric", "score")
    lab("reset", "--run", "d4", "--reason", "retired")
    gate(lab, 0)


@pytest.mark.parametrize(("status", "why"), [(400, "nothing was measured"), (401, "it is stopped")])
def test_a_run_whose_calls_all_failed_is_a_gap(lab, endpoint, status, why):
    study = lab.study(endpoint.url, rules={"seats": ["js"]}, concurrency=1)
    lab("run", study, "--times", 2)
    endpoint.handler = lambda request: Response(status, {"error": {"message": "No."}})
    lab("run", study, status=3)
    for flags in ([], ["--latest", "--metric", "score"]):
        assert why in gate(lab, 5, *flags)
    endpoint.handler = panel
    lab("run", study)
    gate(lab, 0)


def test_a_study_cut_to_a_few_items_does_not_pass_as_a_new_baseline(lab, endpoint):
    lab("run", lab.study(endpoint.url, worths=[8] * 5), "--times", 2)
    lab("run", lab.study(endpoint.url, worths=[2, 2]))
    assert "plans 2 items, and the run before it 5" in gate(lab, 5)
    lab("reset", "--run", "central@latest", "--reason", "a shorter exam")
    gate(lab, 0)


@pytest.mark.parametrize(("counts", "status"), [((20, 80, 78, 82), 5), ((79, 80, 78, 82), 0)])
def test_the_order_within_one_date_lets_no_drift_pass(lab, counts, status):
    load(lab, rows_of(*counts, time="2026-01-01"))
    assert "drift" not in column(lab, "verdict")
    gate(lab, status)


def test_any_run_of_the_last_date_may_be_the_latest(lab):
    load(lab, rows_of(*BASELINE) + rows_of(60, 80, first=4, time="2026-02-01"))
    assert "of the same date drifted" in gate(lab, 5, "--latest")
    gate(lab, 0, "--run", "d5")
