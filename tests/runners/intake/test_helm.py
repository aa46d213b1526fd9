"""HELM's run folders."""

import json
from copy import deepcopy

import pytest
from parsers.logs import HELM_REQUEST, LOGS

TYPOS = {"name": "typos", "robustness": True, "computed_on": "perturbed", "prob": 0.05}


def stat(value, metric="em", **context):
    named = {"name": metric, "split": "test", **context}
    return {"name": named, "count": 1, "sum": value, "mean": value}


def folder(desk, rows, stats):
    """Each row is an instance's id, its score, its reply and finish reason, and more of it."""
    files = deepcopy(LOGS["helm"]) | {"stats.json": stats, "per_instance_stats.json": []}
    states = files["scenario_state.json"]["request_states"] = []
    for id, score, text, finish, more in rows:
        states.append(state := deepcopy(HELM_REQUEST))
        state["instance"] |= {"id": id, **more}
        state["result"]["success"] = finish is not None
        state["result"]["completions"] = [{"text": text, "finish_reason": {"reason": finish}}]
        scored = {"instance_id": id, "train_trial_index": 0, "stats": [stat(score, **more)]}
        files["per_instance_stats.json"].append(scored | more)
    (path := desk.folder / "run").mkdir()
    for name, value in files.items():
        (path / name).write_text(json.dumps(value))
    return path


def test_a_real_run_gives_the_stated_figure_of_each_split(desk, public_data):
    assert [run.episodes for run in desk.load(public_data / "helm")] == [9, 1]
    rows = desk.rows("claims")
    assert len(rows) == 16
    assert {(row["agrees"], row["why"]) for row in rows} == {(True, None)}
    battery = "mmlu:subject=philosophy,method=multiple_choice_joint,split="
    found = {row["battery"]: row["value"] for row in rows if row["metric"] == "exact_match"}
    assert found == {battery + "test": pytest.approx(1 / 9), battery + "valid": 0}
    assert {each["target"] for each in desk.details()} <= set("ABCD")
    assert {run.state for run in desk.load(public_data / "helm")} == {"present"}
    assert (desk.said, desk.faults()) == ([], ())


def test_failed_and_cut_off_replies_are_no_zeros(desk):
    rows = [
        ("letter", 1, " A", "length", {}),
        ("wrong", 0, "No", "stop", {}),
        ("cut", 0, "The", "length", {}),
        ("failed", 0, "", None, {}),
        ("silent", 0, "", "stop", {}),
    ]
    desk.load(folder(desk, rows, [stat(0.2), stat(0.3, "ece_10_bin")]))
    assert set(desk.cells("claims", "statistic", "value", "as_recorded")) == {
        ("mean", 0.5, 0.2),
        ("corpus-level ece_10_bin", None, None),
    }


def test_perturbed_instances_are_a_run_of_their_own(desk):
    rows = [("a", 1, "A", "stop", {}), ("a", 0, "B", "stop", {"perturbation": TYPOS})]
    worst = {"name": "robustness", "computed_on": "worst"}
    desk.load(
        folder(desk, rows, [stat(1), stat(0, perturbation=TYPOS), stat(0, perturbation=worst)])
    )
    assert set(desk.cells("claims", "battery", "statistic", "claimed", "value")) == {
        ("sums:split=test", "mean", 1, 1),
        ("sums:split=test", "worst case, perturbation=robustness", 0, None),
        ("sums:split=test,perturbation=typos,prob=0.05", "mean", 0, 0),
    }


def test_a_folder_that_is_not_whole(desk):
    path = folder(desk, [("a", 1, "A", "stop", {})], [stat(1)])
    (path / "scenario_state.json").write_text('{"request_states": []}')
    assert "scores 'a', which scenario_state.json lacks" in desk.refusal(path)
    (path / "scenario_state.json").unlink()
    assert [run.episodes for run in desk.load(path)] == [0]
    assert desk.cells("claims", "claimed", "value") == [(1, None)]
    (path / "run_spec.json").write_text('{"adapter_spec": {}}')
    assert "one of this HELM run's files lacks the field 'name'" in desk.refusal(path)
    (path / "run_spec.json").unlink()
    assert "needs run_spec.json" in desk.refusal(path)
