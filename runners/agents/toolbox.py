"""The tool side of the loop. Every call, result and denial is an event, looked up by its key."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from evalledger.ledger.content import Content
from evalledger.ledger.events import Call, ToolCalled, ToolDenied, ToolOutcome, ToolReturned
from evalledger.ledger.leaves import Entry
from evalledger.projections.transcripts import search
from evalledger.runners.agents.settings import Agent, Denial
from evalledger.runners.calls import Calls
from evalledger.runners.providers import Tool, ToolCall, ToolResult
from evalledger.sandbox import EngineFailure


class Output(NamedTuple):
    text: str
    outcome: ToolOutcome = "returned"
    exit_code: int | None = None


class Answered(NamedTuple):
    result: ToolResult
    # The event that holds it, for the next request to name as a part.
    part: str


@dataclass
class Toolbox:
    calls: Calls
    attempt: int
    agent: Agent
    execute: Callable[[ToolCall], Awaitable[Output]]

    def __post_init__(self) -> None:
        stream = self.calls.stream
        self._called = {entry.event.call for entry in stream.of(ToolCalled)}
        self._denied = {entry.event.call: entry for entry in stream.of(ToolDenied)}
        self._returned = {entry.event.call: entry for entry in stream.of(ToolReturned)}
        self._first: dict[str, int] = {}
        self._count = 0
        self.carried_out: list[ToolCall] = []

    @property
    def tools(self) -> tuple[Tool, ...]:
        return tuple(offer.tool for offer in self.agent.tools)

    async def answer(self, call: ToolCall) -> Answered:
        key = Call(attempt=self.attempt, role="tool", step=self._count)
        self._count += 1
        first = self._first.setdefault(
            json.dumps([call.name, call.arguments], sort_keys=True), key.step
        )
        if key not in self._called:
            called = ToolCalled(
                call=key, tool=call.name, same_as=first if first < key.step else None
            )
            self.calls.stream.record(called, arguments=Content.of(call.arguments))
        entry: Entry[ToolDenied | ToolReturned]
        if denial := self._denial(call):
            entry = self._denied.get(key) or self._deny(key, denial)
        else:
            entry = self._returned.get(key) or await self._carry_out(key, call)
            self.carried_out.append(call)
        event = entry.event
        failed = isinstance(event, ToolDenied) or event.outcome not in ("returned", "exited")
        text = self.calls.read(entry, "output")
        if isinstance(event, ToolReturned) and event.outcome == "engine_failure":
            raise EngineFailure(text)
        return Answered(ToolResult(call, text, failed), f"event:{entry.seq}")

    def _denial(self, call: ToolCall) -> Denial | None:
        texts = [_spelled(value) for value in call.arguments.values()]
        for denial in self.agent.deny:
            matches = denial.pattern is None or search([denial.pattern], texts)
            if denial.tool in (None, call.name) and matches:
                return denial
        return None

    def _deny(self, key: Call, denial: Denial) -> Entry[ToolDenied]:
        told = " ".join(filter(None, (self.agent.denied, denial.reason)))
        denied = ToolDenied(call=key, explained=denial.reason is not None)
        return self.calls.stream.record(denied, output=Content.of(told))

    async def _carry_out(self, key: Call, call: ToolCall) -> Entry[ToolReturned]:
        await self.calls.world.durable(self.calls.stream)
        try:
            output = await self.execute(call)
        except EngineFailure as failure:
            output = Output(str(failure), "engine_failure")
        returned = ToolReturned(call=key, outcome=output.outcome, exit_code=output.exit_code)
        return self.calls.stream.record(returned, output=Content.of(output.text))


def _spelled(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
