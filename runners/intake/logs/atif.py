"""ATIF trajectories, alone or as the trials of a Harbor job."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from evalledger.runners.intake.batch import Batch
from evalledger.runners.intake.json import Json, moment, name
from evalledger.runners.intake.logs import harbor, harbor_claims, trajectories
from evalledger.runners.intake.logs.harbor_trials import Entrant, Trial, trajectory_paths
from evalledger.runners.intake.source import Scores, SourceEpisode, SourceRun

KIND = "atif"

_LATER_PART = re.compile(r"(.+)\.(cont-[0-9]+|summarization-.+)\.json")


def recognises(path: Path, head: bytes) -> bool:
    """Whether the file is an ATIF trajectory, or the result of a Harbor job or trial."""
    # A trial that failed early has a result and no trajectory, and it must not go uncounted.
    is_result = harbor.is_trial_result(path, head) or harbor.is_job_result(path, head)
    return is_result or bool(re.search(rb'"schema_version"\s*:\s*"ATIF-', head))


def read(path: Path, batch: Batch) -> Iterator[SourceRun]:
    """Yield a lone trajectory's run, or a job's run for each agent, model and dataset."""
    if path.name == harbor.RESULT and harbor.is_job(path.resolve().parent):
        yield from _job(path.resolve().parent, batch)
    elif trial := harbor.trial_folder(path):
        yield from _job(trial.parent, batch)
    else:
        yield _alone(path, batch)


def _job(folder: Path, batch: Batch) -> Iterator[SourceRun]:
    """With its own result, the whole job. Without, only the trials that were named."""
    files = {file.resolve(): kind for file, kind in batch.files.items()}
    if whole := files.get(folder / harbor.RESULT) == KIND:
        folders = set(harbor.trial_folders(folder))
        batch.claim(*(folder / own for own in (harbor.RESULT, harbor.CONFIG, harbor.LOCK)))
        batch.claim(folder / "job.log")
    else:
        logs = (file for file, kind in files.items() if kind == KIND and folder in file.parents)
        folders = {t for t in map(harbor.trial_folder, logs) if t and t.parent == folder}
    # An agent's own logs and the files that it wrote are not runs.
    batch.claim(*(file for file in files if folders.intersection(file.parents)))
    job = harbor.Job(folder, folders)
    if whole:
        job.add_planned()
    entrants: dict[Entrant, list[Trial]] = defaultdict(list)
    for trial in job.trials:
        entrants[trial.entrant].append(trial)
    keys, stated = harbor_claims.keys_of(job, entrants), harbor_claims.stated(job)
    for entrant, trials in entrants.items():
        yield _run(job, entrant, trials, stated.get(keys.get(entrant, "")) or {}, batch)
    if unfinished := sum(not trial.result for trial in job.trials):
        batch.say(f"{folder}: {unfinished:,} of its trials did not end, so they are not measured.")
    if whole and job.missing:
        batch.say(
            f"{folder}: {job.missing:,} of its planned trials are missing, and no "
            f"{harbor.LOCK} says whose they are, so they count in no run's coverage."
        )
    for key, stats in stated.items():
        if whole and key not in keys.values() and stats.get("metrics"):
            batch.say(f"{folder}: it states {stats['metrics']} for {key!r}, which fits no run.")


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
    episode = SourceEpisode(
        item=task,
        outcome="empty" if trajectory.silent else "answered",
        transcript=trajectory.transcript,
        claimed=trajectory.claim,
    )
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


def _run(
    job: harbor.Job, entrant: Entrant, trials: list[Trial], stats: Json, batch: Batch
) -> SourceRun:
    own = (harbor.RESULT, harbor.CONFIG, harbor.LOCK) if "n_total_trials" in job.summary else ()
    files = [job.folder / file for file in own]
    for trial in trials:
        if trial.folder:
            files.append(trial.folder / (harbor.RESULT if trial.result else harbor.CONFIG))
        files += [file for path in _paths(trial) for file in trajectories.load(path).files]
    files = [file for file in files if file.is_file()]
    results = [trial.result for trial in trials if trial.result]
    times = [moment(s["started_at"]) for s in (job.summary, *results) if s.get("started_at")]
    versions = {result["agent_info"].get("version") for result in results}
    only_valid = harbor_claims.counts_only_valid(trials, stats)
    counted = [trial for trial in trials if (trial.valid if only_valid else trial.result)]
    claims = tuple(harbor_claims.claims(job, stats, counted))
    zeros = None if only_valid else {claim.metric: 0.0 for claim in claims}
    return SourceRun(
        kind=KIND,
        where=str(job.folder),
        source=batch.source(files[0], files[1:]),
        battery=name(entrant.dataset or "adhoc"),
        subject=_subject(entrant.agent, entrant.model),
        occurred=min(times, default=None),
        model=name(entrant.model) if entrant.model else None,
        harness=_harness(entrant.agent, ", ".join(sorted(versions - {None, "unknown"}))),
        claims=claims,
        episodes=partial(_episodes, trials, zeros, batch),
    )


def _paths(trial: Trial) -> list[Path]:
    return trajectory_paths(trial.folder, trial.result) if trial.folder else []


def _episodes(trials: list[Trial], zeros: Scores | None, batch: Batch) -> Iterator[SourceEpisode]:
    seen: Counter[str] = Counter()
    for trial in sorted(trials, key=lambda t: (not t.result, t.result.get("started_at") or "")):
        seen[trial.task] += 1
        parts = [_load(path, batch) for path in _paths(trial)]
        # No release counts a trial that has not ended.
        yield trial.episode(seen[trial.task], parts, zeros if trial.result else None)
