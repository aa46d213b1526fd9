"""Every Eval Ever: a file of stated results, and perhaps a file of samples beside it."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import ClaimRecorded
from evalledger.runners.files.json import json_lines, load_json, require_size
from evalledger.runners.files.text import head_of, quote, while_reading
from evalledger.runners.intake.batch import Batch
from evalledger.runners.intake.details import details
from evalledger.runners.intake.json import Json, moment, name, number
from evalledger.runners.intake.logs.chat import has_key, text_of, transcript
from evalledger.runners.intake.logs.endings import ending
from evalledger.runners.intake.source import (
    InputTurn,
    Reply,
    SourceEpisode,
    SourceRun,
    Step,
    ToolUse,
)

KIND = "every-eval-ever"

_SAMPLE_KEYS = (b'"evaluation_id"', b'"sample_id"', b'"interaction_type"')
# Converters repeat a sample's score under each statistic of its scorer, whether a mean or not.
_NO_MEAN = re.compile(
    r"(?:^|[:.])((?:bootstrap_)?std(?:err|dev)?|var|variance|median|\w*perplexity|bits_per_byte"
    r"|bleu|chrf|ter|f1|f1_m[ai]cro|mcc|auroc|rmse|elo)(?:$|[:,])",
    re.IGNORECASE,
)


class _Result(NamedTuple):
    battery: str
    metric: str
    stated: Json

    @property
    def statistic(self) -> str:
        found = _NO_MEAN.search(self.metric)
        return f"corpus-level {found[1].lower()}" if found else "mean"

    def score(self, given: object) -> float | None:
        value = number(float(given) if isinstance(given, str) else given)
        unknown = value == -1 and self.stated["metric_config"].get("has_unknown_level")
        return None if unknown else value


def recognises(path: Path, head: bytes) -> bool:
    """Whether the file holds results or samples."""
    results = has_key(head, b"evaluation_id") and has_key(head, b"evaluation_results|model_info")
    return results or _is_samples(head)


def _is_samples(head: bytes) -> bool:
    line = head.lstrip(b"\xef\xbb\xbf \r\n").partition(b"\n")[0]
    return line.startswith(b"{") and all(key in line for key in _SAMPLE_KEYS)


def read(path: Path, batch: Batch) -> Iterator[SourceRun]:
    """Yield a run for each evaluation that the results or the samples name."""
    if _is_samples(head_of(path)):
        path = _results_of(path)
    batch.claim(path)
    log = load_json(path)
    samples, results = _samples_of(path, log, batch), list(_results(log))
    episodes = _episodes(samples, log, results) if samples else {}
    source = batch.source(path, [samples] if samples else [])
    if not results and not episodes:
        raise BadInput(f"{path}: its evaluation_results are empty. Name another file.")
    model, library = name(log["model_info"]["id"]), log.get("eval_library") or {}
    harness = " ".join(str(library[key]) for key in ("name", "version") if library.get(key))
    for battery in dict.fromkeys([*(each.battery for each in results), *episodes]):
        own, found = (
            [each for each in results if each.battery == battery],
            episodes.get(battery, []),
        )
        first = own[0].stated if own else {}
        settings = (first.get("generation_config") or {}).get("generation_args") or {}
        if lower := [r.metric for r in own if r.stated["metric_config"].get("lower_is_better")]:
            batch.say(f"{path}: lower is better for {', '.join(map(quote, lower))}.")
        yield SourceRun(
            kind=KIND,
            where=str(path),
            source=source,
            battery=name(battery),
            subject=model,
            model=model,
            occurred=_time(first.get("evaluation_timestamp") or log.get("evaluation_timestamp")),
            harness=name(harness) if harness else None,
            temperature=number(settings.get("temperature")),
            lower_is_better=tuple(map(name, lower)),
            claims=tuple(map(_claim, own)),
            episodes=partial(_with_absent, found, first),
        )


def _results_of(samples: Path) -> Path:
    path = samples.with_name(f"{samples.stem.removesuffix('_samples')}.json")
    if path == samples or not path.is_file():
        raise BadInput(
            f"{samples}: these samples come without their results. Put ID.json beside "
            "ID_samples.jsonl."
        )
    return path


def _samples_of(path: Path, log: Json, batch: Batch) -> Path | None:
    """Only beside the results, and only if it is the file that they describe."""
    stated = log.get("detailed_evaluation_results") or {}
    named = PureWindowsPath(stated.get("file_path") or "").name
    places = (path.parent / named, path.with_name(f"{path.stem}_samples.jsonl"))
    if (samples := next(filter(Path.is_file, places), None)) is None:
        if stated:
            batch.say(
                f"{path}: its samples, {quote(named)}, are not beside it. It has only claims."
            )
        return None
    batch.claim(samples)
    with while_reading(samples), samples.open("rb") as file:
        require_size(samples.stat().st_size, samples)
        algorithm = "md5" if stated.get("hash_algorithm") == "md5" else "sha256"
        digest = hashlib.file_digest(file, algorithm).hexdigest()
    if (stated.get("checksum") or digest).lower() != digest:
        raise BadInput(
            f"{samples}: its checksum is not the one in {path.name}. It was edited or cut short, "
            "or its line endings were changed. Copy it again."
        )
    return samples


def _results(log: Json) -> Iterator[_Result]:
    seen: Counter[tuple[str, str]] = Counter()
    for stated in log["evaluation_results"]:
        config, battery = stated["metric_config"], str(stated["evaluation_name"])
        given = stated.get("evaluation_result_id") or config.get("metric_id")
        metric = str(given or config.get("metric_name") or "score")
        seen[battery, metric] += 1
        count = seen[battery, metric]
        yield _Result(battery, metric if count == 1 else f"{metric} ({count})", stated)


def _claim(result: _Result) -> ClaimRecorded:
    stated = result.stated["score_details"]
    value = result.score(stated["score"])
    # With fewer places, such as 0.5, a figure is more likely exact than rounded.
    places = len(repr(value).partition(".")[2])
    return ClaimRecorded(
        metric=name(result.metric),
        statistic=result.statistic,
        value=value,
        n=(stated.get("uncertainty") or {}).get("num_samples"),
        decimals=places if 3 <= places <= 6 and "e" not in repr(value) else None,
    )


def _time(given: object) -> datetime | None:
    if not given or given == "unknown":
        return None
    unix = re.fullmatch(r"[0-9]{9,}(\.[0-9]*)?", str(given))
    return datetime.fromtimestamp(float(unix[0]), UTC) if unix else moment(str(given))


def _result_for(row: Json, results: list[_Result]) -> _Result:
    """The result that a row counts towards. If that is unclear, its score stands apart."""
    id, battery = row.get("evaluation_result_id"), str(row["evaluation_name"])
    fitting = [r for r in results if not id or r.stated.get("evaluation_result_id") == id]
    named = [each for each in fitting if each.battery == battery]
    if len(found := named or (fitting if id or len(results) == 1 else [])) == 1:
        return found[0]
    return _Result(battery, str(id or "sample score"), {"metric_config": {}})


def _episodes(path: Path, log: Json, results: list[_Result]) -> dict[str, list[SourceEpisode]]:
    """Each battery's episodes. A sample has a row for each result that it counts towards."""
    found: dict[str, dict[tuple[str, int], SourceEpisode]] = defaultdict(dict)
    seen: Counter[tuple[str, str, str, int]] = Counter()
    for row in json_lines(path):
        if row["model_id"] != log["model_info"]["id"]:
            raise BadInput(
                f"{path}: it holds a sample of {quote(row['model_id'])}, and its results are "
                "another model's. Copy both files again."
            )
        result, item = _result_for(row, results), str(row["sample_id"])
        epoch = int((row.get("metadata") or {}).get("epoch") or 0)
        seen[key := (result.battery, result.metric, item, epoch)] += 1
        if epoch and seen[key] > 1:
            raise BadInput(
                f"{path}: sample {quote(item)}, epoch {epoch}, is there twice. Remove one."
            )
        repeat, episodes = epoch or seen[key], found[result.battery]
        episode = episodes.get((item, repeat)) or _episode(row, repeat)
        score = result.score(row["evaluation"]["score"])
        if score is not None and result.statistic == "mean":
            scores = {**episode.checks.get(KIND, {}), name(result.metric): score}
            episode = episode._replace(checks={KIND: scores})
        episodes[item, repeat] = episode
    stated = (log.get("detailed_evaluation_results") or {}).get("total_rows")
    if stated not in (None, seen.total()):
        raise BadInput(
            f"{path}: it has {seen.total():,} rows, and its results say {stated}. Copy it again."
        )
    return {battery: list(episodes.values()) for battery, episodes in found.items()}


def _with_absent(episodes: list[SourceEpisode], stated: Json) -> Iterator[SourceEpisode]:
    """Samples that the results list and the file lacks count against the coverage."""
    yield from episodes
    data, held = stated.get("source_data"), {each.item for each in episodes}
    listed = set(map(str, data.get("sample_ids") or ())) if isinstance(data, dict) else set()
    if held and held < listed:
        yield from (SourceEpisode(item, outcome="unknown") for item in listed - held)


def _episode(row: Json, repeat: int) -> SourceEpisode:
    given, metadata = row["input"], row.get("metadata") or {}
    steps, finish = list(_steps(row)), metadata.get("stop_reason") or None
    texts = [step.text for step in steps if isinstance(step, Reply)]
    said = bool("".join(texts).strip()) or any(isinstance(step, ToolUse) for step in steps)
    outcome = "error" if row.get("error") else ending(finish, said=said)
    if not texts:
        steps.append(Reply(""))
    last, reply = [(at, step) for at, step in enumerate(steps) if isinstance(step, Reply)][-1]
    usage = row.get("token_usage") or {}
    steps[last] = reply._replace(
        outcome=outcome,
        error=text_of(row.get("error")) or None,
        finish=finish,
        tokens_in=usage.get("input_tokens"),
        tokens_out=usage.get("output_tokens"),
    )
    target = given.get("reference")
    target = target[0] if isinstance(target, list) and len(target) == 1 else target
    return SourceEpisode(
        item=str(row["sample_id"]),
        repeat=repeat,
        outcome=outcome,
        transcript=tuple(steps),
        details=details(target, given.get("choices"), metadata),
    )


def _steps(row: Json) -> tuple[Step, ...]:
    # Schema 0.2.0 calls them interactions, and gives one text where later ones give a list.
    if messages := row.get("messages") or row.get("interactions"):
        return transcript(map(_as_chat, messages))
    texts = (row.get("output") or {}).get("raw") or ()
    prompt = text_of(row["input"].get("formatted") or row["input"]["raw"])
    replies = (Reply(text_of(text)) for text in ([texts] if isinstance(texts, str) else texts))
    return (InputTurn("user", prompt), *replies)


def _as_chat(message: Json) -> Json:
    calls = [{"id": call["id"], "function": call} for call in message.get("tool_calls") or ()]
    answers = message.get("tool_call_id")
    answers = answers[0] if answers and isinstance(answers, list) else answers or None
    return {**message, "tool_calls": calls, "tool_call_id": answers}
