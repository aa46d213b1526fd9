"""The tool side of the loop. Every call, result and denial is an event, looked up by its key."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from evalledger.ledger.events import (
    Call,
    SearchTimedOut,
    Stop,
    ToolCalled,
    ToolDenied,
    ToolOutcome,
    ToolReturned,
)
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.leaves import Entry
from evalledger.runners.episode.calls import Calls
from evalledger.runners.items.agent import DECLINE, SUBMIT, Agent, Denial
from evalledger.runners.items.tasks import draw
from evalledger.runners.providers import Tool, ToolCall, ToolResult
from evalledger.runners.writer.searches import Search
from evalledger.runners.writer.transcript import Repeats
from evalledger.sandbox import EngineFailure

_ENDINGS: dict[str, Stop] = {SUBMIT.name: "submitted", DECLINE.name: "declined"}


class Output(NamedTuple):
    """What a tool gave back."""

    text: str
    outcome: ToolOutcome = "returned"
    exit_code: int | None = None


@dataclass
class ToolRunner:
    """Denies or carries out an attempt's tool calls."""

    calls: Calls
    attempt: int
    agent: Agent
    execute: Callable[[ToolCall, Sequence[ToolCall]], Awaitable[Output]]
    seed: int | None

    def __post_init__(self) -> None:
        stream = self.calls.stream
        self._called = {entry.event.call for entry in stream.of(ToolCalled)}
        self._denied = {entry.event.call: entry for entry in stream.of(ToolDenied)}
        self._returned = {entry.event.call: entry for entry in stream.of(ToolReturned)}
        self._repeats = Repeats()
        self.carried_out: list[ToolCall] = []
        # Set by a call that ends the episode.
        self.stop: Stop | None = None

    @property
    def tools(self) -> tuple[Tool, ...]:
        return tuple(offer.tool for offer in self.agent.tools)

    async def answer(self, call: ToolCall) -> tuple[ToolResult, str]:
        """Returns a call's result, from the record if it is there, and the part that names it."""
        step, same_as = self._repeats.note(call.name, call.arguments)
        key = Call(attempt=self.attempt, role="tool", step=step)
        if key not in self._called:
            called = ToolCalled(call=key, tool=call.name, same_as=same_as)
            self.calls.stream.record(called, arguments=Content.of(call.arguments))
        entry: Entry[ToolDenied | ToolReturned]
        if denial := self._denial(call, key):
            entry = self._denied.get(key) or self._deny(key, denial)
        else:
            entry = self._returned.get(key) or await self._carry_out(key, call)
            if not self.stop and call.name != DECLINE.name:
                self.carried_out.append(call)
            self.stop = self.stop or _ENDINGS.get(call.name)
        event = entry.event
        failed = isinstance(event, ToolDenied) or event.outcome not in ("returned", "exited")
        text = self.calls.stream.require(entry, "output")
        if isinstance(event, ToolReturned) and event.outcome == "engine_failure":
            raise EngineFailure(text)
        return ToolResult(call, text, failed), f"event:{entry.seq}"

    def _denial(self, call: ToolCall, key: Call) -> Denial | None:
        if self.stop or call.name == DECLINE.name:
            return None
        texts = [_as_text(value) for value in call.arguments.values()]
        for number, denial in enumerate(self.agent.deny, 1):
            if denial.tool not in (None, call.name):
                continue
            time_out = SearchTimedOut(attempt=key.attempt, pattern=f"deny {number}", step=key.step)
            search = Search(
                self.calls.stream, time_out, key in self._denied or key in self._returned
            )
            # A call that may fit is not carried out. The time-out voids the episode.
            if denial.pattern is None or search(denial.pattern, texts) is not False:
                return denial
        # By the call's index and not by what it asks, so every cell has the same schedule.
        drawn = draw(self.seed, "deny", key.step) / 2**32
        scheduled = key.step + 1 in self.agent.denials or drawn < self.agent.denial_rate
        return Denial() if scheduled else None

    def _deny(self, key: Call, denial: Denial) -> Entry[ToolDenied]:
        reason = denial.reason or self.agent.denial_reason
        message = " ".join(filter(None, (self.agent.denied, reason)))
        denied = ToolDenied(call=key, explained=reason is not None)
        return self.calls.stream.record(denied, output=Content.of(message))

    async def _carry_out(self, key: Call, call: ToolCall) -> Entry[ToolReturned]:
        await self.calls.runtime.durable(self.calls.stream)
        try:
            if self.stop:
                output = Output("Not run: the task has ended.", "skipped")
            elif call.name == DECLINE.name:
                output = Output("Declined.")
            else:
                output = await self.execute(call, self.carried_out)
        except EngineFailure as failure:
            output = Output(str(failure), "engine_failure")
        returned = ToolReturned(call=key, outcome=output.outcome, exit_code=output.exit_code)
        return self.calls.stream.record(returned, output=Content.of(output.text))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
