"""One trial of a Harbor job, under Harbor's own policy on failures."""

from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from evalledger.ledger.events import Outcome
from evalledger.runners.files.text import while_reading
from evalledger.runners.intake.details import MAX_DETAIL, details
from evalledger.runners.intake.json import Json, name, number
from evalledger.runners.intake.logs.trajectories import Trajectory
from evalledger.runners.intake.source import Reply, Scores, SourceEpisode

# The failures after which Harbor 0.26 holds a reward invalid. Any other, such as a non-zero exit
# or a full context, is the agent's own result. A test compares this with Harbor's table.
_FAILURES = {
    "environment": "AgentSetupTimeoutError EnvironmentStartTimeoutError GKEExecStreamClosedError "
    "GKEPodNotFoundError HealthcheckError MemoryLimitExceededError "
    "RuntimeRequestError SSHAccessError SandboxBuildFailedError "
    "SandboxLikelyOutOfMemoryError ServiceOperationsUnsupportedError "
    "VercelScopeError",
    "provider": "APIConnectionError APIError APIResponseValidationError "
    "AgentAuthenticationError ApiConnectionClosedError ApiConnectionError ApiError "
    "ApiInternalServerError ApiOverloadedError ApiProviderResourceNotFoundError "
    "ApiRateLimitError ApiResponseStalledError ApiUsageLimitError "
    "AuthenticationError BadRequestError BudgetExceededError InternalServerError "
    "ModelNotFoundError NetworkConnectionError NotFoundError PermissionDeniedError "
    "RateLimitError ServiceUnavailableError Timeout UnknownApiError "
    "UnprocessableEntityError UnsupportedModelParametersError "
    "UnsupportedParamsError",
    "verifier": "AddTestsDirError DownloadVerifierDirError RegradeError RewardFileEmptyError "
    "RewardFileNotFoundError VerifierOutputParseError VerifierTimeoutError",
    "job": "CancelledError DspyImportError MissingExtraError",
}
INVALIDATING = frozenset(" ".join(_FAILURES.values()).split())
_OUTPUT_KEPT = MAX_DETAIL // 5


class Entrant(NamedTuple):
    """The agent, model and dataset that the trials of one run share."""

    agent: str
    model: str | None
    dataset: str | None


class Trial(NamedTuple):
    """One attempt at a task."""

    task: str
    entrant: Entrant
    # None for a trial that never began.
    folder: Path | None = None
    # Empty for one that never ended.
    result: Json = MappingProxyType({})

    @property
    def rewards(self) -> dict[str, float]:
        given = (self.result.get("verifier_result") or {}).get("rewards") or {}
        return {name(key): n for key, value in given.items() if (n := number(value)) is not None}

    @property
    def failures(self) -> list[Json]:
        """A trial with several steps records a failure on the step."""
        places = (self.result, *(self.result.get("step_results") or ()))
        return [place["exception_info"] for place in places if place.get("exception_info")]

    @property
    def valid(self) -> bool:
        """Whether its reward measures the agent."""
        stated = self.result.get("reward_valid", not any(map(_invalidates, self.failures)))
        return bool(self.rewards and stated)

    @property
    def _verifier_output(self) -> str | None:
        if not self.folder or not (path := self.folder / "verifier/test-stdout.txt").is_file():
            return None
        # It begins with installing the tests, and ends with their verdicts.
        with while_reading(path), path.open("rb") as file:
            skipped = file.seek(max(path.stat().st_size - _OUTPUT_KEPT, 0))
            return "[...]\n" * bool(skipped) + file.read(_OUTPUT_KEPT).decode(errors="replace")

    def episode(
        self, repeat: int, parts: Sequence[Trajectory], zeros: Scores | None
    ) -> SourceEpisode:
        """Turn the trial into an episode.

        `zeros` is what the job counts without a reward, or None if it counts only valid ones.
        """
        steps = tuple(step for part in parts for step in part.transcript)
        rewards = self.rewards if self.valid or zeros is not None else {}
        # No verifier gave the zeros, so only `as-recorded@1` may count them.
        checks = {"verifier": rewards} if rewards else {"job": zeros} if zeros else {}
        outcome: Outcome = "answered"
        if self.failures and not self.valid:
            failure = max(self.failures, key=_invalidates)
            cause = f"{failure.get('exception_type')}: {failure.get('exception_message')}"
            outcome, steps = "error", (*steps, Reply("", "error", cause))
        elif not self.result or (not self.valid and (zeros or self.rewards)):
            outcome = "unknown"
        elif parts and all(part.silent for part in parts):
            outcome = "empty"
        reward = next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward")
        return SourceEpisode(
            item=self.task,
            repeat=repeat,
            outcome=outcome,
            transcript=steps,
            checks=checks,
            claimed=parts[-1].claim if parts and self.result else None,
            verified=None if reward is None else reward >= 1,
            details=details(
                fields={key: self.result.get(key) for key in ("source", "task_checksum")},
                explanations={"verifier": self._verifier_output},
            ),
        )


def _invalidates(failure: Json) -> bool:
    """A job may override the policy, and newer trials state the one that applied."""
    for key in ("policy", "policy_override"):
        if (valid := (failure.get(key) or {}).get("has_valid_reward")) is not None:
            return not valid
    return failure.get("exception_type") in INVALIDATING


def trajectory_paths(folder: Path, result: Json) -> list[Path]:
    """A trial's trajectories, in the order of its steps."""
    steps = [Path(step["step_name"]).name for step in result.get("step_results") or ()]
    if not result:
        steps = sorted(step.name for step in folder.glob("steps/*"))
    agents = (folder / "agent", *(folder / "steps" / step / "agent" for step in steps))
    found = [path for agent in agents if (path := agent / "trajectory.json").is_file()]
    return found or sorted(folder.glob("*/trajectory.json"))
