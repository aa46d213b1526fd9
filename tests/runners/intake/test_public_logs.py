"""The public logs of tools other than Inspect give the figures that come with them."""

import json
import shutil
from collections import Counter

import pytest

from evalledger.ledger.events import ResponseReceived
from evalledger.ledger.open import open_snapshot
from evalledger.projections.query import Query
from evalledger.runners.engine.replay import replay


@pytest.fixture
def expected(public_data):
    return json.loads((public_data / "expected.json").read_text())


@pytest.fixture
def load(desk, public_data):
    """Also checks that the ledger verifies and replays, and that a second import adds nothing."""

    def load(name, **options):
        runs = desk.load(public_data / name, **options)
        size = desk.size()
        assert {run.state for run in desk.load(public_data / name, **options)} == {"present"}
        assert (desk.size(), desk.faults()) == (size, ())
        with open_snapshot(desk.ledger) as snapshot:
            query = Query(snapshot)
            for run in query.runs:
                replay(query, run)
        return runs

    return load


def test_tau_bench(desk, load):
    assert [run.episodes for run in load("trajectories/tau-bench")] == [200]
    assert desk.cells("scores", "subject", "battery") == [("gpt-4o", "tau-bench airline")]
    passes = {k: round(value, 3) for k, value in desk.cells("passes", "k", "pass_hat_k")}
    assert passes == {1: 0.420, 2: 0.273, 3: 0.220, 4: 0.200}
    assert Counter(desk.cells("tool_calls", "outcome")) == {("returned",): 1091, ("failed",): 73}
    assert desk.cells("gap", "no_claim", "false_claims") == [(200, 0)]


def test_mini_swe_agent(desk, load, expected):
    load("trajectories/mini-swe-agent")
    assert desk.cells("gap", "planned", "false_claims", "true_claims") == [(9, 4, 5)]
    assert desk.cells("claims", "claimed", "claimed_n", "measured") == [(0.742, 500, 9)]
    calls = sum(v["recorded"]["api_calls"] for k, v in expected.items() if k.endswith(".traj.json"))
    assert len(desk.events(ResponseReceived)) == calls


def test_mini_swe_agent_in_the_folders_that_it_was_published_in(desk, public_data):
    for path in (public_data / "trajectories/mini-swe-agent").glob("*.json"):
        id, kind, _ = path.name.split(".")
        place = f"trajs/{id}/{path.name}" if kind == "traj" else f"logs/{id}/report.json"
        (desk.folder / "run" / place).parent.mkdir(parents=True)
        shutil.copy(path, desk.folder / "run" / place)
    desk.load(desk.folder / "run")
    assert desk.cells("gap", "planned", "false_claims", "true_claims") == [(9, 4, 5)]


def test_the_swe_bench_summary_as_a_table(desk, load):
    columns = {"item": "instance_id", "score": "resolved"}
    load("trajectories/mini-swe-agent/results_summary.csv", columns=columns)
    assert desk.cells("scores", "score") == [(pytest.approx(0.742),)]


def test_atif(desk, load):
    assert [run.episodes for run in load("trajectories/atif")] == [1, 1, 1]
    assert set(desk.cells("scores", "score")) == {(None,)}
    assert sorted(desk.cells("tool_calls", "tool")) == [("finish",), ("str_replace_editor",)]
    assert desk.cells("gap", "subject", "no_artifact") == [("terminus-2 / openai/gpt-4o", 1)]
    # Two in each OpenHands file, and Terminus' three before its continuation and four in it.
    assert len(desk.events(ResponseReceived)) == 2 + 2 + 3 + 4


def test_lm_eval(desk, load):
    assert sorted(run.episodes for run in load("lm-eval")) == [0, 5000]
    assert (10, 5000) in desk.cells("scores", "measured", "planned")
    assert ("it matches, but the file holds 10 of 5,000 episodes",) in desk.cells("claims", "why")
    assert sorted(desk.cells("claims", "battery", "claimed", "claimed_n", "as_recorded")) == [
        ("math_perturbed_full", 0, 5000, 0),
        ("math_rephrased_full", 0.0004, 5000, None),
    ]


@pytest.mark.parametrize(
    ("name", "runs"),
    [("v1-multishot", 2), ("v2-node-package", 8), ("v3-simple-cli", 2), ("v3-nicheiq", 8)],
)
def test_promptfoo(desk, load, expected, name, runs):
    assert len(load(f"promptfoo/{name}.json")) == runs
    models = dict(desk.cells("runs", "run", "model"))
    found = Counter()
    for run, metric, score, n in desk.cells("scores", "run", "metric", "score", "measured"):
        if metric == "pass":
            found[models[run] or "(absent)", "n"] += n
            found[models[run] or "(absent)", "success"] += round(score * n)
    by_provider = expected[f"promptfoo/{name}.json"]["computed"]["by_provider"]
    assert found == {(p, k): each[k] for p, each in by_provider.items() for k in ("n", "success")}
    assert desk.cells("claims", "reproduced") == [(True,)] * (0 if name[1] == "1" else 2 * runs)


def test_prime_answers_are_refused_for_having_no_scores(desk, public_data):
    assert "no column holds scores" in desk.refusal(public_data / "drift/PRIME_FULL_EVAL.csv")


@pytest.mark.parametrize("name", ["tree", "inclusion", "consistency"])
def test_merkle_vectors_are_refused_as_no_log(desk, public_data, name):
    assert "not a log of a known" in desk.refusal(public_data / f"reference/rfc6962_{name}.json")


@pytest.mark.parametrize(
    ("name", "judge", "metric"),
    [
        ("hanna_human_long", "rater_slot", "Coherence"),
        ("psychdepth_human_annotations", "participant_id", "empathy_score"),
    ],
)
def test_ratings(desk, load, expected, name, judge, metric):
    columns = {"item": "story_id", "judge": judge, "model": ""}
    load(f"ratings/{name}.csv", columns=columns, scores=[metric])
    computed = expected[f"ratings/{name}.csv"]["computed"]
    computed = (computed.get("by_column") or computed["by_criterion"])[metric]
    found = dict(desk.cells("reliability", "statistic", "value"))
    assert found["alpha_interval"] == pytest.approx(computed["alpha_all_units"]["interval"])
