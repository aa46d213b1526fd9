"""The turns of one attempt so far, and the events that hold them."""

from dataclasses import dataclass, field, replace
from typing import Any, cast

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
from evalledger.projections.state.transcripts import GIVEN
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.providers import Request, Tool, ToolCall, ToolResult, Turn

# Judges' requests hold this, so old runs replay only while it stays as it is.
_NOT_THE_SUBJECTS = "[Part of the test, and not written by the assistant. Do not grade this turn.]"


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
    # What is sent first. Graders see no example, and `turns` starts with `history`, marked.
    examples: tuple[Turn, ...] = ()
    history: tuple[Turn, ...] = ()

    @property
    def sent(self) -> tuple[Turn, ...]:
        return (*self.examples, *self.history, *self.turns[len(self.history) :])

    @property
    def responses(self) -> list[str]:
        return [turn.text for turn in self.turns if turn.role == "assistant"]

    def add(self, turn: Turn, *parts: str) -> None:
        """Adds a turn, with the names of the events or item turns that hold it."""
        self.turns.append(turn)
        self.parts += parts


def open_conversation(
    item: ResolvedItem, attempt: int, tools: tuple[Tool, ...] = (), parts: tuple[str, ...] = ()
) -> Conversation:
    """Starts an attempt with all that comes before the item's first turn."""
    examples = tuple(Turn(turn.role, turn.text) for turn in item.examples)
    history = tuple(Turn(turn.role, turn.text) for turn in item.history)
    parts += ("examples",) * bool(examples) + ("history",) * bool(history)
    turns = [turn if turn.role == "user" else _marked(turn) for turn in history]
    return Conversation(
        attempt, item.system, tools, parts, turns, examples=examples, history=history
    )


def _marked(turn: Turn) -> Turn:
    """Under a role of its own, so that no grader takes it for a response. It is never sent so."""
    return Turn(cast(Any, GIVEN), f"{_NOT_THE_SUBJECTS}\n{turn.text}")


def as_it_was_sent(turn: Turn) -> Turn:
    """Undoes `_marked`, for a Python scorer, which knows only the usual roles."""
    if str(turn.role) != GIVEN:
        return turn
    return Turn("assistant", turn.text.removeprefix(f"{_NOT_THE_SUBJECTS}\n"))


def _add_imported(talk: Conversation, role: str, text: str) -> None:
    if role == "system":
        talk.system = "\n\n".join(filter(None, (talk.system, text)))
    else:
        talk.add(_marked(Turn("assistant", text)) if role == "assistant" else Turn("user", text))


def first_request(item: ResolvedItem) -> Request:
    """Returns the request with which an item's episode starts."""
    tools = tuple(offer.tool for offer in item.agent.tools) if item.agent else ()
    turns = (*open_conversation(item, 1).sent, Turn("user", item.turns[0]))
    return Request(turns, item.system, tools=tools)


def read_conversation(stream: Stream, item: ResolvedItem, attempt: int) -> Conversation:
    """Reads an attempt's turns from its events, as graders see them. No model or tool is run."""
    talk = open_conversation(item, attempt)
    unasked = {f"item:{index}": Turn("user", text) for index, text in enumerate(item.turns)}
    prompt, call = "", ToolCall("", "", {})
    replied: int | None = None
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
                for given in stream.require(entry, "turns") if "turns" in event.parts else ():
                    _add_imported(talk, given["role"], given["text"])
            case ResponseReceived() if not event.transient:
                replied, talk.parts, talk.outcome = len(talk.turns), (prompt, part), event.outcome
                talk.add(Turn("assistant", stream.require(entry, "reply")["text"]))
            case ToolCalled():
                call = ToolCall("", event.tool, stream.require(entry, "arguments"))
                if replied is None:  # A source may hold a call without the reply that made it.
                    replied = len(talk.turns)
                    talk.add(Turn("assistant", ""))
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
