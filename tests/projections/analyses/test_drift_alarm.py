"""The lifetime alarm, and what makes runs comparable, through the command line."""

import random

import pytest
import yaml
from pytest import approx

from support.series import column, gate, load, passing, rows_of


def test_the_alarm_holds_from_the_run_that_raised_it_until_a_reset(lab):
    load(lab, rows_of(80, 78, 82, 60, 61, 80))
    rows = lab.table("drift")
    assert [row["evidence"] for row in rows[2:5]] == [None, approx(9.075058), approx(69.190114)]
    assert [row["alarm"] for row in rows] == [False] * 4 + [True] * 2
    assert (rows[5]["alarm_since"], rows[5]["alarm_delta"]) == (rows[3]["run"], approx(-0.195))
    assert rows[5]["verdict"] != "drift" and lab.table("drift", "--latest") == rows[5:]
    told = f"raised by run {rows[4]['run']}: the score fell by 0.195 at run {rows[3]['run']}"
    assert told in gate(lab, 1, "--latest") and told in gate(lab, 1, "--latest", "--by", "domain")
    assert f"changed by -0.195 at run {rows[3]['run']}" in lab("drift").stdout
    lab("reset", "--subject", "s", "--reason", "accepted")
    load(lab, rows_of(60, first=7))
    assert column(lab, "alarm")[-2:] == [True, False]
    assert "run 1 of the 3 that form the baseline" in gate(lab, 0, "--latest")


def test_a_collapse_raises_it_at_once(lab):
    load(lab, rows_of(80, 78, 82, 0))
    last = lab.table("drift")[-1]
    assert (last["evidence"], last["alarm"]) == (approx(37.212852), True)


def test_two_metrics_double_the_threshold(lab):
    rows = [row | {"other": 1} for row in rows_of(80, 78, 82, 0)]
    load(lab, rows, "--score", "score", "--score", "other")
    last = lab.table("drift", "--metric", "score")[-1]
    assert (last["evidence"], last["alarm"]) == (approx(37.212852), False)


def test_a_pool_borrows_nothing_from_its_items(lab):
    load(lab, [row | {"item": row["run"] + row["item"]} for row in rows_of(80, 78, 82, 60)])
    assert column(lab, "evidence")[-1] == approx(0.552933, abs=1e-6)


def test_the_alarm_alone_fails_the_gate_until_a_reset(lab):
    load(lab, rows_of(80, 76, 84, 80, 79, 81, 68, 69, 68))
    assert "drift" not in column(lab, "verdict") and "alarm" in gate(lab, 1)
    lab("reset", "--run", "d7", "--reason", "accepted")
    gate(lab, 0)


@pytest.mark.parametrize("clustered", [False, True])
def test_one_cluster_that_fails_is_not_many_items(lab, clustered):
    rows = rows_of(100, 100, 100, 100, 100, 80)
    rows = [row | {"cluster": int(row["item"][1:]) // 20} for row in rows]
    load(lab, rows, without=() if clustered else ["cluster"])
    last = lab.table("drift")[-1]
    expected = ("inconclusive", False) if clustered else ("drift", True)
    assert (last["verdict"], last["alarm"]) == expected


def test_one_heavy_item_that_fails_raises_no_alarm(lab):
    rows = rows_of(*[passing(20, 20)] * 12, passing(19, 20))
    rows = [row | {"domain": "lone" if row["item"] == "i19" else "rest"} for row in rows]
    rules = {"name": "r", "version": "1", "weighting": {"lone": 1, "rest": 1}}
    load(lab, rows, "--rules", lab.write("rules.yaml", rules))
    last = lab.table("drift")[-1]
    assert (last["delta"], last["verdict"], last["alarm"]) == (-0.5, "inconclusive", False)


@pytest.mark.parametrize("prompts", [True, False])
def test_sorting_a_table_without_items_changes_nothing(lab, prompts):
    rows = rows_of(*(passing(count, 40) for count in (32, 31, 33, 22, 21)))
    shuffled, found = random.Random(0).sample(rows, len(rows)), []
    for subject, order in (("a", rows), ("b", shuffled)):
        order = [row | {"subject": subject, "prompt": f"Ask {row['item']}"} for row in order]
        load(lab, order, without=["item"] if prompts else ["item", "prompt"])
        names = ("verdict", "p", "ci_low", "evidence", "alarm", "method")
        found.append(
            [[r[name] for name in names] for r in lab.table("drift", "--subject", subject)]
        )
    assert found[0] == [approx(row) for row in found[1]]
    assert found[0][-1][-1] == ("run and item tests" if prompts else "run test")


def change_company(study, company):
    edited = yaml.safe_load(study.read_text())
    edited["models"]["central"] |= {"company": company, "model": "next"}
    study.write_text(yaml.safe_dump(edited))


def test_recusal_is_no_drift(lab, endpoint):
    study = lab.study(endpoint.url, rules={"drift_margin": 0.1}, worths=[3, 5, 8, 4] * 2)
    lab("run", study, "--times", 3)
    change_company(study, "North")
    lab("run", study)
    # The subject says the same, but the substitute for its own company's judge is harsher.
    scores = [row["score"] for row in lab.table("scores")]
    assert scores[3] - scores[0] == -0.5
    *baseline, last = lab.table("drift")
    assert [row["score"] for row in baseline] == scores[:3]
    assert (last["delta"], last["alarm"]) == (0, False) and "je, js, jw" in last["reason"]
    gate(lab, 0)


def test_without_a_shared_judge_there_is_no_verdict(lab, endpoint):
    study = lab.study(endpoint.url, rules={"seats": ["jn"]})
    lab("run", study, "--times", 2)
    change_company(study, "North")
    lab("run", study)
    assert "no judge counts both" in gate(lab, 5)
