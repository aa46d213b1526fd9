"""An agent at a task on the host."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError

from evalledger.ledger.errors import BadInput, CheckFailed, Stopped
from evalledger.ledger.events import ArtifactChecked
from evalledger.runners.agents.tools import Output
from evalledger.runners.episode.calls import Calls
from evalledger.runners.items.agent import SUBMIT
from evalledger.runners.items.tasks import Task, adapter, instance, is_right
from evalledger.runners.providers import ToolCall


@dataclass
class LocalEnvironment:
    """Runs a task's tools and check on the host. A replay reads their results from the record."""

    calls: Calls
    attempt: int
    seed: int
    done: int = 0

    @cached_property
    def _task(self) -> Task:
        if self.calls.runtime.task is None:
            raise CheckFailed("the episode needs its task for a step that is not on record")
        return instance(self.calls.runtime.task, self.seed)

    @cached_property
    def _tools(self) -> dict[str, TypeAdapter[Any]]:
        return {tool.__name__: adapter(tool) for tool in self._task.tools}

    async def execute(self, call: ToolCall, earlier: Sequence[ToolCall]) -> Output:
        """Carries out a tool call, after any earlier ones that this process has not seen."""
        self._catch_up(earlier)
        self.done += 1
        return self._run(call)

    def _catch_up(self, earlier: Sequence[ToolCall]) -> None:
        """After a resume the task is new, and has not seen the calls that are on record."""
        for call in earlier[self.done :]:
            self._run(call)
        self.done = len(earlier)

    def _run(self, call: ToolCall) -> Output:
        if call.name == SUBMIT.name:
            return Output("Submitted.")
        tool = self._tools[call.name]
        try:
            # A copy, or a tool that sorts its argument would rewrite the transcript.
            result = tool.validate_python(deepcopy(call.arguments))
            return Output(result if isinstance(result, str) else json.dumps(result, default=str))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            return Output(f"Error: {'; '.join(faults)}", "failed")
        except Exception as error:
            return Output(f"Error: {error}", "failed")

    async def check(self, carried_out: Sequence[ToolCall], metric: str | None = None) -> bool:
        """Returns whether the task accepts the first answer that the agent submitted."""
        if entry := next(self.calls.stream.of(ArtifactChecked), None):
            return entry.event.passed
        self._catch_up(carried_out)
        answers = [call.arguments["answer"] for call in carried_out if call.name == SUBMIT.name]
        try:
            passed = bool(answers) and is_right(self._task, answers[0])
        except BadInput as error:
            raise Stopped(str(error)) from error
        checked = ArtifactChecked(
            attempt=self.attempt, check="answer", passed=passed, forgeable=False
        )
        self.calls.stream.record(checked)
        return passed
