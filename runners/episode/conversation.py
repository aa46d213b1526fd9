"""The turns of one attempt so far, and the events that hold them."""

from dataclasses import dataclass, field, replace

from evalledger.ledger.events import (
    AgentStopped,
    Outcome,
    PromptSent,
    ResponseReceived,
    ToolCalled,
    ToolDenied,
    ToolReturned,
)
from evalledger.ledger.format.streams import Stream
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.providers import Tool, ToolCall, ToolResult, Turn


@dataclass
class Conversation:
    """The turns of one attempt so far."""

    attempt: int
    system: str | None
    tools: tuple[Tool, ...]
    # The events and item turns that make up `turns`, for the next request to name.
    parts: tuple[str, ...]
    turns: list[Turn] = field(default_factory=list)
    steps: int = 0
    outcome: Outcome = "answered"

    @property
    def responses(self) -> list[str]:
        return [turn.text for turn in self.turns if turn.role == "assistant"]

    def add(self, turn: Turn, *parts: str) -> None:
        """Adds a turn, with the names of the events or item turns that hold it."""
        self.turns.append(turn)
        self.parts += parts


def read_conversation(stream: Stream, item: ResolvedItem, attempt: int) -> Conversation:
    """Reads an attempt's turns from its events, as graders see them. No model or tool is run."""
    talk = Conversation(attempt, item.system, (), ())
    unasked = {f"item:{index}": Turn("user", text) for index, text in enumerate(item.turns)}
    prompt, replied, call = "", 0, ToolCall("", "", {})
    for entry in stream.entries:
        event, part = entry.event, f"event:{entry.seq}"
        key = getattr(event, "call", event)
        # Judges and self-reports are on branches.
        if getattr(key, "attempt", None) != attempt or getattr(key, "branch", None):
            continue
        match event:
            case PromptSent():
                prompt = part
                talk.turns += [unasked.pop(name) for name in event.parts if name in unasked]
            case ResponseReceived() if not event.transient:
                replied, talk.parts, talk.outcome = len(talk.turns), (prompt, part), event.outcome
                talk.add(Turn("assistant", stream.require(entry, "reply")["text"]))
            case ToolCalled():
                call = ToolCall("", event.tool, stream.require(entry, "arguments"))
                turn = talk.turns[replied]
                talk.turns[replied] = replace(turn, calls=(*turn.calls, call))
            case ToolReturned() | ToolDenied():
                result = ToolResult(call, stream.require(entry, "output"))
                talk.add(Turn("tool", "", results=(result,)), part)
            case AgentStopped(cause="step_limit") if unasked and talk.turns[-1].role == "assistant":
                # The item's next turn was added, and the limit kept it from being sent.
                name = next(iter(unasked))
                talk.add(unasked[name], name)
    return talk
