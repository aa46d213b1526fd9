"""promptfoo's JSON output, versions 1 to 3. Each pair of a provider and a prompt is a run."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import ClaimRecorded
from evalledger.runners.files.json import json_lines, load_json
from evalledger.runners.intake.batch import Batch
from evalledger.runners.intake.json import Json, moment, name, number, plain
from evalledger.runners.intake.logs.chat import has_key, input_turn, outcome_of, text_of
from evalledger.runners.intake.logs.promptfoo_details import details_of
from evalledger.runners.intake.logs.promptfoo_grades import (
    grader_failed,
    metric_name,
    named_claims,
    named_scores,
)
from evalledger.runners.intake.source import InputTurn, Reply, SourceEpisode, SourceRun
from evalledger.runners.providers.credentials import is_named
from evalledger.runners.writer.stand_ins import origins_only, stand_in, without_credentials

KIND = "promptfoo"

_OPENING = re.compile(
    rb'(\xef\xbb\xbf)?\s*\{\s*("evalId"\s*:[^,]*,\s*)?("results"\s*:\s*\{\s*)?"version"\s*:\s*[0-9]+'
    rb'\s*,\s*("timestamp"\s*:[^,]*,\s*)?"(results|prompts)"\s*:\s*\['
)
_FAILED_ASSERTION, _RUN_ERROR = 1, 2
# Characters of a title that is taken for a name, and that are kept of a prompt and of a variable.
_MAX_TITLE, _PROMPT_KEPT, _VALUE_KEPT = 100, 200, 2000


class _Column(NamedTuple):
    position: int | None
    provider: str
    prompt: str


def recognises(path: Path, head: bytes) -> bool:
    """Whether the file is promptfoo's output."""
    return bool(_OPENING.match(head) or has_key(head, b"testPassCount") or _is_lines(path, head))


def _is_lines(path: Path, head: bytes) -> bool:
    """Results alone, a line each. Read as a table, every provider's would be one subject's."""
    keys = (rb'"promptIdx"\s*:', rb'"provider"\s*:\s*\{', rb'"prompt"\s*:\s*\{')
    return path.suffix.lower() == ".jsonl" and all(re.search(key, head) for key in keys)


def _load(path: Path) -> Any:
    if path.suffix.lower() == ".jsonl" and "promptIdx" in (lines := list(json_lines(path)))[0]:
        return {"version": 3, "results": lines}
    return load_json(path)


def read(path: Path, batch: Batch) -> Iterator[SourceRun]:
    """Yield a run for each pair of a provider and a prompt."""
    log = _load(path)
    summary = log["results"] if isinstance(log["results"], dict) else log
    if summary["version"] not in (1, 2, 3):
        raise BadInput(
            f"{path}: this is version {summary['version']} of promptfoo's output, and versions 1 "
            "to 3 are read. Save its scores as a table."
        )
    columns: dict[_Column, list[Json]] = defaultdict(list)
    for result in summary["results"]:
        columns[_column(result)].append(result)
    if not columns:
        raise BadInput(f"{path}: it holds no results. Export the evaluation again.")
    source = batch.source(path) | {"stats": summary.get("stats")}
    batch.say(f"{path}: {_totals(summary)}")
    for column, subject in _subjects(list(columns), path).items():
        stated = _stated(summary, column, path) or (_of_file(summary) if len(columns) == 1 else {})
        model = (columns[column][0].get("provider") or {}).get("id")
        title = str((log.get("config") or {}).get("description") or path.stem).strip()
        yield SourceRun(
            kind=KIND,
            where=str(path),
            source=source,
            battery=name(title) if len(title) <= _MAX_TITLE else stand_in("battery", title),
            subject=subject,
            model=name(_provider(model)) if model else None,
            occurred=moment(summary["timestamp"]) if summary.get("timestamp") else None,
            harness=f"promptfoo, {_prompt_name(column.prompt)}",
            claims=(*_claims(stated), *named_claims(stated, columns[column])),
            episodes=partial(_episodes, columns[column]),
        )


def _column(result: Json) -> _Column:
    provider = result.get("provider") or {}
    called = provider.get("label") or provider.get("id") or ""
    return _Column(result.get("promptIdx"), called, _label(result["prompt"]))


def _label(prompt: Json) -> str:
    return str(prompt.get("label") or prompt.get("display") or prompt["raw"])


def _prompt_name(label: str) -> str:
    """A label is text too: promptfoo makes one of the prompt itself unless it is given one."""
    return stand_in("prompt", label, " ".join(label.split())[:_PROMPT_KEPT])


def _provider(id: str) -> str:
    """An id may be an address or a command line, and either may hold a credential."""
    if command := re.match(r"(exec: *\S+)\s+\S", id):
        # Such as `exec:KEY=value program`.
        program = command[1].partition("=")[0]
        return f"{program} {stand_in('command', id, program)}"
    return without_credentials(id, paths_too=True)


def _subjects(columns: list[_Column], path: Path) -> dict[_Column, str]:
    several = len({column.prompt for column in columns}) > 1
    twins = Counter((_provider(column.provider), column.prompt) for column in columns)
    subjects = {}
    for column in sorted(columns, key=lambda each: (each.position or 0, *each[1:])):
        provider = _provider(column.provider)
        subject = provider or path.stem
        subject += f" / {_prompt_name(column.prompt)}" if several else ""
        # One provider may be listed twice, with different settings.
        subject += f" ({column.position})" if twins[provider, column.prompt] > 1 else ""
        subjects[column] = name(subject)
    return subjects


def _stated(summary: Json, column: _Column, path: Path) -> Json:
    """The file's own counts for a column."""
    heads = summary.get("prompts") or (summary.get("table") or {}).get("head", {}).get("prompts")
    heads = [head for head in heads or () if isinstance(head, dict)]
    if column.position is not None:
        found = heads[column.position : column.position + 1]
    else:
        found = [head for head in heads if (head.get("provider"), _label(head)) == column[1:]]
    if len(found) > 1:
        raise BadInput(
            f"{path}: two providers are called {origins_only(column.provider)!r}, and the results "
            "do not say which is which. Give each its own `label` in promptfoo, and run it again."
        )
    return (found[0].get("metrics") or {}) if found else {}


def _of_file(summary: Json) -> Json:
    stats = summary.get("stats") or {}
    names = {"testPassCount": "successes", "testFailCount": "failures", "testErrorCount": "errors"}
    return {ours: stats.get(theirs) for ours, theirs in names.items()}


def _count(stated: Json) -> int:
    return sum(stated.get(f"test{kind}Count") or 0 for kind in ("Pass", "Fail", "Error"))


def _totals(summary: Json) -> str:
    results, stated = summary["results"], _of_file(summary)
    passes = sum(result["success"] is True for result in results)
    text = f"{passes:,} of its {len(results):,} results passed"
    if _count(stated):
        text += f"; its own totals say {stated['testPassCount']:,} of {_count(stated):,}"
    unchecked = sum(
        (r.get("gradingResult") or {}).get("reason") == "No assertions" for r in results
    )
    if unchecked:
        text += f". {unchecked:,} had no assertion to fail"
    if ungraded := sum(grader_failed(result.get("gradingResult")) for result in results):
        text += f". {ungraded:,} had no verdict from a model grader, so not measured"
    return f"{text}."


def _claims(stated: Json) -> Iterator[ClaimRecorded]:
    for metric, key in (("pass", "testPassCount"), ("score", "score")):
        if (n := _count(stated)) and (total := number(stated.get(key))) is not None:
            yield ClaimRecorded(
                metric=metric, statistic="mean", value=total / n, n=n, percent=False
            )


def _episodes(results: list[Json]) -> Iterator[SourceEpisode]:
    seen: Counter[str] = Counter()
    for result in sorted(results, key=lambda each: each.get("testIdx") or 0):
        (item, definition), reply = _item(result), _reply(result)
        seen[item] += 1
        if not isinstance(result["success"], bool):
            raise ValueError("`success` is neither true nor false")
        scores: dict[str, Any] = {metric_name(k): v for k, v in named_scores(result).items()}
        scores |= {"pass": result["success"], "score": result.get("score")}
        ungraded = reply.outcome == "answered" and grader_failed(result.get("gradingResult"))
        yield SourceEpisode(
            item=item,
            definition=definition,
            repeat=seen[item],
            outcome="unknown" if ungraded else reply.outcome,
            transcript=(*_prompt(text_of(result["prompt"].get("raw"))), reply),
            checks={KIND: {k: n for k, v in scores.items() if (n := number(v)) is not None}},
            details=details_of(result, KIND),
        )


def _item(result: Json) -> tuple[str, Json]:
    """By what the test is, since each repeat has an index of its own."""
    test = result.get("testCase") or {}
    variables = test.get("vars") or result.get("vars") or {}
    given = {key: value for key, value in variables.items() if not key.startswith("__")}
    assertions, description = test.get("assert") or [], test.get("description")
    digest = hashlib.sha256(json.dumps([given, assertions], sort_keys=True).encode()).hexdigest()
    # A grader's settings are left out, so the digest is what tells two tests apart.
    checks = [{key: each[key] for key in ("type", "value") if key in each} for each in assertions]
    parts = {"description": description, "vars": _excerpt(plain(given))}
    parts |= {"assert": _excerpt(plain(checks)), "digest": digest}
    return f"{description or 'test'} #{digest[:12]}", {k: v for k, v in parts.items() if v}


def _excerpt(value: Any) -> Any:
    """Enough to know a test by. Its variables may also fill in a provider's address or key."""
    if isinstance(value, dict):
        return {k: "[not recorded]" if is_named(k) else _excerpt(v) for k, v in value.items()}
    if isinstance(value, list):
        return list(map(_excerpt, value))
    return origins_only(value[:_VALUE_KEPT]) if isinstance(value, str) else value


def _prompt(raw: str) -> tuple[InputTurn, ...]:
    with suppress(ValueError, RecursionError):
        messages = json.loads(raw)
        if isinstance(messages, list) and all(
            isinstance(m, dict) and "role" in m for m in messages
        ):
            return tuple(map(input_turn, messages))
    return (InputTurn("user", raw),)


def _reply(result: Json) -> Reply:
    response, reason = result.get("response") or {}, result.get("failureReason")
    text, finish = text_of(response.get("output")), response.get("finishReason")
    # A failed assertion fills `error` too, so that field alone says nothing.
    graded = result["success"] or reason == _FAILED_ASSERTION or result.get("gradingResult")
    unanswered = response.get("error") or response.get("output") is None
    if reason == _RUN_ERROR or (unanswered and not graded):
        error = text_of(result.get("error") or response.get("error"))
        return Reply(text, "error", origins_only(error) or None)
    usage = response.get("tokenUsage") or {}
    return Reply(
        text,
        outcome_of(text, finish),
        finish=finish,
        tokens_in=usage.get("prompt"),
        tokens_out=usage.get("completion"),
        cost=number(response.get("cost")),
    )
