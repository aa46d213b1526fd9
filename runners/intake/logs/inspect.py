"""Inspect AI's logs, as `.eval` archives or JSON, in versions 1 to 3."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import ClaimRecorded
from evalledger.runners.intake.batch import Batch
from evalledger.runners.intake.clusters import cluster_name
from evalledger.runners.intake.json import Json, moment, name, number
from evalledger.runners.intake.logs.inspect_archive import HEADERS, ZIP, open_log
from evalledger.runners.intake.logs.inspect_samples import Sample, as_score, metric_name, values
from evalledger.runners.intake.logs.inspect_sets import (
    LogSet,
    joined,
    located,
    log_sets,
    require_merged,
)
from evalledger.runners.intake.source import SourceEpisode, SourceRun

KIND = "inspect"
NEWEST_VERSION = 3
MAX_MISSING = 1_000_000

_SPEC = re.compile(rb'"eval"\s*:\s*\{.*?"(?:run_id|task_id)"\s*:', re.DOTALL)
# These describe a figure's spread, and are no figure of their own.
_SPREADS = {"stderr", "std", "var", "bootstrap_std", "bootstrap_stderr"}
_COUNTING = {"pass_at": "pass@", "pass_k": "pass^", "at_least": "at least "}


def recognises(path: Path, head: bytes) -> bool:
    """Whether the file is an Inspect log."""
    if not head.startswith(ZIP):
        is_object = head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
        return is_object and path.suffix.lower() != ".jsonl" and bool(_SPEC.search(head))
    try:
        with ZipFile(path) as file:
            return not set(HEADERS).isdisjoint(file.namelist())
    except (BadZipFile, NotImplementedError, OSError, ValueError):
        return path.suffix.lower() == ".eval" or any(h.encode() in head for h in HEADERS)


def read(path: Path, batch: Batch) -> Iterator[SourceRun]:
    """Yield the one run that a log makes with its shards or retries."""
    if KIND not in batch.indexes:
        batch.indexes[KIND] = log_sets([path, *batch.unread(KIND)])
    (path, *shards), others = batch.indexes[KIND].get(located(path), LogSet([path]))
    companions = [*shards, *others]
    batch.claim(path, *companions)
    with open_log(path) as (log, samples):
        if "eval" not in log:
            batch.say(f"Skipped {path}: it lists Inspect logs, and is none itself.")
            return
        require_merged(path, log, others)
        if shards:
            log = joined({each: _header(each) for each in (path, *shards)})
            samples = _samples([path, *shards])
        yield _run(path, companions, log, samples, batch)
    for companion in companions:
        batch.say(f"{companion}: part of the same evaluation, so no run of its own.")


def _header(path: Path) -> Json:
    with open_log(path) as (log, _):
        return {key: value for key, value in log.items() if key != "samples"}


def _samples(paths: Sequence[Path]) -> Iterator[Json]:
    for path in paths:
        with open_log(path) as (_, samples):
            yield from samples


def _run(
    path: Path, companions: Sequence[Path], log: Json, samples: Iterable[Json], batch: Batch
) -> SourceRun:
    if (version := log.get("version", 2)) > NEWEST_VERSION:
        raise BadInput(
            f"{path}: this is version {version} of Inspect's log format, and versions 1 to "
            f"{NEWEST_VERSION} are known. Use a newer evalledger."
        )
    spec, plan = log["eval"], log.get("plan") or {}
    config = (spec.get("model_generate_config") or {}) | (plan.get("config") or {})
    solvers = " + ".join(step["solver"] for step in plan.get("steps") or ())
    about = {key: spec[key] for key in ("run_id", "packages", "revision") if spec.get(key)}
    return SourceRun(
        kind=KIND,
        where=str(path),
        source=batch.source(path, companions) | about | {"status": log.get("status", "started")},
        battery=name(spec["task"]),
        version=name(spec["task_version"]) if spec.get("task_version") else None,
        subject=name(spec["model"]),
        label=name(spec["task_id"]) if spec.get("task_id") else None,
        occurred=moment(spec["created"]),
        model=name(spec["model"]),
        harness=name(f"inspect: {solvers}" if solvers else "inspect"),
        temperature=number(config.get("temperature")),
        claims=tuple(_claims(log)),
        episodes=partial(_episodes, path, log, samples, batch),
    )


def _episodes(
    path: Path, log: Json, samples: Iterable[Json], batch: Batch
) -> Iterator[SourceEpisode]:
    seen: set[tuple[str, int]] = set()
    unread: Counter[str] = Counter()
    only_scorer = _only_scorer(log)
    key = _cluster_key(path, log) if batch.cluster is None else batch.cluster
    clustered = False
    places = {id: place for place, id in enumerate(_sample_ids(log["eval"]))}
    for sample in samples:
        checks: dict[str, dict[str, float]] = {}
        for scorer, metric, value in values(sample, only_scorer):
            if (score := as_score(value)) is None:
                unread[metric] += 1
            else:
                checks.setdefault(scorer, {})[metric] = score
        episode = Sample(sample).episode(checks, only_scorer)
        seen.add((episode.item, episode.repeat))
        cluster = cluster_name((sample.get("metadata") or {}).get(key)) if key else None
        clustered |= cluster is not None
        yield episode._replace(cluster=cluster, place=places.get(episode.item))
    missing = _missing(path, log["eval"], seen)
    yield from (SourceEpisode(item, epoch, outcome="unknown") for item, epoch in missing)
    notes = [f"an Inspect log with {len(seen):,} sample{'' if len(seen) == 1 else 's'}"]
    if (status := log.get("status", "started")) != "success":
        notes.append(f"its status is {status!r}")
    if clustered:
        notes.append(f"clusters from the metadata's {key!r}")
    if missing:
        notes.append(f"{len(missing):,} planned but not in the file, so not measured")
    notes += [f"{metric} gave no number for {count:,}" for metric, count in unread.items()]
    batch.say(f"{path}: {'; '.join(notes)}.")


def _cluster_key(path: Path, log: Json) -> str:
    """The key of a sample's metadata that the task's own standard error is clustered by."""
    spec = log["eval"]
    lists = [spec.get("metrics"), *(scorer.get("metrics") for scorer in spec.get("scorers") or ())]
    scores = (log.get("results") or {}).get("scores") or ()
    keys = sorted({*_cluster_arguments([lists, [score.get("metrics") for score in scores]])})
    if len(keys) > 1:
        raise BadInput(
            f"{path}: its metrics are clustered by {' and '.join(map(repr, keys))}, and an item "
            "has one cluster. Choose with --column cluster=KEY."
        )
    return keys[0] if keys else "cluster"


def _cluster_arguments(metrics: object) -> Iterator[str]:
    """Metrics come in lists, and in dictionaries by a score's keys, nested either way."""
    if isinstance(metrics, dict):
        arguments = metrics.get("options") or metrics.get("params")
        if isinstance(arguments, dict) and isinstance(key := arguments.get("cluster"), str):
            yield key
        metrics = list(metrics.values())
    for each in metrics if isinstance(metrics, list) else ():
        yield from _cluster_arguments(each)


def _sample_ids(spec: Json) -> list[str]:
    return [name(id) for id in (spec.get("dataset") or {}).get("sample_ids") or ()]


def _missing(path: Path, spec: Json, seen: set[tuple[str, int]]) -> list[tuple[str, int]]:
    """What the log planned and does not hold. It counts against coverage."""
    items = set(_sample_ids(spec))
    # Some writers list positions there, and not the samples' ids.
    if not items.issuperset(item for item, _ in seen):
        return []
    epochs = (spec.get("config") or {}).get("epochs") or max((e for _, e in seen), default=1)
    if len(items) * epochs - len(seen) > MAX_MISSING:
        raise BadInput(
            f"{path}: it lacks more than the limit of {MAX_MISSING:,} of the samples that it "
            "plans. Import a log that was written with its samples."
        )
    planned = ((item, epoch) for item in items for epoch in range(1, epochs + 1))
    return [place for place in planned if place not in seen]


def _only_scorer(log: Json) -> str:
    """Version 1 had one scorer, which it named only in its results."""
    return str(((log.get("results") or {}).get("scorer") or {}).get("name") or "score")


def _claims(log: Json) -> Iterator[ClaimRecorded]:
    results = log.get("results") or {}
    scores = results.get("scores") or [
        {"name": _only_scorer(log), "metrics": results.get("metrics")}
    ]
    # Where there was one reducer, older logs name it only in their settings.
    reducers = (log["eval"].get("config") or {}).get("epochs_reducer") or []
    unnamed = len(reducers) == 1 and not any(score.get("reducer") for score in scores)
    keyed = {
        score["scorer"] for score in scores if score.get("scorer") not in (None, score["name"])
    }
    for score in scores:
        scorer, key = score.get("scorer", score["name"]), score["name"]
        reducer = reducers[0] if unnamed else score.get("reducer")
        for statistic, stated in (score.get("metrics") or {}).items():
            if (statistic := statistic.removeprefix("inspect_ai/")) not in _SPREADS:
                value = number(stated.get("value"))
                # A dictionary has no mean as a whole, so that is of a key named like its scorer.
                of_key = key != scorer or (scorer in keyed and statistic in ("accuracy", "mean"))
                yield ClaimRecorded(
                    metric=metric_name(scorer, key if of_key else None),
                    statistic=name(_statistic(statistic, reducer)),
                    value=value,
                    n=results.get("total_samples") or None,
                    # R's vitals writes four decimal places.
                    decimals=4 if value and round(value, 2) != value == round(value, 4) else None,
                )


def _statistic(metric: str, reducer: str | None) -> str:
    if reducer in (None, "mean"):
        return metric
    if metric not in ("accuracy", "mean"):
        return f"{metric} after {reducer}"
    kind, _, k = str(reducer).rpartition("_")
    return f"{_COUNTING[kind]}{k}" if kind in _COUNTING else f"{reducer} of repeats"
