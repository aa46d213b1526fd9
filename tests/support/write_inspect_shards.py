"""Has Inspect itself write evaluations that span several logs, with a mock model.

Usage: write_inspect_shards.py FOLDER
"""

import shutil
import sys
from pathlib import Path

from inspect_ai import Task, eval, eval_retry, task
from inspect_ai.dataset import Sample
from inspect_ai.log import merge_eval_log_shards
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import includes
from inspect_ai.solver import solver

OUTAGE = Path("outage")


@solver
def answer():
    async def solve(state, generate):
        if state.sample_id == 3 and OUTAGE.exists():
            raise RuntimeError("the provider is down")
        state.output = ModelOutput.from_content("mock-1", "no" if state.sample_id == 4 else "yes")
        return state

    return solve


@task
def quiz():
    samples = [Sample(id=n, input="Well?", target="yes") for n in (1, 2, 3, 4)]
    return Task(dataset=samples, solver=answer(), scorer=includes())


def run(folder, **options):
    return eval(quiz(), model="mockllm/model", log_dir=str(folder), display="none", **options)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for shard, ids in enumerate(([1, 2], [3, 4])):
        run(folder / f"merged/quiz.shards/{shard}", sample_id=ids)
    shutil.copytree(folder / "merged", folder / "unmerged")
    merge_eval_log_shards(str(folder / "merged/quiz.eval"), quiz())
    OUTAGE.touch()
    failed = run(folder / "retried", max_samples=1)
    OUTAGE.unlink()
    eval_retry(failed, log_dir=str(folder / "retried"), display="none")
