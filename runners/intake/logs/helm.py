"""HELM: the folder of one run, with its requests, its scores and its stated figures."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import GRADABLE, ClaimRecorded
from evalledger.runners.files.json import load_json
from evalledger.runners.files.text import quote
from evalledger.runners.intake.batch import Batch
from evalledger.runners.intake.details import Details, details
from evalledger.runners.intake.json import Json, name, number
from evalledger.runners.intake.logs.chat import text_of
from evalledger.runners.intake.logs.endings import ending
from evalledger.runners.intake.source import InputTurn, Reply, SourceEpisode, SourceRun
from evalledger.runners.writer.stand_ins import stand_in

KIND = "helm"

# An instance's id and its trial, within one part of the run.
Key = tuple[str, int]

_SPEC, _STATE = "run_spec.json", "scenario_state.json"
_STATS, _SCORES = "stats.json", "per_instance_stats.json"
_MARKS = {
    _SPEC: rb'"adapter_spec"\s*:',
    _STATE: rb'"(adapter_spec|request_states)"\s*:',
    _STATS: rb'\A\W*"name"\s*:\s*\{\s*"name"',
    _SCORES: rb'"train_trial_index"\s*:',
}
_COPIES = ("scenario.json", "instances.json", "display_predictions.json", "display_requests.json")
# What HELM counts about the requests, which says nothing of how good the answers are.
_BOOKKEEPING = re.compile(
    r"(num|finish_reason|training|inference)_.*|batch_size|prompt_truncated|max_prob|logprob"
)
_LIKELIHOODS = ("perplexity", "bits_per_byte", "logprob_per_byte")
_MODEL_ARGUMENT = re.compile(r"(?<=[:,])model(_deployment)?=[^,]*,?")
_WORD = re.compile(r"[\w.-]{1,40}")


def recognises(path: Path, head: bytes) -> bool:
    """Whether it is one of the files of a run's folder."""
    return path.name in _MARKS and bool(re.search(_MARKS[path.name], head))


def read(path: Path, batch: Batch) -> Iterator[SourceRun]:
    """Yield a run for each split and perturbation, since HELM states its figures for each."""
    try:
        yield from _runs(path.parent, batch)
    except KeyError as error:
        # The importer would blame whichever file it came to first.
        raise BadInput(
            f"{path.parent}: one of this HELM run's files lacks the field {error}. If it was "
            "edited, import the original."
        ) from None


def _runs(folder: Path, batch: Batch) -> Iterator[SourceRun]:
    files = [folder / each for each in _MARKS if (folder / each).is_file()]
    batch.claim(*files, *(folder / each for each in _COPIES))
    logs = {file.name: load_json(file) for file in files}
    if _SPEC not in logs or not logs.keys() & {_STATE, _STATS}:
        raise BadInput(
            f"{folder}: a HELM run needs {_SPEC}, with {_STATS} or {_STATE}. Copy its whole folder."
        )
    if _STATE not in logs:
        batch.say(f"{folder}: without {_STATE}, failed requests are unknown. Only claims are read.")
    adapter, states = logs[_SPEC]["adapter_spec"], logs.get(_STATE, {"request_states": ()})
    requests: dict[str, dict[Key, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for state in states["request_states"]:
        key = str(state["instance"]["id"]), state["train_trial_index"]
        requests[_part(state["instance"])][key].append(state)
    scores = _scores(logs.get(_SCORES, ()))
    for part, scored in scores.items() if _STATE in logs else ():
        if strays := scored.keys() - requests[part].keys():
            raise BadInput(
                f"{folder}: {_SCORES} scores {quote(min(strays)[0])}, which {_STATE} lacks. Copy "
                "both from the same run."
            )
    stated = _stated(logs.get(_STATS, ()), adapter.get("method") == "language_modeling")
    scenario = _MODEL_ARGUMENT.sub("", logs[_SPEC]["name"]).rstrip(":,")
    times = ((s.get("result") or {}).get("request_datetime") for s in states["request_states"])
    began, source = min(filter(None, times), default=None), batch.source(files[0], files[1:])
    for part in sorted(requests.keys() | stated.keys()):
        yield SourceRun(
            kind=KIND,
            where=str(folder),
            source=source,
            battery=name(f"{scenario}{',' if ':' in scenario else ':'}{part}"),
            subject=name(adapter["model"]),
            model=name(adapter["model"]),
            occurred=datetime.fromtimestamp(began, UTC) if began else None,
            harness="HELM",
            temperature=number(adapter.get("temperature")),
            claims=tuple(_claims(stated[part], scores[part])),
            episodes=partial(iter, list(_episodes(requests[part], scores[part]))),
        )


def _part(context: Json) -> str:
    """The split and perturbation of an instance or a statistic, written as a run's arguments."""
    given = {key: context.get(key) for key in ("split", "sub_split")}
    for key, value in sorted((context.get("perturbation") or {}).items()):
        if key not in ("robustness", "fairness", "computed_on"):
            given["perturbation" if key == "name" else key] = value
    words = {key: str(value) for key, value in given.items() if value is not None}
    # A perturbation's settings may be text, such as a suffix for the prompt.
    pairs = (f"{k}={v if _WORD.fullmatch(v) else stand_in('name', v)}" for k, v in words.items())
    return ",".join(pairs) or "split=all"


def _scores(rows: list[Json]) -> dict[str, dict[Key, dict[str, list[Json]]]]:
    """Each part's instances, with their statistics by name. An instance may have several rows."""
    found: dict[str, dict[Key, dict[str, list[Json]]]] = defaultdict(dict)
    for row in rows:
        for stat in row["stats"]:
            metric, key = stat["name"]["name"], (str(row["instance_id"]), row["train_trial_index"])
            if stat["count"] and not _BOOKKEEPING.fullmatch(metric):
                part = _part({**stat["name"], "perturbation": row.get("perturbation")})
                found[part].setdefault(key, {}).setdefault(metric, []).append(stat)
    return found


def _stated(stats: list[Json], likelihoods: bool) -> dict[str, list[Json]]:
    """Each part's stated figures. A worst case over perturbations goes with the plain instances."""
    kinds = [(each["name"].get("perturbation") or {}).get("computed_on") for each in stats]
    found = defaultdict(list)
    for stat, kind in zip(stats, kinds, strict=True):
        metric = stat["name"]["name"]
        if metric != "num_instances" and _BOOKKEEPING.fullmatch(metric):
            continue
        if kind in (None, "perturbed") and (likelihoods or metric not in _LIKELIHOODS):
            found[_part(stat["name"])].append(stat)
        # With no perturbation, HELM repeats each figure as its own worst case.
        elif kind == "worst" and "perturbed" in kinds:
            found[_part({**stat["name"], "perturbation": None})].append(stat)
    return found


def _claims(stats: list[Json], scored: dict[Key, dict[str, list[Json]]]) -> Iterator[ClaimRecorded]:
    # Its sum is over the trials.
    n = next((round(s["sum"]) for s in stats if s["name"]["name"] == "num_instances"), None)
    for stat in stats:
        metric, perturbation = stat["name"]["name"], stat["name"].get("perturbation") or {}
        if metric == "num_instances" or not stat["count"]:
            continue
        counts = {sum(s["count"] for s in own[metric]) for own in scored.values() if metric in own}
        if perturbation.get("computed_on") == "worst":
            statistic = f"worst case, {_part({'perturbation': perturbation})}"
        elif scored and not counts:
            statistic = f"corpus-level {metric}"
        else:
            statistic = "weighted mean" if len(counts) > 1 else "mean"
        value = number(stat.get("mean"))
        yield ClaimRecorded(metric=name(metric), statistic=name(statistic), value=value, n=n)


def _episodes(
    requests: dict[Key, list[Json]], scored: dict[Key, dict[str, list[Json]]]
) -> Iterator[SourceEpisode]:
    for (id, trial), states in requests.items():
        means = {
            name(metric): number(sum(s["sum"] for s in stats) / sum(s["count"] for s in stats))
            for metric, stats in scored.get((id, trial), {}).items()
        }
        scores = {metric: mean for metric, mean in means.items() if mean is not None}
        turns = [(InputTurn("user", _prompt(each["request"])), _reply(each)) for each in states]
        failed = (reply.outcome for _, reply in turns if reply.outcome not in GRADABLE)
        yield SourceEpisode(
            item=id,
            repeat=trial + 1,
            outcome=next(failed, "answered"),
            transcript=tuple(step for turn in turns for step in turn),
            checks={KIND: scores} if scores else {},
            details=_details(states[0]),
        )


def _prompt(request: Json) -> str:
    given = request.get("prompt") or request.get("messages") or request.get("multimodal_prompt")
    return text_of(given)


def _reply(state: Json) -> Reply:
    if not (result := state.get("result")):
        return Reply("", "unknown")
    if not result["success"]:
        return Reply("", "error", text_of(result.get("error")))
    # HELM scores the likeliest.
    best: Json = max(result["completions"], key=lambda c: c.get("logprob") or 0, default={})
    if best and state["request"].get("max_tokens") == 0:
        return Reply(text_of({"logprob": best["logprob"]}))
    text, finish = text_of(best.get("text")), (best.get("finish_reason") or {}).get("reason")
    outcome = ending(finish, said=bool(text.strip()))
    # A multiple-choice request allows one token, so a whole answer also ends at the limit.
    if outcome == "truncated" and text.strip() in (state.get("output_mapping") or ()):
        outcome = "answered"
    return Reply(text, outcome, finish=finish)


def _details(state: Json) -> Details:
    instance, lettered = state["instance"], state.get("output_mapping") or {}
    right = [r["output"]["text"] for r in instance.get("references", ()) if "correct" in r["tags"]]
    targets = [letter for letter, text in lettered.items() if text in right] or right
    target = targets[0] if len(targets) == 1 else targets
    return details(target, list(lettered.values()), instance.get("extra_data"))
