"""Inspect logs that are one evaluation: shards and their merged log, or a log and its retries."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.runners.intake.json import Json, moment
from evalledger.runners.intake.logs.inspect_archive import open_log

_SHARDS, _RECOVERED = ".shards", "-recovered"


class LogSet(NamedTuple):
    """The logs of one evaluation."""

    # The logs whose samples make the run. There are several only for shards without a merged log.
    current: Sequence[Path]
    # Those that they cover or supersede.
    others: Sequence[Path] = ()


def located(path: Path) -> Path:
    """Resolve a log's folder but not the file, which may be a link into some store."""
    return path.parent.resolve() / path.name


def log_sets(paths: Iterable[Path]) -> dict[Path, LogSet]:
    """The evaluation that each log is part of, by its `located` path."""
    shards: dict[Path, list[Path]] = defaultdict(list)
    paths = sorted(set(map(located, paths)))
    for path in paths:
        if len(path.parents) > 1 and path.parents[1].suffix == _SHARDS:
            shards[path.parents[1].with_suffix(".eval")].append(path)
    sets = [
        LogSet([merged], own) if merged.is_file() else _unmerged(own)
        for merged, own in shards.items()
    ]
    taken = {path for each in sets for path in (*each.current, *each.others)}
    sets += _retried([path for path in paths if path not in taken])
    return {path: each for each in sets for path in (*each.current, *each.others)}


def _unmerged(shards: Sequence[Path]) -> LogSet:
    """A shard's folder holds each attempt at it. Their names begin with the time."""
    ordered = sorted(shards, key=lambda path: (path.parent, path.stem))
    newest = list({path.parent: path for path in ordered}.values())
    return LogSet(newest, [path for path in ordered if path not in newest])


def _retried(paths: Sequence[Path]) -> Iterable[LogSet]:
    """A retry keeps its task's id, and holds the finished samples of the log that failed."""
    tasks = defaultdict(list)
    for path in paths if len(paths) > 1 else ():
        # A broken log is refused when its own turn comes.
        with (
            suppress(BadInput, AttributeError, LookupError, TypeError, ValueError),
            open_log(path) as (log, _),
        ):
            spec, order = log["eval"], path.stem.endswith(_RECOVERED)
            attempt = ((moment(spec["created"]), order), path, log.get("status") == "success")
            if spec["task_id"]:
                tasks[spec["task_id"], spec["task"], spec["model"]].append(attempt)
    for attempts in tasks.values():
        last, newest, _ = max(attempts)
        if failed := [path for when, path, success in attempts if when < last and not success]:
            yield LogSet([newest], failed)


def require_merged(merged: Path, log: Json, shards: Sequence[Path]) -> None:
    """Refuse a merged log that is older than one of its shards, whose work would be lost."""
    if not (listed := log["eval"].get("shards")):
        return
    read = {entry["shard"]: entry for entry in listed["ledger"]}
    for path in _unmerged([each for each in shards if each.suffix == ".eval"]).current:
        entry, size = read.get(path.parent.name), path.stat().st_size
        newer = not entry or path.stem > Path(entry["log"]).stem
        if newer or (entry and entry["log"] == path.name and entry.get("size", size) != size):
            raise BadInput(
                f"{merged}: its shard {path} was written after the merge. Merge again with "
                "`inspect log merge-shards`, or import the merged log alone."
            )


def joined(logs: dict[Path, Json]) -> Json:
    """One header for shards that were not merged. No figure is stated for the whole."""
    (first, log), *_ = logs.items()
    ids: list[object] = []
    for path, other in logs.items():
        if any(other["eval"].get(k) != log["eval"].get(k) for k in ("task", "model", "task_args")):
            raise BadInput(
                f"{path}: it ran another task or model than the shard {first}. Move it out of "
                "the shards' folder."
            )
        ids += (other["eval"].get("dataset") or {}).get("sample_ids") or ()
    statuses = (each.get("status", "started") for each in logs.values())
    status = next((status for status in statuses if status != "success"), "success")
    spec = log["eval"] | {"dataset": {"sample_ids": ids}}
    return {**log, "eval": spec, "results": None, "status": status}
