"""mini-swe-agent's trajectories, with the SWE-bench harness's report on each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from glob import escape
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import ClaimRecorded
from evalledger.runners.files.json import load_json
from evalledger.runners.files.tables.table import open_table
from evalledger.runners.files.text import head_of
from evalledger.runners.intake.batch import Batch
from evalledger.runners.intake.details import details
from evalledger.runners.intake.json import Json, name, number
from evalledger.runners.intake.logs.chat import has_key, text_of, transcript
from evalledger.runners.intake.logs.swe_bench_report import (
    BATTERY,
    NOT_APPLIED,
    Report,
    is_report,
    model_and_run,
    repository,
)
from evalledger.runners.intake.source import Reply, SourceEpisode, SourceRun

KIND = "mini-swe-agent"

_OPENING = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"info"\s*:\s*\{\s*"(exit_status|model_stats)"')
_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n(.*?)\n```", re.DOTALL)
# Ends that the agent brought about. Any other is an exception in the harness or the provider.
_LIMITS = {"LimitsExceeded", "TimeExceeded", "ContextWindowExceededError"}
_OWN_ENDS = {"Submitted", "RepeatedFormatError", *_LIMITS}


class _Attempt(NamedTuple):
    path: Path
    instance: str
    reports: list[Path]
    # It left nothing to test, for which SWE-bench writes no report.
    no_patch: bool
    # The harness's logs that say that the patch did not apply. There is no report then, either.
    rejections: list[Path]
    began: float | None
    version: str | None


def recognises(path: Path, head: bytes) -> bool:
    """Whether the file is a trajectory of mini-swe-agent."""
    marked = has_key(head, b"info") and has_key(head, b"mini_version|trajectory_format")
    return marked or bool(_OPENING.match(head))


def read(path: Path, batch: Batch) -> Iterator[SourceRun]:
    """Yield a run for each model and temperature among the folder's trajectories."""
    folder = _folder(path)
    paths = sorted({path, *(each for each in batch.unread(KIND) if _folder(each) == folder)})
    batch.claim(*paths)
    setups: dict[tuple[str | None, float | None], list[_Attempt]] = defaultdict(list)
    for each in paths:
        log = load_json(each)
        instance = str(log.get("instance_id") or _stem(each))
        began = min(filter(None, map(_time, log["messages"])), default=None)
        version = log["info"].get("mini_version")
        reports = _reports(each, instance)
        rejections = [] if reports else _rejections(each, instance)
        setups[_setup(log)].append(
            _Attempt(each, instance, reports, _no_patch(log["info"]), rejections, began, version)
        )
    summary = _top(folder) / "results_summary.csv"
    summaries = [summary] if summary.is_file() and len(setups) == 1 else []
    for (model, temperature), attempts in setups.items():
        files = [file for a in attempts for file in (a.path, *a.reports, *a.rejections)] + summaries
        alone = sum(other == model for other, _ in setups) == 1
        whole = _run_report(_top(folder), model) if model and alone else None
        files += [whole.path] if whole else []
        began = min((each.began for each in attempts if each.began), default=None)
        versions = ", ".join(sorted({each.version for each in attempts if each.version}))
        # Before the harness has run, the failures alone would be measured, and give a score of 0.
        patches = [each for each in attempts if not each.no_patch]
        tested = not patches or any(each.reports or each.rejections for each in attempts)
        tested = tested or whole is not None
        unlisted = [a for a in attempts if not whole or a.instance not in whole.states]
        if unchecked := sum(not (a.reports or (tested and _failed(a))) for a in unlisted):
            batch.say(f"{folder}: no report was found for {unchecked:,} of its trajectories.")
        yield SourceRun(
            kind=KIND,
            where=str(folder),
            source=batch.source(files[0], files[1:]),
            battery=BATTERY,
            subject=name(model or _top(folder).name),
            occurred=datetime.fromtimestamp(began, UTC) if began else None,
            model=name(model) if model else None,
            harness=name(f"{KIND} {versions}".strip()),
            temperature=temperature,
            metrics=("resolved",),
            claims=(whole.claim,) if whole else tuple(map(_claim, summaries)),
            episodes=partial(_episodes, attempts, tested, whole, batch.cluster == "repo"),
        )


def runs_in(top: Path, batch: Batch) -> Iterator[SourceRun]:
    """Yield the runs of the unread trajectories that belong to this run's folder."""
    for path in batch.unread(KIND):
        if not batch.is_claimed(path) and _top(_folder(path)) == top.resolve():
            yield from read(path, batch)


def _run_report(top: Path, model: str) -> Report | None:
    """The harness's report on this model's run. Of several, none is known to be this run's."""
    named = (p for p in top.glob("*.json") if model_and_run(p)[0] == model.replace("/", "__"))
    paths = [path for path in named if is_report(head_of(path))]
    return Report(paths[0]) if len(paths) == 1 else None


def _episodes(
    attempts: list[_Attempt], tested: bool, whole: Report | None, by_repo: bool
) -> Iterator[SourceEpisode]:
    listed = {instance: whole.episode(instance) for instance in whole.states} if whole else {}
    own = (_with_listed(a, _episode(a, tested), listed.get(a.instance)) for a in attempts)
    # Leaving out the instances without a trajectory could leave out the failures.
    others = listed.keys() - {each.instance for each in attempts}
    for episode in chain(own, map(listed.__getitem__, others)):
        yield episode._replace(cluster=repository(episode.item) if by_repo else None)


def _with_listed(
    attempt: _Attempt, episode: SourceEpisode, listed: SourceEpisode | None
) -> SourceEpisode:
    """Add what the report on the whole run says of an instance."""
    if listed is None or not listed.checks:
        return episode
    if episode.checks and episode.checks != listed.checks:
        raise BadInput(
            f"{attempt.path}: the report on the whole run disagrees with this instance's own "
            "files. Keep those of one evaluation."
        )
    if _failed(attempt):
        return episode
    outcome = listed.outcome if episode.outcome == "answered" else episode.outcome
    return episode._replace(outcome=outcome, checks=listed.checks, verified=listed.verified)


def _no_patch(info: Json) -> bool:
    """After any end but a submission, older releases hand in the exception's text as the patch."""
    status = info.get("exit_status")
    if not status or "submission" not in info:
        return False
    return status != "Submitted" or not str(info["submission"] or "").strip()


def _failed(attempt: _Attempt) -> bool:
    return attempt.no_patch or bool(attempt.rejections)


def _stem(path: Path) -> str:
    return path.stem.removesuffix(".traj")


def _folder(path: Path) -> Path:
    """Where the run's trajectories are, side by side or each in a folder of its own."""
    parent = path.absolute().parent
    return (parent.parent if parent.name == _stem(path) else parent).resolve()


def _top(folder: Path) -> Path:
    return folder.parent if folder.name == "trajs" else folder


def _reports(path: Path, instance: str) -> list[Path]:
    beside = path.with_name(f"{_stem(path)}.report.json")
    return [beside] * beside.is_file() + _harness_files(path, instance, "report.json")


def _rejections(path: Path, instance: str) -> list[Path]:
    logs = _harness_files(path, instance, "run_instance.log")
    return [log for log in logs if NOT_APPLIED in log.read_bytes()]


def _harness_files(path: Path, instance: str, file: str) -> list[Path]:
    """Only within the run's own folder: a report does not say whose patch it checked."""
    folder, instance = _folder(path), Path(instance).name
    found = [
        folder / instance / file,
        _top(folder) / "logs" / instance / file,
        *sorted(_top(folder).glob(f"logs/run_evaluation/*/*/{escape(instance)}/{file}")),
    ]
    return [each for each in found if each.is_file()]


def _setup(log: Json) -> tuple[str | None, float | None]:
    model = (log["info"].get("config") or {}).get("model") or {}
    temperature = (model.get("model_kwargs") or {}).get("temperature")
    return model.get("model_name"), number(temperature)


def _time(message: Json) -> float | None:
    extra = message.get("extra") or {}
    response = extra.get("response")
    created = response.get("created") if isinstance(response, dict) else None
    return number(extra.get("timestamp") or created)


def _claim(summary: Path) -> ClaimRecorded:
    table = open_table(summary, expected=["instance_id", "resolved"])
    header = table.find("resolved")
    flags = [bool(row.flag(header)) for row in table.rows()] if header else []
    value = sum(flags) / len(flags) if flags else None
    return ClaimRecorded(metric="resolved", statistic="mean", value=value, n=len(flags) or None)


def _resolved(attempt: _Attempt) -> bool | None:
    verdicts: set[bool] = set()
    for path in attempt.reports:
        report = load_json(path)
        verdict = report.get(attempt.instance, report).get("resolved")
        if not isinstance(verdict, bool):
            raise BadInput(
                f"{path}: it does not say whether {attempt.instance} was resolved. Put that "
                "instance's report here, or remove the file."
            )
        verdicts.add(verdict)
    if len(verdicts) > 1:
        listed = ", ".join(map(str, attempt.reports))
        raise BadInput(f"{attempt.path}: its reports disagree ({listed}). Keep one.")
    return next(iter(verdicts), None)


def _episode(attempt: _Attempt, tested: bool) -> SourceEpisode:
    log, verified = load_json(attempt.path), _resolved(attempt)
    status, resolved = log["info"].get("exit_status"), verified
    if resolved is None and tested and _failed(attempt):
        # SWE-bench also counts a crash as unresolved, but that is no verdict on the agent's work.
        resolved, verified = False, False if status in _OWN_ENDS else None
    steps = transcript(_with_commands([_as_chat(message) for message in log["messages"]]))
    if status and status not in _OWN_ENDS:
        steps += (Reply("", "error", str(status)),)
    return SourceEpisode(
        item=attempt.instance,
        outcome="answered" if status in _OWN_ENDS else "error" if status else "unknown",
        transcript=steps,
        checks={} if resolved is None else {"swe-bench": {"resolved": float(resolved)}},
        claimed=status == "Submitted" or None,
        verified=verified,
        details=details(explanations={"swe-bench": "\n".join(_test_results(attempt))}),
    )


def _test_results(attempt: _Attempt) -> Iterator[str]:
    """How each group of tests did, by the first report."""
    for report in map(load_json, attempt.reports[:1]):
        groups = report.get(attempt.instance, report).get("tests_status") or {}
        for group, tests in groups.items():
            passed, failed = tests.get("success") or (), tests.get("failure") or ()
            if passed or failed:
                yield f"{group}: {len(passed):,} passed, {len(failed):,} failed"
                yield from (f"  {test}" for test in failed)


def _as_chat(message: Json) -> Json:
    """Models behind the Responses API are saved in that API's terms."""
    if message.get("type") == "function_call_output":
        return {"role": "tool", "tool_call_id": message["call_id"], "content": message["output"]}
    if "role" in message:
        return message
    output = message["output"]
    texts = [text_of(each["content"]) for each in output if each["type"] == "message"]
    calls = [{"id": e["call_id"], "function": e} for e in output if e["type"] == "function_call"]
    return {"role": "assistant", "content": "\n".join(texts), "tool_calls": calls}


def _with_commands(messages: list[Json]) -> Iterator[Json]:
    """Without tool calls, a reply's one fenced command is run, and the next turn is its output."""
    ran = False
    for message, following in pairwise([*messages, {}]):
        if ran:
            message, ran = {**message, "role": "tool"}, False
        elif message["role"] == "assistant" and not message.get("tool_calls"):
            actions = (message.get("extra") or {}).get("actions") or ()
            commands = [each["command"] for each in actions] or _COMMAND.findall(
                text_of(message.get("content"))
            )
            if len(commands) == 1:
                call = {"function": {"name": "bash", "arguments": {"command": commands[0]}}}
                message = {**message, "tool_calls": [call]}
                ran = following.get("role") in ("user", "exit")
        yield message
