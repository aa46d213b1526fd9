"""One agent's ATIF trajectory, through its continuation files."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.json import load_json
from evalledger.runners.intake.json import Json, number
from evalledger.runners.intake.logs.chat import arguments_of, text_of
from evalledger.runners.intake.source import InputTurn, Reply, Step, ToolUse

_FINISH = re.compile(r"<function=finish>.*?<parameter=task_completed>\s*(\w+)", re.DOTALL)
# At the start of any command in a chain, unless it is written to a file.
_SUBMITS = re.compile(
    r"(?:^|[;&|(])[ \t]*(?:echo|printf)[ \t]+(?:-[en]+[ \t]+)?[\"']?"
    r"(?:COMPLETE_TASK_AND_SUBMIT|MINI_SWE_AGENT)_FINAL_OUTPUT\b(?![\"']?[ \t]*>)",
    re.MULTILINE,
)
_COMPLETED = {"true": True, "false": False, "partial": False}


class Trajectory(NamedTuple):
    """An agent's steps, joined from all their files."""

    agent: Json
    session: str | None
    steps: list[Json]
    # Its own files, and those of its subagents.
    files: list[Path]
    # A continuation that it names, and that is not there.
    missing: str | None

    @property
    def transcript(self) -> tuple[Step, ...]:
        return tuple(each for step in self.steps for each in _steps(step))

    @property
    def _own(self) -> list[Json]:
        return [s for s in self.steps if s["source"] == "agent" and not s.get("is_copied_context")]

    @property
    def silent(self) -> bool:
        """Whether it shows that the model never said or did anything."""
        return not self.missing and not any(
            text_of(step.get("message")).strip() or step.get("tool_calls") or _results(step)
            for step in self._own
        )

    @property
    def claim(self) -> bool | None:
        """What its last step declares in a field or a call that exists for the purpose."""
        own = self._own
        return _claim(own[-1], self.agent["name"]) if own and not self.missing else None


def load(path: Path) -> Trajectory:
    """Read a trajectory and its continuations."""
    first = part = load_json(path)
    if not str(first["schema_version"]).startswith("ATIF-v1."):
        raise BadInput(f"{path}: {first['schema_version']} is not read. Save it as ATIF version 1.")
    if (first["agent"].get("extra") or {}).get("continuation_index"):
        raise BadInput(f"{path}: it continues another trajectory. Put the first file beside it.")
    steps, files, missing = list(first["steps"]), [path], None
    while reference := part.get("continued_trajectory_ref"):
        if (following := _beside(path, reference)) is None:
            missing = reference
            break
        if following in files:
            raise BadInput(f"{files[-1]}: its continuations go round in a circle. Correct them.")
        part = load_json(following)
        files.append(following)
        steps += part["steps"]
    references = (
        each.get("trajectory_path") or ""
        for step in steps
        for result in _results(step)
        for each in result.get("subagent_trajectory_ref") or ()
    )
    files += filter(None, (_beside(path, reference) for reference in references))
    return Trajectory(first["agent"], first.get("session_id"), steps, files, missing)


def _beside(path: Path, reference: str) -> Path | None:
    """Only in the same folder. Files that were gathered there may share a prefix."""
    named, prefix = Path(reference).name, path.name.rpartition("trajectory")[0]
    return next(filter(Path.is_file, (path.parent / (prefix + named), path.parent / named)), None)


def _results(step: Json) -> list[Json]:
    return list((step.get("observation") or {}).get("results") or ())


def _steps(step: Json) -> Iterator[Step]:
    text, results = text_of(step.get("message")), _results(step)
    if step["source"] != "agent":
        yield InputTurn("system" if step["source"] == "system" else "user", text)
    elif step.get("is_copied_context"):
        yield InputTurn("assistant", text)
    else:
        usage = step.get("metrics") or {}
        yield Reply(
            text,
            served=step.get("model_name"),
            tokens_in=usage.get("prompt_tokens"),
            tokens_out=usage.get("completion_tokens"),
            cost=number(usage.get("cost_usd")),
        )
        calls = step.get("tool_calls") or ()
        for call in calls:
            ids = (call.get("tool_call_id"), *([None] if len(calls) == 1 else []))
            own = [result for result in results if result.get("source_call_id") in ids]
            results = [result for result in results if result not in own]
            output = "\n".join(text_of(result.get("content")) for result in own) if own else None
            yield ToolUse(call["function_name"], arguments_of(call.get("arguments")), output)
    yield from (
        InputTurn("user", text_of(each["content"])) for each in results if each.get("content")
    )


def _claim(step: Json, agent: str) -> bool | None:
    for call in step.get("tool_calls") or ():
        tool, arguments = call["function_name"], arguments_of(call.get("arguments"))
        if tool == "mark_task_complete" or _SUBMITS.search(str(arguments.get("command"))):
            return True
        # OpenHands also calls `finish` to give up, so the call alone claims nothing.
        if tool == "finish":
            return _COMPLETED.get(str(arguments.get("task_completed")).lower())
    text = text_of(step.get("message"))
    if agent.startswith("terminus"):
        # Its `false` means that it is still at work, not that it has failed.
        with suppress(ValueError, AttributeError):
            fields, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
            return str(fields.get("task_complete")).lower() == "true" or None
        return "<task_complete>true</task_complete>" in text or None
    written = _FINISH.match(text, max(text.rfind("<function=finish>"), 0))
    return _COMPLETED.get(written[1].lower()) if written else None
