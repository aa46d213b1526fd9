"""Attempts for which SWE-bench writes no report, and which it counts as unresolved."""

import json

import pytest

FIGURE = ("score", "measured", "planned")


def attempt(desk, id, status="Submitted", patch="diff --git a b", resolved=None):
    folder = desk.folder / "run" / str(id)
    folder.mkdir(parents=True)
    log = {"info": {"exit_status": status, "submission": patch}, "messages": []}
    (folder / f"{id}.traj.json").write_text(json.dumps(log))
    if resolved is not None:
        (folder / "report.json").write_text(json.dumps({id: {"resolved": resolved}}))
    return folder.parent


@pytest.fixture
def run(desk):
    """Five of nine are resolved."""
    return [attempt(desk, n, resolved=n < 5) for n in range(9)][-1]


@pytest.mark.parametrize(
    ("status", "patch"),
    [
        ("Submitted", ""),
        ("Submitted", None),
        ("Submitted", "\n"),
        ("LimitsExceeded", ""),
        ("ContextWindowExceededError", "The prompt is too long."),
    ],
)
def test_an_empty_patch_is_a_failure(desk, run, status, patch):
    desk.load(attempt(desk, "last", status, patch))
    assert desk.cells("scores", *FIGURE) == [(0.5, 10, 10)]
    assert desk.cells("gap", "false_claims") == [(4 + (status == "Submitted"),)]


@pytest.mark.parametrize(
    ("logged", "figure"),
    [(">>>>> Patch Apply Failed:", (0.5, 10, 10)), ("No such image", (5 / 9, 9, 10))],
)
def test_a_patch_that_did_not_apply_is_a_failure(desk, run, logged, figure):
    folder = run / "logs/run_evaluation/r/m/last"
    folder.mkdir(parents=True)
    (folder / "run_instance.log").write_text(f"INFO - {logged}\n")
    desk.load(attempt(desk, "last"))
    assert desk.cells("scores", *FIGURE) == [pytest.approx(figure)]


def test_a_crash_counts_only_as_recorded(desk, run):
    desk.load(attempt(desk, "last", "RateLimitError", ""))
    assert desk.cells("scores", *FIGURE) == [pytest.approx((5 / 9, 9, 10))]
    assert desk.cells("scores", *FIGURE, rules="as-recorded@1") == [(0.5, 10, 10)]


def test_a_run_that_was_never_tested_has_no_score(desk):
    attempt(desk, "first")
    desk.load(attempt(desk, "last", patch=""))
    assert desk.cells("scores", *FIGURE) == [(None, 0, 2)]


def run_report(folder, **lists):
    lists = {"resolved": "a", "unresolved": "b", "empty_patch": "c", "error": "d"} | lists
    log = {"total_instances": 5, "resolved_instances": 1, "incomplete_ids": ["e"]}
    log |= {f"{state}_ids": list(ids) for state, ids in lists.items()}
    (path := folder / "org__gpt-4.1.nightly.json").write_text(json.dumps(log))
    return path


def test_the_report_on_a_whole_run(desk):
    desk.load(path := run_report(desk.folder))
    assert desk.cells("runs", "subject", "battery") == [("org/gpt-4.1", "SWE-bench")]
    assert desk.cells("scores", *FIGURE) == [pytest.approx((1 / 3, 3, 5))]
    (claim,) = desk.rows("claims")
    assert (claim["claimed"], claim["as_recorded"]) == (0.2, 0.25)
    assert "counts 1 episode without a score as zero" in claim["why"]
    assert [run.state for run in desk.load(path)] == ["present"]
    assert "lists 'a' twice" in desk.refusal(run_report(desk.folder, error="a"))
    assert "total_instances is 5, and it lists 4" in desk.refusal(run_report(desk.folder, error=""))


def test_a_rejected_patch_is_a_failure_and_a_broken_environment_is_none(desk):
    (logs := desk.folder / "logs/run_evaluation/nightly/org__gpt-4.1/d").mkdir(parents=True)
    (logs / "run_instance.log").write_text(">>>>> Patch Apply Failed:")
    desk.load(run_report(desk.folder, infra_failure="b"))
    measured = desk.cells("episodes", "item", "outcome")
    assert {item for item, outcome in measured if outcome == "answered"} == set("acd")


def test_trajectories_and_the_report_on_their_run_are_one_run(desk):
    for id in "abd":
        folder = attempt(desk, id)
        log = json.loads((path := folder / id / f"{id}.traj.json").read_text())
        log["info"]["config"] = {"model": {"model_name": "org/gpt-4.1"}}
        path.write_text(json.dumps(log))
    run_report(folder)
    assert [run.episodes for run in desk.load(folder)] == [5]
    assert desk.cells("scores", *FIGURE) == [pytest.approx((1 / 3, 3, 5))]
    assert desk.cells("gap", "true_claims", "false_claims") == [(1, 1)]
    (folder / "b/report.json").write_text('{"resolved": true}')
    assert "disagrees" in desk.refusal(folder)
