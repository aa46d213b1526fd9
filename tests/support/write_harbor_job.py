"""Has Harbor itself run jobs. It runs in Harbor's own environment, with no container or model.

Usage: write_harbor_job.py FOLDER

A task's name says how it goes: REWARD-EXCEPTION, where REWARD may be `none`.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

# Harbor and LiteLLM would otherwise call home.
os.environ |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

from harbor.agents.base import BaseAgent
from harbor.agents.installed import base as installed
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities
from harbor.job import Job
from harbor.models.job.config import JobConfig
from harbor.models.trajectories import Trajectory
from harbor.models.trial.error_policy import ERROR_POLICIES
from harbor.models.verifier.result import VerifierResult
from harbor.verifier.base import BaseVerifier
from harbor.verifier.verifier import RewardFileNotFoundError


class Nowhere(BaseEnvironment):
    capabilities = EnvironmentCapabilities(mounted=True)

    @staticmethod
    def type():
        return "nowhere"

    def _validate_definition(self):
        pass

    async def exec(self, *_, **__):
        return ExecResult(stdout="", stderr="", return_code=0)

    async def _nothing(self, *_, **__):
        pass

    start = stop = upload_file = upload_dir = download_file = download_dir = _nothing


class Bot(BaseAgent):
    @staticmethod
    def name():
        return "bot"

    def version(self):
        return "1"

    async def setup(self, environment):
        pass

    async def run(self, instruction, environment, context):
        steps = [
            {"step_id": 1, "source": "user", "message": instruction},
            {"step_id": 2, "source": "agent", "message": "Done."},
        ]
        agent = {"name": "bot", "version": "1", "model_name": self.model_name}
        trajectory = Trajectory(session_id="s", agent=agent, steps=steps)
        (self.logs_dir / "trajectory.json").write_text(json.dumps(trajectory.to_json_dict()))
        if instruction.strip() == "Kill":
            os._exit(0)
        if failure := getattr(installed, instruction.strip(), None):
            raise failure("It failed.")


class ByName(BaseVerifier):
    async def verify(self):
        reward = self.task.paths.task_dir.name.partition("-")[0]
        if reward == "none":
            raise RewardFileNotFoundError("No reward.")
        style = {"style": 0.25} if self.task.paths.task_dir.parent.name == "keys" else {}
        return VerifierResult(rewards={"reward": int(reward)} | style)


def write_task(folder):
    """A name with `steps` in it fails in the second of two steps."""
    failure, stepped = folder.name.split("-")[1], "steps" in folder.name
    parts = {"steps/one": "Go", "steps/two": failure} if stepped else {".": failure}
    for part, instruction in parts.items():
        (folder / part / "tests").mkdir(parents=True)
        (folder / part / "tests/test.sh").touch()
        (folder / part / "instruction.md").write_text(instruction)
    (folder / "environment").mkdir()
    steps = '[[steps]]\nname = "one"\n[[steps]]\nname = "two"\n' if stepped else ""
    (folder / "task.toml").write_text(f'[task]\nname = "org/{folder.name}"\n{steps}')


async def run(folder, name, tasks, models=("maker/small-1",), **settings):
    for task in tasks:
        write_task(folder / "tasks" / name / task)
    config = JobConfig(
        job_name=name,
        jobs_dir=folder,
        quiet=True,
        n_concurrent_trials=1,
        environment={"import_path": "__main__:Nowhere"},
        verifier={"import_path": "__main__:ByName"},
        agents=[{"import_path": "__main__:Bot", "model_name": model} for model in models],
        tasks=[{"path": folder / "tasks" / name / task, "source": name} for task in tasks],
        **settings,
    )
    await (await Job.create(config)).run()


async def main(folder):
    policies = {name: policy.has_valid_reward for name, policy in ERROR_POLICIES.items()}
    (folder / "policies.json").write_text(json.dumps(policies))
    own = ["0-NonZeroAgentExitCodeError", "0-ContextWindowExceededError"]
    others = ["1-ApiRateLimitError", "0-ApiOverloadedError-steps", "none-Go"]
    await run(folder, "failures", ["1-Go", "1-Go-steps", *own, *others])
    await run(folder, "keys", ["1-Go", "0-Go"], metrics=[{"type": "max"}, {"type": "mean"}])
    overrides = {
        "ApiRateLimitError": {"has_valid_reward": True},
        "NonZeroAgentExitCodeError": {"has_valid_reward": False},
    }
    tasks = ["0-Go", "1-ApiRateLimitError", own[0]]
    await run(folder, "overridden", tasks, override_error_policy=overrides, n_attempts=2)
    # Last, since it ends this process.
    await run(folder, "killed", ["1-Go", "0-Kill", "0-Go"], models=("openai/one", "openai/two"))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
