"""The figures that a Harbor job states, and the runs and rewards that they are about."""

import re
from collections.abc import Collection, Iterator, Sequence
from math import isclose

from evalledger.ledger.events import ClaimRecorded
from evalledger.runners.intake.json import Json, name, number
from evalledger.runners.intake.logs.harbor import Job
from evalledger.runners.intake.logs.harbor_trials import Entrant, Trial


def stated(job: Job) -> Json:
    """The job's figures, by a key that joins an agent, a model and a dataset."""
    return (job.summary.get("stats") or {}).get("evals") or {}


def keys_of(job: Job, entrants: Collection[Entrant]) -> dict[Entrant, str]:
    """Find each entrant's key in the figures. Spellings vary, so a unique near match will do."""
    own = {e: "__".join(filter(None, (e.agent, e.model, e.dataset or "adhoc"))) for e in entrants}
    found = {entrant: key for entrant, key in own.items() if key in stated(job)}
    spare = [key for key in stated(job) if key not in found.values()]
    near = [(e, key) for e in entrants if e not in found for key in spare if _fits(key, e)]
    for entrant, key in near:
        if sum(entrant == other or key == its for other, its in near) == 1:
            found[entrant] = key
    return found


def _fits(key: str, entrant: Entrant) -> bool:
    """With any separator, and with or without a provider before the model."""
    start, end = _loose(f"{entrant.agent}__"), _loose(f"__{entrant.dataset or 'adhoc'}")
    key = _loose(key)
    if not (entrant.model and key.startswith(start) and key.endswith(end)):
        return False
    model, own = key[len(start) : -len(end)], _loose(entrant.model)
    return model in (own, _loose(entrant.model.partition("/")[2])) or model.endswith(f"-{own}")


def _loose(text: str) -> str:
    return re.sub(r"[^\w]", "-", text.casefold())


def counts_only_valid(trials: Sequence[Trial], stats: Json) -> bool:
    """Whether the job leaves out trials without a valid reward, as Harbor does from 0.26."""
    ended = [trial for trial in trials if trial.result]
    if any("reward_valid" in trial.result for trial in ended):
        return True
    # Trials that another program wrote or trimmed do not say, but the job's mean may.
    mean = next((number(each["mean"]) for each in stats.get("metrics") or () if "mean" in each), 0)
    valid = [sum(trial.rewards.values()) for trial in ended if trial.valid]
    if not (mean and valid):
        return False
    of_all = sum(sum(trial.rewards.values()) for trial in ended) / len(ended)
    return isclose(mean, sum(valid) / len(valid)) and not isclose(mean, of_all)


def claims(job: Job, stats: Json, counted: Sequence[Trial]) -> Iterator[ClaimRecorded]:
    """Yield the figures that a job states about the `counted` trials."""
    n = job.summary.get("n_total_trials") if len(stated(job)) == 1 else None
    if n and len(job.trials) == n:
        n = len(counted) or None
    rewards = sorted({reward for trial in counted for reward in trial.rewards}) or ["reward"]
    main = "reward" if "reward" in rewards else rewards[0]
    figures: dict[tuple[str, str], object] = {}
    listed = stats.get("metrics") or ()
    for statistic, each in zip(_statistics(job, len(listed)), listed, strict=True):
        for key, value in each.items():
            # With one reward a figure is named by its statistic, and with several by its reward.
            by_reward = len(rewards) > 1 and name(key) in rewards
            figures[(name(key), statistic) if by_reward else (main, name(key))] = value
    figures |= {(main, name(f"pass@{k}")): v for k, v in (stats.get("pass_at_k") or {}).items()}
    for (metric, statistic), value in figures.items():
        yield ClaimRecorded(metric=metric, statistic=statistic, value=number(value), n=n)


def _statistics(job: Job, count: int) -> list[str]:
    """A dataset's own metrics come first, then the job's. With neither there is the mean."""
    own = [name(metric.get("type", "mean")) for metric in job.config.get("metrics") or ()]
    if count == 1 and not own:
        return ["mean"]
    return [*(f"metric {n + 1}" for n in range(count - len(own))), *own][:count]
