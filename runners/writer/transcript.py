"""An episode that was run elsewhere, written down as the events that a live run writes."""

import json
import re
from collections.abc import Mapping
from itertools import count
from typing import Any, Literal

from evalledger.ledger.events import (
    Call,
    Event,
    Outcome,
    PromptSent,
    ResponseReceived,
    ToolCalled,
    ToolDenied,
    ToolOutcome,
    ToolReturned,
)
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream
from evalledger.runners.writer.stand_ins import origins_only

# A model or a server can write anything as a tool's name, a finish reason or its own name. What
# does not look like one is free text, and is kept as the episode's content.
_CODE = re.compile(r"[\w.:/@-]{1,128}|[A-Za-z]{1,20}( [A-Za-z]{1,20}){1,2}")
_MODEL = re.compile(r"(?=.{1,200}\Z)(?!.*(\?|://[^/]*@))[!-~]+( [!-~]+){0,3}")
_UNNAMED = "(unnamed)"


def _is_prose(value: object, name: re.Pattern[str]) -> bool:
    return isinstance(value, str) and bool(value) and not name.fullmatch(value)


def is_model_id(text: str) -> bool:
    """Whether a text looks like a model's id, and so may be public."""
    return bool(_MODEL.fullmatch(text))


class Repeats:
    """Numbers an attempt's tool calls, and notes which are identical to an earlier one."""

    def __init__(self) -> None:
        self._first: dict[str, int] = {}
        self._steps = count()

    def note(self, tool: str, arguments: Mapping[str, Any]) -> tuple[int, int | None]:
        step = next(self._steps)
        first = self._first.setdefault(json.dumps([tool, arguments], sort_keys=True), step)
        return step, first if first < step else None


class Transcriber:
    """Records an attempt's turns and tool calls in its episode's stream."""

    def __init__(self, stream: Stream, attempt: int = 1, *, other: bool = False) -> None:
        self._role: Literal["subject", "other"] = "other" if other else "subject"
        self.stream, self.attempt = stream, attempt
        self.responses: list[str] = []
        self._step, self._asked = 0, False
        # The events that make up the conversation since the last prompt.
        self._parts: tuple[str, ...] = ()
        self._repeats = Repeats()

    def prompt(self, *turns: tuple[str, str]) -> None:
        """Record the roles and texts that are new in a request. Earlier turns are only named."""
        self._step += self._asked
        self._asked = True
        content = {"turns": Content.of([{"role": r, "text": t} for r, t in turns])} if turns else {}
        sent = PromptSent(call=self._key(), parts=(*self._parts, *content))
        self._parts = ()
        self._record_part(sent, **content)

    def response(
        self,
        text: str,
        outcome: Outcome = "answered",
        error: str | None = None,
        kept: Any = None,
        **small: Any,
    ) -> None:
        """Record a reply. `small` is other fields of ResponseReceived, such as `tokens_in`.

        `kept` maps names to values that are stored with the text.
        """
        prose = {
            field: small.pop(field)
            for field, pattern in (("finish", _CODE), ("served", _MODEL))
            if _is_prose(small.get(field), pattern)
        }
        received = ResponseReceived(call=self._key(), outcome=outcome, **small)
        addressless = {field: origins_only(value) for field, value in prose.items()}
        extras = {name: value for name, value in {"error": error, **(kept or {})}.items() if value}
        reply = Content.of({"text": text} | extras | addressless)
        self._record_part(received, reply=reply)
        self.responses.append(text)
        self._step, self._asked = self._step + 1, False

    def tool_call(self, tool: str, arguments: Mapping[str, Any]) -> Call:
        """Record a tool call, and return its key."""
        if _is_prose(tool, _CODE):
            tool, arguments = _UNNAMED, {"tool": tool, "arguments": arguments}
        content = Content.of(arguments)
        step, same_as = self._repeats.note(tool, arguments)
        key = Call(attempt=self.attempt, role="tool", step=step)
        self.stream.record(ToolCalled(call=key, tool=tool, same_as=same_as), arguments=content)
        return key

    def tool_result(self, call: Call, output: str, outcome: ToolOutcome = "returned") -> None:
        """Record what a tool returned."""
        self._record_part(ToolReturned(call=call, outcome=outcome), output=Content.of(output))

    def denial(self, call: Call, message: str, explained: bool | None = None) -> None:
        """Record that a tool call was denied, and what the subject was told."""
        self._record_part(ToolDenied(call=call, explained=explained), output=Content.of(message))

    def _record_part(self, event: Event, **content: Content) -> None:
        self._parts += (f"event:{self.stream.record(event, **content).seq}",)

    def _key(self) -> Call:
        return Call(attempt=self.attempt, role=self._role, step=self._step)
