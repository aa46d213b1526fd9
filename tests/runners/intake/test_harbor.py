"""Harbor's jobs: some that Harbor itself ran, and small ones in the form of its older releases."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from evalledger.runners.intake.logs.harbor_trials import INVALIDATING
from support.manual import ROOT

JOBS = Path(__file__).parent / "harbor"
FIGURE = ("score", "measured", "planned")


@pytest.fixture(scope="module")
def jobs(harbor_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("harbor")
    script = ROOT / "tests/support/write_harbor_job.py"
    subprocess.run([harbor_python, script, folder], cwd=folder, env={"HOME": folder}, check=True)
    return folder


def copied(desk, job):
    return Path(shutil.copytree(job, desk.folder / "job"))


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_our_list_of_failures_is_harbors(jobs):
    policies = json.loads((jobs / "policies.json").read_text())
    assert {name for name, valid in policies.items() if not valid} == INVALIDATING


@pytest.mark.parametrize("trimmed", [(), ("reward_valid",), ("reward_valid", "policy")])
@pytest.mark.parametrize(("name", "planned"), [("failures", 7), ("overridden", 6)])
def test_only_valid_rewards_count(desk, jobs, name, planned, trimmed):
    job = copied(desk, jobs / name)
    for path in job.glob("*/result.json"):
        kept = json.loads(
            path.read_text(), object_hook=lambda o: {k: o[k] for k in o if k not in trimmed}
        )
        path.write_text(json.dumps(kept))
    desk.load(job)
    # Two successes and two failures of the agent's own, in either job.
    for rules in (None, "as-recorded@1"):
        assert desk.cells("scores", *FIGURE, rules=rules) == [(0.5, 4, planned)]
    assert set(desk.cells("claims", "claimed", "agrees", "reproduced", "why")) == {
        (0.5, True, True, None)
    }
    assert desk.cells("exclusions", "cause", "episodes") == [("error", planned - 4)]
    assert not desk.faults()


def test_each_reward_has_its_claims(desk, jobs):
    desk.load(jobs / "keys")
    assert set(desk.cells("claims", "metric", "statistic", "claimed", "agrees")) == {
        ("reward", "mean", 0.5, True),
        ("style", "mean", 0.25, True),
        ("reward", "max", 1, None),
        ("style", "max", 0.25, None),
    }


@pytest.mark.parametrize("locked", [True, False])
def test_a_job_that_was_killed_keeps_its_plan(desk, jobs, locked):
    job = copied(desk, jobs / "killed")
    if not locked:
        (job / "lock.json").unlink()
    desk.load(job)
    assert set(desk.cells("scores", "subject", *FIGURE, rules="as-recorded@1")) == {
        ("bot / one", 1, 1, 3),
        ("bot / two", 1, 1, 3),
    }
    assert (("0-Go",) in desk.cells("measurements", "item")) == locked


def test_a_model_that_never_replied(desk):
    desk.load(JOBS / "model-never-replied")
    assert desk.cells("scores", *FIGURE) == [(1, 1, 2)]
    assert desk.cells("exclusions", "cause") == [("empty",)]
    assert desk.cells("scores", *FIGURE, rules="as-recorded@1") == [(0.5, 2, 2)]


def test_an_agent_that_writes_no_trajectory_is_measured(desk):
    job = copied(desk, JOBS / "model-never-replied")
    for path in job.glob("*/agent/trajectory.json"):
        path.unlink()
    desk.load(job)
    assert desk.cells("scores", *FIGURE) == [(0.5, 2, 2)]


@pytest.mark.parametrize("change", ["none", "first", "empty result", "steps", "gone"])
def test_an_unfinished_trial_is_planned_and_not_measured(desk, change):
    job = copied(desk, JOBS / "unfinished-trial")
    trial = job / "b__x"
    match change:
        case "first":
            trial.rename(job / "0__x")
        case "empty result":
            (trial / "result.json").touch()
        case "steps":
            (trial / "steps/one").mkdir(parents=True)
            (trial / "agent").rename(trial / "steps/one/agent")
        case "gone":
            shutil.rmtree(trial)
    assert len(desk.load(job)) == 1
    for rules in (None, "as-recorded@1"):
        assert desk.cells("scores", *FIGURE, rules=rules) == [(1, 1, 2)]


def test_a_plan_beyond_the_limit_is_refused(desk):
    job = copied(desk, JOBS / "unfinished-trial")
    edit(job / "result.json", n_total_trials=10**9)
    assert "limit of 1,000,000" in desk.refusal(job)


@pytest.mark.parametrize("model", ["maker-small-1", "small-1", "host/maker/small-1", "other"])
def test_a_figure_is_matched_to_its_run_or_reported(desk, model):
    job, key = copied(desk, JOBS / "claim-lost"), f"bot__{model}__tasks"
    edit(job / "result.json", stats={"evals": {key: {"metrics": [{"mean": 0.9}]}}})
    desk.load(job)
    fits = model != "other"
    assert desk.cells("claims", "claimed", "value") == [(0.9, 0.5)] * fits
    assert (f"0.9}}] for {key!r}, which fits no run" in "".join(desk.said)) != fits


@pytest.mark.parametrize(
    ("command", "claims"),
    [
        ("touch f && echo {}", 1),
        ("cd src; echo '{}' && git diff", 1),
        ('touch f\necho "{}"', 1),
        ("grep echo {} notes", 0),
        ("touch f && echo {} > notes", 0),
    ],
)
def test_the_submit_command_may_be_anywhere_in_a_chain(desk, command, claims):
    job, mark = copied(desk, JOBS / "chained-submit"), "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
    path = job / "a__x/agent/trajectory.json"
    written = json.dumps(command.format(mark))
    path.write_text(path.read_text().replace(f'"touch f && echo {mark}"', written))
    desk.load(job)
    assert desk.cells("gap", "false_claims") == [(claims,)]


def test_an_older_job_counts_an_agents_own_failure_and_zeros_for_the_rest(desk):
    job = copied(desk, JOBS / "claim-lost")
    edit(job / "b__x/result.json", exception_info={"exception_type": "NonZeroAgentExitCodeError"})
    shutil.copytree(job / "a__x", job / "c__x")
    failure = {"exception_type": "VerifierTimeoutError"}
    edit(job / "c__x/result.json", task_name="c", verifier_result=None, exception_info=failure)
    stats = {"evals": {"bot__maker/small-1__tasks": {"metrics": [{"mean": 1 / 3}]}}}
    edit(job / "result.json", n_total_trials=3, stats=stats)
    desk.load(job)
    assert desk.cells("scores", *FIGURE) == [(0.5, 2, 3)]
    assert desk.cells("claims", "reproduced") == [(True,)]


def test_importing_again_replaces_a_misread_job_and_its_stray_run(lab, first_release):
    first_release("import", JOBS / "unfinished-trial")
    assert len(lab.table("scores")) == 2
    lab("import", JOBS / "unfinished-trial")
    assert [tuple(map(row.get, FIGURE)) for row in lab.table("scores")] == [(1, 1, 2)]
    lab("verify")


def test_a_job_that_was_read_rightly_is_left_alone(lab, desk, first_release):
    job = copied(desk, JOBS / "claim-lost")
    stats = {"evals": {"bot__maker/small-1__tasks": {"metrics": [{"mean": 0.5}]}}}
    edit(job / "result.json", stats=stats)
    edit(job / "b__x/result.json", exception_info={"exception_type": "AgentTimeoutError"})
    first_release("import", job)
    assert [run.state for run in desk.load(job)] == ["present"]
