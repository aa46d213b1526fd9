"""Lists of OpenAI-style conversations with a reward, as tau-bench saves them."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from evalledger.runners.files.json import load_json
from evalledger.runners.intake.batch import Batch
from evalledger.runners.intake.details import details
from evalledger.runners.intake.json import Json, name, number
from evalledger.runners.intake.logs.chat import text_of, transcript
from evalledger.runners.intake.source import Reply, SourceEpisode, SourceRun, Step, ToolUse

KIND = "tau-bench"

_LIST = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*\{")
_POLICY = re.compile(r"\s*# (Airline|Retail) Agent Policy", re.IGNORECASE)
_CHECKPOINT = re.compile(r"(tool-calling|act|react|few-shot)-(.+)-([0-9]+\.[0-9]+)_range_")
# tau-bench's own test of success.
_TOLERANCE = 1e-6


def recognises(path: Path, head: bytes) -> bool:
    """Whether the file is a list of conversations with rewards."""
    conversation = re.search(rb'"(traj|messages)"\s*:\s*\[', head)
    return bool(_LIST.match(head) and conversation and re.search(rb'"(reward|task_id)"', head))


def read(path: Path, batch: Batch) -> Iterator[SourceRun]:
    """Yield the file's one run."""
    records = load_json(path)
    openings = (text_of(m.get("content")) for each in records for m in _messages(each)[:1])
    domain = next((match[1].lower() for text in openings if (match := _POLICY.match(text))), None)
    # The file says what was run only in its name.
    named = _CHECKPOINT.match(path.stem)
    yield SourceRun(
        kind=KIND,
        where=str(path),
        source=batch.source(path),
        battery=f"tau-bench {domain}" if domain else name(path.stem),
        subject=name(named[2] if named else path.stem.removesuffix(f"-{domain}")),
        label=name(path.stem) if named else None,
        model=name(named[2]) if named else None,
        harness=f"tau-bench {named[1]}" if named else None,
        temperature=float(named[3]) if named else None,
        metrics=("reward",),
        episodes=partial(_episodes, records),
    )


def _messages(record: Json) -> list[Json]:
    return list(record["traj" if "traj" in record else "messages"] or ())


def _episodes(records: list[Json]) -> Iterator[SourceEpisode]:
    seen: Counter[str] = Counter()
    for position, record in enumerate(records, 1):
        item = str(record.get("task_id", record.get("id", position)))
        seen[item] += 1
        if isinstance(record["reward"], str | list | dict):
            raise ValueError(f"the reward of task {item} is not a number")
        reward = number(record["reward"])
        steps = tuple(map(_marked, transcript(_messages(record))))
        # After an exception, tau-bench writes a reward of 0 that nothing was checked for.
        if error := (info := record.get("info") or {}).get("error"):
            steps += (Reply("", "error", str(error)),)
        checked = (info.get("reward_info") or {}).get("info") or None
        yield SourceEpisode(
            item=item,
            repeat=record.get("trial", seen[item]),
            outcome="error" if error else "answered",
            transcript=steps,
            checks={} if reward is None else {KIND: {"reward": reward}},
            verified=None if error or reward is None else reward >= 1 - _TOLERANCE,
            details=details(fields=info.get("task"), explanations={KIND: checked}),
        )


def _marked(step: Step) -> Step:
    if isinstance(step, ToolUse) and (step.output or "").startswith("Error"):
        return step._replace(outcome="failed")
    return step
