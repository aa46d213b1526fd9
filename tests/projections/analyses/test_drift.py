"""Drift, on imported histories."""

import csv
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from simulations.verdicts import drift_rate, history

from support.manual import run_page

SCALE = {"name": "r", "version": "1", "scale": {"min": 0, "max": 100}}


def load(lab, rows, rules=SCALE):
    with (lab.folder / "exam.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list({name: 0 for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return lab("import", "exam.csv", "--rules", lab.write("rules.yaml", rules))


def run(day, scores, subject="s", **columns):
    about = {"subject": subject, "run": f"d{day}", "time": f"2026-01-{day:02}", **columns}
    return [about | {"item": item, "score": score} for item, score in scores.items()]


def days(*levels, first=1, items=20, **columns):
    """A run for each level. Its items lie around it, so that it is the run's score."""
    return [
        row
        for day, level in enumerate(levels, first)
        for row in run(day, {f"i{n}": level + (-10, 10)[n % 2] for n in range(items)}, **columns)
    ]


def verdicts(lab, *flags):
    return " ".join(row["verdict"] for row in lab.table("drift", *flags))


FULL = "baseline baseline baseline"


@pytest.mark.parametrize("pool", [False, True])
def test_false_alarms_and_power(pool):
    assert drift_rate(3000, 3, 0, pool=pool) <= 0.05
    assert drift_rate(500, 3, 0, pool=pool, domains=True) <= 0.05
    assert drift_rate(300, 3, 20, pool=pool) >= 0.95
    assert drift_rate(500, 10, 5, pool=pool) >= 0.95


def drifted(baseline, new, pool):
    before, after = np.array([[*each.values()] for each in baseline]), np.array([*new.values()])
    p = stats.ttest_ind([after.mean()], before.mean(1)).pvalue
    p = p if pool else max(p, stats.ttest_rel(after, before.mean(0)).pvalue)
    return p < 0.04 and abs(after.mean() - before.mean()) > 0.05 * np.ptp(before)


@pytest.mark.parametrize(("runs", "shift", "pool"), [(3, 20, False), (3, 20, True), (10, 5, False)])
def test_simulated_tables(lab, runs, shift, pool):
    random, rows, usual = np.random.RandomState(0), [], {"harness": "h", "temperature": 0}
    expected = {}
    for subject in range(20):
        *same, shifted = history(random, [0] * (runs + 2) + [shift], pool)
        for day in (runs + 1, runs + 2):
            expected[f"s{subject}", f"d{day}"] = drifted(same[:runs], same[day - 1], pool)
        for day, scores in enumerate(same, 1):
            rows += run(day, scores, f"s{subject}", **usual, model="m1")
        rows += run(20, shifted, f"s{subject}", **usual, model="m2" if subject % 2 else "m1")
        rows += run(21, shifted, f"s{subject}", **usual | {[*usual][subject % 2]: 1}, model="m2")
    load(lab, rows, {"name": "r", "version": "1", "baseline_runs": runs})
    table = lab.table("drift")
    methods = {row["method"] for row in table if row["noise"]}
    assert methods == {"run test" if pool else "run and item tests"}
    # Forty runs cannot show a rate of 5%, so each verdict is held to the reference instead.
    later = {(r["subject"], r["label"]): r["verdict"] == "drift" for r in table}
    assert {key: later[key] for key in expected} == expected
    moved = Counter((r["verdict"], r["reset"]) for r in table if r["label"] == "d20")
    assert moved["drift", None] >= 19
    assert all(r["reset"] and r["verdict"] == "baseline" for r in table if r["label"] == "d21")


def test_a_verdict_and_its_figures(lab):
    load(lab, days(49.5, 50, 50.5, 51, 30))
    *_, steady, moved = lab.table("drift")
    assert verdicts(lab) == f"{FULL} stable drift"
    figures = [moved[name] for name in ("score", "baseline", "delta", "noise", "margin", "n")]
    assert figures == pytest.approx([30, 50, -20, 0.5, 5, 20])
    assert moved["ci_high"] == pytest.approx(-20 + 4.302653 * 0.5 * (4 / 3) ** 0.5)
    assert lab.table("drift", "--run", "d5") == [moved]
    assert moved["run"] in lab("drift", "--fail-on-drift", status=1).stderr
    lab("drift", "--fail-on-drift", "--run", steady["run"])


def test_without_a_scale_the_margin_comes_from_the_baselines_range(lab):
    load(lab, days(49, 50, 51, 90), {"name": "r", "version": "1"})
    assert lab.table("drift")[-1]["margin"] == pytest.approx(0.05 * (61 - 39))


@pytest.mark.parametrize(("what", "old", "new"), [("harness", "a", "b"), ("temperature", "", 0)])
def test_a_change_of_harness_or_temperature_resets(lab, what, old, new):
    rows = days(49, 50, 51, **{what: old}) + days(20, first=4, **{what: new})
    load(lab, rows)
    last = lab.table("drift")[-1]
    assert (last["verdict"], last["noise"]) == ("baseline", None)
    assert last["reset"] == last["change"] == f"{what} {old or 'undeclared'} → {new}"
    (changed,), (reset,) = lab.events("substrate.changed"), lab.events("baseline.reset")
    assert changed["data"]["what"] == reset["data"]["causes"] == [what]
    assert reset["data"]["run"] == last["run"] and "rules" not in reset["data"]
    load(lab, rows + days(21, first=5, **{what: new}))
    assert lab.counts()["baseline.reset"] == lab.counts()["substrate.changed"] == 1
    assert last["reset"] in lab("drift").stdout
    lab("verify")


def test_a_new_model_keeps_the_baseline_and_never_joins_it(lab):
    load(lab, days(50, 50.2, model="a") + days(20, 20.2, first=3, model="b"))
    table = lab.table("drift")
    assert verdicts(lab) == "baseline baseline drift drift"
    assert [row["noise"] for row in table] == pytest.approx([0.02**0.5] * 4)
    assert table[2]["change"] == "model a → b" and "only 2 of its 3" in table[2]["reason"]
    assert (lab.counts()["substrate.changed"], lab.counts()["baseline.reset"]) == (1, 0)


def test_a_model_that_was_run_once_does_not_block_the_baseline(lab):
    load(lab, days(80, model="a") + days(49, 50, 51, 20, first=2, model="b"))
    assert verdicts(lab) == f"inconclusive {FULL} drift"


def test_late_imports_fall_into_place(lab):
    load(lab, days(50, 51, 20, first=2))
    size = len(lab.events())
    load(lab, days(49))
    assert verdicts(lab) == f"{FULL} drift"
    assert verdicts(lab, "--as-of", size) == FULL


def test_new_rules_reset_until_the_history_is_restated(lab):
    load(lab, days(49, 50, 51))
    load(lab, days(20, first=4), SCALE | {"version": "2"})
    assert lab.table("drift")[-1]["reset"] == "rules r@1 → r@2"
    assert lab.events("baseline.reset")[0]["data"]["rules"] == "r@2"
    assert verdicts(lab, "--rules", "r@1") == f"{FULL} drift"
    lab("restate", "r@2", "--reason", "one rule set")
    assert verdicts(lab) == f"{FULL} drift"


def test_a_persons_reset_holds_under_all_rules(lab):
    load(lab, days(49, 50, 51))
    for _ in range(2):
        lab("reset", "--subject", "s", "--reason", "new tools", "--author", "ops")
    assert lab.counts()["baseline.reset"] == 1
    load(lab, days(20, 21, 19, 50, first=4))
    assert verdicts(lab) == verdicts(lab, "--rules", "strict@1") == f"{FULL} {FULL} drift"
    assert lab.table("drift")[3]["reset"] == "by ops: new tools"
    lab("reset", "--run", "d7", "--reason", "accepted")
    assert verdicts(lab) == f"{FULL} {FULL} baseline"


@pytest.mark.parametrize(
    "flags", [["--reason", "x"], ["--subject", "t", "--reason", "x"], ["--subject=s", "--reason="]]
)
def test_a_bad_reset_writes_nothing(lab, flags):
    load(lab, days(50))
    lab("reset", *flags, status=2)
    assert not lab.events("baseline.reset")


def test_runs_with_low_coverage_or_no_score_are_neither_baseline_nor_judged(lab):
    rows = days(20, 49, 50, 51, 20, 20)
    for row in rows:
        if row["run"] == "d6" or (row["run"] in ("d1", "d5") and row["item"] < "i2"):
            row["score"] = ""
    load(lab, rows)
    *_, thin, empty = lab.table("drift")
    assert verdicts(lab) == f"inconclusive {FULL} inconclusive inconclusive"
    assert "low coverage" in thin["reason"] and "no score" in empty["reason"]
    assert thin["delta"] is None and [thin["noise"], empty["noise"]] == pytest.approx([1, 1])
    assert "drift" not in verdicts(lab, "--by", "domain")


def test_missing_items_are_no_change(lab):
    load(lab, days(49.9, 50, 50.1) + [row for row in days(50, first=4) if row["score"] < 50])
    last = lab.table("drift")[-1]
    assert (last["score"], last["delta"], last["n"]) == (40, 0, 10)
    # Ten items that scored 60 could now score 0.
    assert last["verdict"] == "inconclusive" and "could make the change -30" in last["reason"]


def test_a_smaller_draw_is_noisier(lab):
    sizes = {1: (49, 40), 2: (50, 40), 3: (51, 40), 4: (42, 10)}
    runs = (days(level, first=day, items=n) for day, (level, n) in sizes.items())
    load(lab, [row | {"item": row["run"] + row["item"]} for rows in runs for row in rows])
    last = lab.table("drift")[-1]
    assert (last["spread"], last["noise"], last["verdict"]) == (1, 2, "inconclusive")


def test_identical_repeats_do_not_prove_zero_noise(lab):
    flips = [0, 0, 0, 2, 12]
    runs = (run(d, {n: int(n >= k) for n in range(20)}) for d, k in enumerate(flips, 1))
    load(lab, [row for rows in runs for row in rows], {"name": "r", "version": "1"})
    assert verdicts(lab) == f"{FULL} inconclusive drift"
    assert {(row["spread"], row["noise"]) for row in lab.table("drift")} == {(0, 1 / 20)}


@pytest.mark.parametrize("parts", [3, 8])
def test_the_noise_floor_of_a_panel_is_the_step_of_its_mean(lab, parts):
    scores = {f"i{n}": 10 * n + n % 2 / parts for n in range(10)}
    load(lab, [row for day in (1, 2, 3) for row in run(day, scores)])
    assert [row["noise"] for row in lab.table("drift")] == pytest.approx([1 / parts / 10] * 3)


def test_a_lone_run_has_no_continuity_with_itself(lab):
    load(lab, by_domain(wild=[40], quiet=[60]))
    assert lab.table("drift")[0]["continuity"] is None


def by_domain(**levels):
    return [
        row | {"domain": name, "item": name + row["item"]}
        for name, series in levels.items()
        for row in days(*series, items=30 if name == "wild" else 10)
    ]


def test_domains_are_ranked_by_change_over_their_own_noise(lab):
    load(
        lab, by_domain(wild=(40, 50, 60, 80), quiet=(49.8, 50, 50.2, 42), same=(49.5, 50, 50.5, 50))
    )
    rows = lab.table("drift", "--by", "domain", "--run", "d4")
    assert [(row["rank"], row["domain"], row["verdict"]) for row in rows] == [
        (1, "quiet", "drift"),
        (2, "wild", "inconclusive"),
        (3, "same", "stable"),
    ]
    t = 40 / (4 / 3) ** 0.5
    assert rows[0]["p"] == pytest.approx(3 * (1 - t / (2 + t**2) ** 0.5))
    assert lab.table("drift")[-1]["continuity"] < 0.5
    assert "quiet" in lab("drift", "--by", "domain").stdout


def test_the_change_is_weighted_as_the_score_is(lab):
    rows = by_domain(wild=(49, 50, 51, 50), quiet=(49, 50, 51, 30))
    load(lab, rows, SCALE | {"weighting": {"wild": 1, "quiet": 3}})
    last = lab.table("drift")[-1]
    assert (last["score"], last["delta"]) == pytest.approx((35, -15))


def test_a_harness_in_which_everything_fails_is_not_recommended(lab):
    load(lab, days(40, 50, 60, 50, first=4, harness="loud"))
    rows = [f"{day},2020-01-0{day},broken,{item},0" for day in (1, 2, 3) for item in "ab"]
    same = lab.table("runs")[0]
    flags = ("--set", f"subject={same['subject']}", "--set", f"battery={same['battery']}")
    table = lab.write("broken.csv", "\n".join(["run,time,harness,item,score", *rows]))
    lab("import", table, *flags, "--rules", same["rules"])
    first, *_, last = lab.table("drift")
    assert first["harness"] == "broken" and "agent itself" in last["advice"]


def test_high_noise_points_to_a_quieter_harness_before_the_agent(lab):
    load(lab, days(40, 50, 60, 50, first=4, harness="loud"))
    last = lab.table("drift")[-1]
    assert "agent itself" in last["advice"]
    assert last["more_runs"] > 0 and last["detectable_then"] < last["detectable"]
    load(lab, days(49.5, 50, 50.5, harness="calm"))
    first, *_, last = lab.table("drift")
    assert "harness calm" in last["advice"] and "agent" not in last["advice"]
    assert first["advice"] is None


@pytest.mark.parametrize("one_subject", [False, True])
def test_leetcode_differs_but_has_no_noise_floor(lab, public_data, one_subject):
    roles = ["item=id", "repeat=trail", "time=date", "score=Directly Usable"]
    roles += ["run=model"] if one_subject else ["subject=model"]
    flags = [word for role in roles for word in ("--column", role)]
    lab("import", public_data / "drift/LEETCODE_EASY_EVAL.csv", *flags)
    (row,) = lab.table("compare", "openaichat/gpt-4-0314", "openaichat/gpt-4-0613")
    assert (row["score_a"], row["score_b"]) == pytest.approx((0.52, 0.10)) and row["ci_high"] < 0
    rows = lab.table("drift", "--fail-on-drift")
    assert len(rows) == 4 and {row["verdict"] for row in rows} <= {"baseline", "inconclusive"}
    assert one_subject or {row["noise"] for row in rows} == {None}


def test_the_manuals_commands(tmp_path):
    told = run_page("docs/how-to/detect-drift.md", tmp_path)
    assert "noise" in told and "A new baseline of north-large" in told
