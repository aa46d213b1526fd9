"""An agent at a task on the host."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from evalledger.ledger.errors import CheckFailed, Stopped
from evalledger.ledger.events import ArtifactChecked
from evalledger.runners.agents.settings import SUBMIT
from evalledger.runners.agents.tasks import Task, instance
from evalledger.runners.agents.toolbox import Output
from evalledger.runners.playing.calls import Calls
from evalledger.runners.providers import ToolCall


@dataclass
class Errand:
    """Results are taken from the record if they are there, so a replay runs none of the task."""

    calls: Calls
    attempt: int
    seed: int
    done: int = 0

    @cached_property
    def _task(self) -> Task:
        if self.calls.world.task is None:
            raise CheckFailed("the episode needs its task for a step that is not on record")
        return instance(self.calls.world.task, self.seed)

    async def execute(self, call: ToolCall, earlier: Sequence[ToolCall]) -> Output:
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
        tool = next(tool for tool in self._task.tools if tool.__name__ == call.name)
        try:
            # A copy, or a tool that sorts its argument would rewrite the transcript.
            result = tool(**deepcopy(call.arguments))
            return Output(result if isinstance(result, str) else json.dumps(result, default=str))
        except Exception as error:
            return Output(f"Error: {error}", "failed")

    def check(self, carried_out: Sequence[ToolCall]) -> bool:
        for entry in self.calls.stream.of(ArtifactChecked):
            return entry.event.passed
        self._catch_up(carried_out)
        answers = [call.arguments["answer"] for call in carried_out if call.name == SUBMIT.name]
        task = self._task
        try:
            passed = bool(answers and task.check(answers[0]))
        except Exception as error:
            raise Stopped(f"The task's check fails on {answers[0][:80]!r}: {error!r}") from error
        checked = ArtifactChecked(
            attempt=self.attempt, check="answer", passed=passed, forgeable=False
        )
        self.calls.stream.record(checked)
        return passed
