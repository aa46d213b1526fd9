"""A Harbor job's folder: the trials that ended, those that began, and those only planned."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.json import load_json
from evalledger.runners.files.text import head_of
from evalledger.runners.intake.json import Json
from evalledger.runners.intake.logs.chat import has_key
from evalledger.runners.intake.logs.harbor_trials import Entrant, Trial, trajectory_paths

RESULT, CONFIG, LOCK = "result.json", "config.json", "lock.json"
MAX_MISSING = 1_000_000

# From a trial's folder down to steps/NAME/agent/trajectory.json.
_DEPTH = 4


def is_job_result(path: Path, head: bytes) -> bool:
    return path.name == RESULT and has_key(head, b"n_total_trials")


def is_trial_result(path: Path, head: bytes) -> bool:
    keys = b'"task_name"' in head and b'"agent_info"' in head
    return path.name == RESULT and keys and b'"n_total_trials"' not in head


def _head(path: Path) -> bytes:
    return head_of(path) if path.is_file() else b""


def is_job(folder: Path) -> bool:
    return is_job_result(folder / RESULT, _head(folder / RESULT))


def _is_trial(folder: Path) -> bool:
    """Its result is written last, so a trial that was cut short is known by its job."""
    if is_trial_result(folder / RESULT, _head(folder / RESULT)):
        return True
    if not is_job(folder.parent):
        return False
    marks = (RESULT, CONFIG, "agent", "steps")
    return not is_job(folder) and any((folder / mark).exists() for mark in marks)


def trial_folder(path: Path) -> Path | None:
    """Find the folder of the trial that a file belongs to."""
    return next(filter(_is_trial, path.resolve().parents[:_DEPTH]), None)


def trial_folders(job: Path) -> list[Path]:
    """List the folders of a job's trials."""
    return [each for each in job.iterdir() if not each.name.startswith(".") and _is_trial(each)]


def _document(path: Path) -> Json:
    """A job that is killed may leave a file empty."""
    return load_json(path) if path.is_file() and path.stat().st_size else {}


class Job:
    """A job's summary, settings and trials."""

    def __init__(self, folder: Path, trial_folders: Iterable[Path]) -> None:
        self.folder = folder
        self.summary = _document(folder / RESULT)
        self.config = _document(folder / CONFIG) if is_job(folder) else {}
        results = {each: _document(each / RESULT) for each in sorted(trial_folders)}
        self.trials = [_finished(each, result) for each, result in results.items() if result]
        # Settings name a task and an agent otherwise than results do. Those that ended have both.
        configs = [(t.result["config"], t) for t in self.trials if t.result.get("config")]
        self._tasks = {_task(config.get("task") or {}): t.task for config, t in configs}
        self._agents = {_agent(config.get("agent") or {}): t.entrant[:2] for config, t in configs}
        self._entrants = list(dict.fromkeys(trial.entrant for trial in self.trials))
        self.trials += [self._begun(each) for each, result in results.items() if not result]

    @property
    def missing(self) -> int:
        """How many planned trials are not among `trials`."""
        return max(int(self.summary.get("n_total_trials") or 0) - len(self.trials), 0)

    def add_planned(self) -> None:
        """Adds the trials that left nothing, as far as the job tells whose they were."""
        if self.missing > MAX_MISSING:
            raise BadInput(
                f"{self.folder}: it lacks more than the limit of {MAX_MISSING:,} of the trials "
                "that it plans. Import it once it has run."
            )
        if self.missing:
            self.trials += self._locked() or list(self._unnamed())

    def _locked(self) -> list[Trial]:
        """From the job's list of trials, if that accounts for exactly those that are missing."""
        listed = map(self._planned, _document(self.folder / LOCK).get("trials") or ())
        left = Counter((t.task, t.entrant) for t in listed)
        left -= Counter((t.task, t.entrant) for t in self.trials)
        return [Trial(*key) for key in left.elements()] if left.total() == self.missing else []

    def _unnamed(self) -> Iterator[Trial]:
        """Every agent is given the same trials, so on one dataset each has an equal share."""
        counts = Counter(trial.entrant for trial in self.trials)
        if len({entrant.dataset for entrant in counts}) != 1:
            return
        agents = max(len(counts), len(set(map(_agent, self.config.get("agents") or ()))))
        share, rest = divmod(len(self.trials) + self.missing, agents)
        if not rest and share >= max(counts.values()):
            for entrant, count in counts.items():
                for n in range(share - count):
                    yield Trial(f"missing trial {n + 1}", entrant)

    def _planned(self, config: Json) -> Trial:
        task, agent = _task(config["task"]), _agent(config.get("agent") or {})
        entrant = Entrant(*self._known(*agent), config["task"].get("source"))
        return Trial(self._tasks.get(task, task), entrant)

    def _known(self, agent: str, model: str | None) -> tuple[str, str | None]:
        """As the results name them, which is mostly without the model's provider."""
        if (agent, model) in self._agents:
            return self._agents[agent, model]
        spellings = (model, model and model.partition("/")[2])
        known = (e[:2] for m in spellings for e in self._entrants if e[:2] == (agent, m))
        return next(known, (agent, model))

    def _begun(self, folder: Path) -> Trial:
        if (config := _document(folder / CONFIG)).get("task"):
            return self._planned(config)._replace(folder=folder)
        task = folder.name.rpartition("__")[0] or folder.name
        return Trial(task, self._entrant_of(folder), folder)

    def _entrant_of(self, folder: Path) -> Entrant:
        if len(entrants := self._entrants) == 1:
            return entrants[0]
        for path in trajectory_paths(folder, {})[:1]:
            stated = load_json(path)["agent"]
            agent = self._known(stated["name"], stated.get("model_name"))
            if len(own := [entrant for entrant in entrants if entrant[:2] == agent]) <= 1:
                return own[0] if own else Entrant(*agent, entrants[0].dataset if entrants else None)
        raise BadInput(
            f"{folder}: this trial has neither {RESULT} nor {CONFIG}, so its run is unknown. "
            "Copy the whole job, or remove the folder."
        )


def _finished(folder: Path, result: Json) -> Trial:
    agent = result["agent_info"]
    model = (agent.get("model_info") or {}).get("name")
    # Not its version, which a trial that failed before the agent was installed does not know.
    entrant = Entrant(agent["name"], model, result.get("source"))
    return Trial(result["task_name"], entrant, folder, result)


def _task(config: Json) -> str:
    return str(config.get("name") or PurePath(config.get("path") or "").name)


def _agent(config: Json) -> tuple[str, str | None]:
    return config.get("import_path") or config.get("name") or "oracle", config.get("model_name")
