"""ATIF trajectories, alone or as the trials of a Harbor job."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evalledger.ledger.events import ClaimRecorded, Outcome
from evalledger.runners.importing.batch import Batch
from evalledger.runners.importing.facts import Reply, Scores, SourceEpisode, SourceRun
from evalledger.runners.importing.formats import trajectories
from evalledger.runners.importing.loading import Json, load_json, moment, name, number

KIND = "atif"

_RESULT = "result.json"
_LATER_PART = re.compile(r"(.+)\.(cont-[0-9]+|summarization-.+)\.json")


class _Entrant(NamedTuple):
    agent: str
    model: str | None
    dataset: str | None


class _Trial(NamedTuple):
    path: Path
    result: Json

    @property
    def trajectories(self) -> list[Path]:
        folder = self.path.parent
        steps = (Path(step["step_name"]).name for step in self.result.get("step_results") or ())
        agents = (folder / "agent", *(folder / "steps" / step / "agent" for step in steps))
        found = [path for agent in agents if (path := agent / "trajectory.json").is_file()]
        return found or sorted(folder.glob("*/trajectory.json"))


def recognises(path: Path, head: bytes) -> bool:
    # A trial that failed early has a result and no trajectory, and it must not go uncounted.
    return bool(re.search(rb'"schema_version"\s*:\s*"ATIF-', head)) or _is_trial(path, head)


def _is_trial(path: Path, head: bytes) -> bool:
    keys = b'"task_name"' in head and b'"agent_info"' in head
    return path.name == _RESULT and keys and b'"n_total_trials"' not in head


def _result_of(path: Path) -> Path | None:
    path = path.resolve()
    result = path if path.name == _RESULT else path.parent.parent / _RESULT
    return result if result.is_file() and _is_trial(result, result.read_bytes()) else None


def read(path: Path, batch: Batch) -> Iterator[SourceRun]:
    if (result := _result_of(path)) is None:
        yield _alone(path, batch)
        return
    job = result.parent.parent
    others = {_result_of(each) for each in batch.unread(KIND)}
    results = {result, *(each for each in others if each and each.parent.parent == job)}
    # An agent's own logs and the files that it wrote are not runs.
    folders = {each.parent for each in results}
    batch.claim(*(file for file in batch.files if folders.intersection(file.resolve().parents)))
    entrants: dict[_Entrant, list[_Trial]] = defaultdict(list)
    for trial in (_Trial(each, load_json(each)) for each in sorted(results)):
        entrants[_entrant(trial.result)].append(trial)
    for entrant, trials in entrants.items():
        yield _run(job, entrant, trials, batch)


def _load(path: Path, batch: Batch) -> trajectories.Trajectory:
    trajectory = trajectories.load(path)
    if trajectory.missing:
        batch.say(
            f"{path}: its continuation {trajectory.missing} is missing, so its end is unknown."
        )
    return trajectory


def _alone(path: Path, batch: Batch) -> SourceRun:
    if (later := _LATER_PART.fullmatch(path.name)) and path.with_name(f"{later[1]}.json").is_file():
        path = path.with_name(f"{later[1]}.json")
    batch.claim(path)
    trajectory = _load(path, batch)
    agent, task = trajectory.agent, name(path.stem.removesuffix(".trajectory"))
    times = [moment(step["timestamp"]) for step in trajectory.steps if step.get("timestamp")]
    episode = SourceEpisode(task, transcript=trajectory.transcript, claimed=trajectory.claim)
    return SourceRun(
        kind=KIND,
        where=str(path),
        source=batch.source(path, trajectory.files[1:]),
        battery=task,
        subject=_subject(agent["name"], agent.get("model_name")),
        label=name(trajectory.session) if trajectory.session else None,
        occurred=min(times, default=None),
        model=name(agent["model_name"]) if agent.get("model_name") else None,
        harness=_harness(agent["name"], agent.get("version")),
        metrics=("reward",),
        episodes=lambda: iter([episode]),
    )


def _subject(agent: str, model: str | None) -> str:
    return name(f"{agent} / {model}" if model else agent)


def _harness(agent: str, version: str | None) -> str:
    return name(f"{agent} {version}" if version else agent)


def _entrant(result: Json) -> _Entrant:
    agent = result["agent_info"]
    model = (agent.get("model_info") or {}).get("name")
    # Not its version, which a trial that failed before the agent was installed does not know.
    return _Entrant(agent["name"], model, result.get("source"))


def _run(job: Path, entrant: _Entrant, trials: list[_Trial], batch: Batch) -> SourceRun:
    summary = load_json(job / _RESULT) if (job / _RESULT).is_file() else {}
    files = [job / _RESULT] if "n_total_trials" in summary else []
    files += [file for trial in trials for file in (trial.path, *trial.trajectories)]
    stated = (summary, *(trial.result for trial in trials))
    versions = {trial.result["agent_info"].get("version") for trial in trials}
    claims = tuple(_claims(summary, entrant, trials))
    return SourceRun(
        kind=KIND,
        where=str(job),
        source=batch.source(files[0], files[1:]),
        battery=name(entrant.dataset or "adhoc"),
        subject=_subject(entrant.agent, entrant.model),
        occurred=min(
            (moment(s["started_at"]) for s in stated if s.get("started_at")), default=None
        ),
        model=name(entrant.model) if entrant.model else None,
        harness=_harness(entrant.agent, ", ".join(sorted(versions - {None, "unknown"}))),
        claims=claims,
        episodes=partial(_episodes, trials, {claim.metric: 0.0 for claim in claims}, batch),
    )


def _rewards(trial: _Trial) -> dict[str, float]:
    given = (trial.result.get("verifier_result") or {}).get("rewards") or {}
    return {name(key): n for key, value in given.items() if (n := number(value)) is not None}


def _claims(summary: Json, entrant: _Entrant, trials: list[_Trial]) -> Iterator[ClaimRecorded]:
    evals = (summary.get("stats") or {}).get("evals") or {}
    key = "__".join(filter(None, (entrant.agent, entrant.model, entrant.dataset or "adhoc")))
    stats, n = evals.get(key) or {}, summary.get("n_total_trials") if len(evals) == 1 else None
    metrics = sorted({metric for trial in trials for metric in _rewards(trial)}) or ["reward"]
    # With several rewards, the job's figures do not say which statistic they are.
    if len(metrics) == 1:
        figures = {key: value for each in stats.get("metrics") or () for key, value in each.items()}
        figures |= {f"pass@{k}": value for k, value in (stats.get("pass_at_k") or {}).items()}
        for statistic, value in figures.items():
            yield ClaimRecorded(
                metric=metrics[0], statistic=name(statistic), value=number(value), n=n
            )


def _episodes(trials: list[_Trial], zeros: Scores, batch: Batch) -> Iterator[SourceEpisode]:
    """`zeros` is what the job's own figures count for a trial without a reward."""
    seen: Counter[str] = Counter()
    for trial in sorted(trials, key=lambda each: each.result.get("started_at") or ""):
        task, rewards = trial.result["task_name"], _rewards(trial)
        seen[task] += 1
        parts = [_load(path, batch) for path in trial.trajectories]
        steps = tuple(step for part in parts for step in part.transcript)
        error = trial.result.get("exception_info") or {}
        # Running out of time is the agent's own result, and the verifier checks what it left.
        late = error.get("exception_type") == "AgentTimeoutError"
        outcome: Outcome = "error" if error and not (late and rewards) else "answered"
        if outcome == "error":
            cause = f"{error.get('exception_type')}: {error.get('exception_message')}"
            steps += (Reply("", outcome, cause),)
        checks: dict[str, Scores] = {"verifier": rewards} if rewards else {}
        if zeros and not rewards:
            # No verifier gave this score, so only `as-recorded@1` may count it.
            checks, outcome = {"job": zeros}, "error" if error else "unknown"
        reward = next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward")
        yield SourceEpisode(
            item=task,
            repeat=seen[task],
            outcome=outcome,
            transcript=steps,
            checks=checks,
            claimed=parts[-1].claim if parts else None,
            verified=None if reward is None else reward >= 1,
        )
