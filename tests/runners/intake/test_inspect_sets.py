"""Evaluations that Inspect itself spread over several logs. Three of four samples are right."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.manual import ROOT


@pytest.fixture(scope="module")
def logs(inspect_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    env = os.environ | {"XDG_DATA_HOME": str(folder), "XDG_CACHE_HOME": str(folder)}
    script = ROOT / "tests/support/write_inspect_shards.py"
    subprocess.run([inspect_python, script, folder], cwd=folder, env=env, check=True)
    return folder


@pytest.mark.parametrize("name", ["merged", "merged/quiz.shards", "unmerged", "retried"])
def test_the_logs_of_one_evaluation_are_one_run(desk, logs, name):
    assert len(desk.load(logs / name)) == 1
    assert desk.cells("scores", "score", "measured", "planned") == [(0.75, 4, 4)]
    assert desk.cells("claims", "claimed") == [(0.75,)] * (name != "unmerged")


def test_a_merged_log_is_the_same_run_without_its_shards(desk, logs):
    desk.load(logs / "merged")
    assert [run.state for run in desk.load(logs / "merged/quiz.eval")] == ["present"]


@pytest.mark.parametrize("place", ["1/9999.eval", "2/added.eval"])
def test_a_shard_that_the_merge_did_not_read_is_refused(desk, logs, place):
    folder = Path(shutil.copytree(logs / "merged", desk.folder / "logs"))
    late = folder / "quiz.shards" / place
    late.parent.mkdir(exist_ok=True)
    shutil.copy(next(folder.glob("quiz.shards/1/*.eval")), late)
    assert "was written after the merge" in desk.refusal(folder)


def test_only_a_shards_last_attempt_counts(desk, logs):
    folder = Path(shutil.copytree(logs / "unmerged", desk.folder / "logs"))
    shutil.copy(min((logs / "retried").glob("*.eval")), folder / "quiz.shards/1/1999.eval")
    desk.load(folder)
    assert desk.cells("scores", "score", "measured", "planned") == [(0.75, 4, 4)]


@pytest.mark.parametrize(("name", "runs"), [("merged", 3), ("unmerged", 2), ("retried", 2)])
def test_importing_again_replaces_the_parts(lab, first_release, logs, name, runs):
    first_release("import", logs / name)
    assert len(lab.table("scores")) == runs
    lab("import", logs / name)
    assert [(row["score"], row["measured"]) for row in lab.table("scores")] == [(0.75, 4)]


@pytest.mark.parametrize(("spared", "measured"), [(4, 4), (None, 0)])
def test_striking_the_shards_is_not_carried_over_unless_all_was_struck(
    lab, first_release, logs, spared, measured
):
    first_release("import", logs / "merged")
    struck = [f"--run={row['run']}" for row in lab.table("scores") if row["measured"] != spared]
    for run in struck:
        first_release("void", run, "--reason", "Because")
    lab("import", logs / "merged")
    assert lab.score()["measured"] == measured


def test_shards_that_are_merged_later_are_still_one_run(desk, logs):
    desk.load(logs / "unmerged")
    desk.load(logs / "merged")
    assert desk.cells("scores", "score", "measured") == [(0.75, 4)]
