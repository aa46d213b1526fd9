"""lm-evaluation-harness: a results file, and a file of samples for each task beside it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import ClaimRecorded
from evalledger.runners.files.json import json_lines, load_json
from evalledger.runners.files.text import head_of
from evalledger.runners.intake.batch import Batch
from evalledger.runners.intake.clusters import cluster_name
from evalledger.runners.intake.details import details
from evalledger.runners.intake.json import Json, name, number
from evalledger.runners.intake.logs.chat import has_key, outcome_of, text_of
from evalledger.runners.intake.logs.choices import lettered_order
from evalledger.runners.intake.source import InputTurn, Reply, SourceEpisode, SourceRun

KIND = "lm-eval"

Samples = Callable[[], Iterable[Json]]

_RESULTS = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"results"\s*:\s*\{\s*"[^"]+"\s*:\s*\{')
_SAMPLE = re.compile(rb'(\xef\xbb\xbf)?\s*\{"doc_id":\s*[0-9]+,\s*"doc":')
_STAMP = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}-[0-9]{2}-[0-9]{2}(?:\.[0-9]+)?"
_SAMPLES_NAME = re.compile(rf"samples_(.+)_({_STAMP})\.jsonl")
_FIELDS = {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics"}
_NOT_METRICS = {"alias", "name", "samples", "sample_len", "sample_count"}
MAX_ABSENT = 1_000_000
# The harness's own metrics whose default aggregation is not a mean.
_CORPUS_LEVEL = {"perplexity", "word_perplexity", "byte_perplexity", "bits_per_byte", "brier_score"}
_CORPUS_LEVEL |= {"bleu", "chrf", "ter", "f1", "mcc", "acc_all", "bypass"}


def recognises(path: Path, head: bytes) -> bool:
    """Whether the file holds the harness's results or samples."""
    if _RESULTS.match(head):
        return bool(re.search(rb'"alias"|_stderr[,"]|"n-shot"|"versions"', head))
    return bool(_SAMPLE.match(head) or has_key(head, b"group_subtasks|lm_eval_version"))


def read(path: Path, batch: Batch) -> Iterator[SourceRun]:
    """Yield a run for each task of the results."""
    if not _SAMPLE.match(head_of(path, 100)):
        return _runs(path, batch)
    named = _SAMPLES_NAME.fullmatch(path.name)
    results = sorted(path.parent.glob(f"*_{named[2]}.json")) if named else []
    if named and results and named[1] in load_json(results[0])["results"]:
        return _runs(results[0], batch)
    raise BadInput(
        f"{path}: these samples do not say which model gave them or how they are aggregated. Put "
        "their results_DATE.json beside them, with both files named as the harness named them."
    )


def _runs(path: Path, batch: Batch) -> Iterator[SourceRun]:
    stamp = re.search(rf"{_STAMP}$", path.stem)
    files = {
        named[1]: each
        for each in (sorted(path.parent.glob(f"samples_*_{stamp[0]}.jsonl")) if stamp else ())
        if (named := _SAMPLES_NAME.fullmatch(each.name))
    }
    batch.claim(path)
    log = load_json(path)
    batch.claim(*(files[task] for task in log["results"] if task in files))
    for task in log["results"]:
        samples: Samples = partial(list, (log.get("samples") or {}).get(task, ()))
        if task in files:
            samples = partial(json_lines, files[task])
        source = batch.source(path, [files[task]] if task in files else [])
        run = _run(log, task, samples, source, str(files.get(task, path)), batch.cluster)
        # A group without figures is only a heading.
        if run.claims or task in files:
            yield run


def _run(
    log: Json, task: str, samples: Samples, source: Json, where: str, cluster: str | None
) -> SourceRun:
    def of_task(key: str) -> Any:
        return (log.get(key) or {}).get(task)

    config, model, date = of_task("configs") or {}, _model(log), number(log.get("date"))
    is_group = bool(of_task("group_subtasks") or of_task("groups"))
    statistic = (lambda _: "group aggregate") if is_group else partial(_statistic, config)
    version, shots, results = of_task("versions"), of_task("n-shot"), log["results"][task]
    effective = (of_task("n-samples") or {}).get("effective")
    documents = results.get("sample_len") or effective or 0
    return SourceRun(
        kind=KIND,
        where=where,
        source=source,
        battery=name(task),
        version=None if version in (None, "N/A", "Yaml") else name(version),
        subject=model,
        model=model,
        label=name(f"{shots}-shot") if shots else None,
        occurred=None if date is None else datetime.fromtimestamp(date, UTC),
        harness=name(f"lm-evaluation-harness {log.get('lm_eval_version') or ''}".strip()),
        temperature=number((config.get("generation_kwargs") or {}).get("temperature")),
        claims=tuple(_claims(results, statistic, effective)),
        episodes=partial(
            _episodes, samples, statistic, _filters(config, results), documents, where, cluster
        ),
    )


def _filters(config: Json, results: Json) -> list[str]:
    """In the order in which they ran. A list keeps it even if the file's keys were sorted."""
    stated = dict.fromkeys(key.partition(",")[2] for key in results if "," in key)
    listed = [each.get("name") for each in config.get("filter_list") or ()]
    return (listed if set(listed) == set(stated) else list(stated)) or ["none"]


def _model(log: Json) -> str:
    config = log.get("config") or {}
    given = config.get("model_args") or {}
    if isinstance(given, str):
        given = dict(pair.strip().partition("=")[::2] for pair in given.split(","))
    found = log.get("model_name") or given.get("pretrained") or given.get("model")
    return name(found or config["model"])


def _statistic(config: Json, metric: str) -> str:
    listed = (each for each in config.get("metric_list") or () if each.get("metric") == metric)
    aggregation = next((each.get("aggregation") for each in listed), None)
    if aggregation in ("mean", "nanmean") or not (aggregation or metric in _CORPUS_LEVEL):
        return "mean"
    # A task's own function is saved as its source code.
    known = isinstance(aggregation, str) and aggregation.isidentifier()
    return name(f"corpus-level {aggregation if known else metric}")


def _metric(metric: str, filter: str | None) -> str:
    return name(metric if filter in (None, "", "none") else f"{metric},{filter}")


def _claims(
    results: Json, statistic: Callable[[str], str], n: int | None
) -> Iterator[ClaimRecorded]:
    for key, value in sorted(results.items()):
        metric, _, filter = key.partition(",")
        if metric.strip() and metric not in _NOT_METRICS and "_stderr" not in metric:
            yield ClaimRecorded(
                metric=_metric(metric, filter),
                statistic=statistic(metric),
                value=number(value),
                n=n,
            )


def _episodes(
    samples: Samples,
    statistic: Callable[[str], str],
    filters: list[str],
    documents: int,
    where: str,
    cluster: str | None,
) -> Iterator[SourceEpisode]:
    # A document has a line for each filter, far apart. Only what differs is held between passes.
    scores: dict[int, dict[str, float]] = {}
    read: dict[int, dict[str, str]] = {}
    seen: Counter[int] = Counter()
    for sample in samples():
        known = scores.setdefault(sample["doc_id"], {})
        # Up to 0.4.5 a line does not name its filter. A document's lines are in their order.
        filter = sample.get("filter", filters[seen[sample["doc_id"]] % len(filters)])
        seen[sample["doc_id"]] += 1
        if answer := _filtered(sample):
            read.setdefault(sample["doc_id"], {})[name(filter)] = answer
        for metric in sample.get("metrics") or sample.keys() - _FIELDS:
            if statistic(metric) == "mean" and (value := number(sample.get(metric))) is not None:
                key = _metric(metric, filter)
                if known.setdefault(key, value) != value:
                    raise BadInput(
                        f"{where}: document {sample['doc_id']} has two values for {key}. If the "
                        "file holds several runs, give each its own files."
                    )
    for sample in samples():
        if (found := scores.pop(sample["doc_id"], None)) is not None:
            shared = cluster_name(sample["doc"].get(cluster)) if cluster else None
            episode = _episode(sample, read.pop(sample["doc_id"], {}))
            yield episode._replace(checks={KIND: found} if found else {}, cluster=shared)
    # A task without samples has only claims. With some, the others count against its coverage.
    absent = max(documents - len(seen), 0) if seen else 0
    if absent > MAX_ABSENT:
        raise BadInput(
            f"{where}: it lacks {absent:,} documents, and the limit is {MAX_ABSENT:,}. Copy the "
            "whole file again, or import the results without it."
        )
    for id in islice((id for id in count() if id not in seen), absent):
        yield SourceEpisode(item=str(id), outcome="unknown")


def _filtered(sample: Json) -> str | None:
    """What a filter made of a generated reply, unless it left that as it was."""
    match sample.get("filtered_resps"):
        case [str(answer)] if sample.get("resps") != [[answer]]:
            return answer
    return None


def _episode(sample: Json, read: dict[str, str]) -> SourceEpisode:
    requests = sample.get("arguments") or ()
    if isinstance(requests, dict):
        requests = [list(request.values()) for request in requests.values()]
    contexts = dict.fromkeys(text_of(request[0]) for request in requests)
    answers = sample.get("resps") or ()
    if all(len(request) > 1 and isinstance(request[1], dict) for request in requests):
        texts = [text_of(text) for answer in answers for text in answer]
        target, choices = sample.get("target"), _lettered(sample.get("doc"), "".join(contexts))
    else:
        # Nothing was generated: the model gave a log-likelihood for each continuation.
        pairs = zip(requests, answers, strict=True)
        texts = [text_of([{"continuation": r[-1], "loglikelihood": _first(a)} for r, a in pairs])]
        target, choices = _among_continuations(sample.get("target"), requests)
    replies = [Reply(text, outcome_of(text)) for text in texts]
    return SourceEpisode(
        item=str(sample["doc_id"]),
        outcome=outcome_of("".join(texts)) if texts else "answered",
        transcript=(*(InputTurn("user", context) for context in contexts), *replies),
        details=details(target, choices, sample.get("doc"), answers=read),
    )


def _lettered(document: Any, prompt: str) -> list[str] | None:
    """The document's choices, if the prompt letters them. The target is in the prompt's terms."""
    given = isinstance(document, dict) and (document.get("choices") or document.get("options"))
    given = given.get("text") if isinstance(given, dict) else given
    choices = list(map(text_of, given)) if isinstance(given, list) else []
    return [choices[at] for at in lettered_order(choices, prompt) or ()]


def _among_continuations(target: Any, requests: Sequence[Any]) -> tuple[Any, list[str] | None]:
    """Where the continuations are the choices, the target is the position of the right one."""
    choices = list(dict.fromkeys(text_of(request[-1]).strip() for request in requests))
    if len(choices) < 2:
        return target, None
    by_position = {str(at): choice for at, choice in enumerate(choices)}
    # A log writes a position as text, so among choices that are numbers it may be either.
    if isinstance(target, str) and target in choices:
        return target if by_position.get(target, target) == target else None, choices
    return by_position.get(str(target), target), choices


def _first(answer: Any) -> Any:
    while isinstance(answer, list):
        answer = answer[0]
    return answer
