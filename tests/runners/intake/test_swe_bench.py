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
