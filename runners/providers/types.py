"""What goes to a model and what comes back, in terms that belong to no one API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from evalledger.ledger.events import Outcome as Outcome


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool that a model may call."""

    name: str
    description: str
    parameters: Mapping[str, Any]  # The JSON Schema of its arguments.


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's call to a tool."""

    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a tool call gave back."""

    call: ToolCall
    text: str
    failed: bool = False  # Not every API can say so: let the text say it too.


@dataclass(frozen=True, slots=True)
class Turn:
    """One message of a conversation."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    native: Any = None  # The assistant's message as received, echoed in place of text and calls.
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()  # Of a tool turn: one for each call of the turn before.


@dataclass(frozen=True, slots=True)
class Request:
    """Everything that a model is asked in one call."""

    turns: tuple[Turn, ...]
    system: str | None = None  # Follows the model's own system prompt.
    schema: Mapping[str, Any] | None = None  # The JSON Schema that the reply should fit.
    tools: tuple[Tool, ...] = ()
    may_call: bool = True  # If not, `tools` are those of earlier turns, and none is on offer.
    conversation: str | None = None  # Its id, for an agent that keeps the history itself.

    @property
    def offered(self) -> tuple[Tool, ...]:
        return self.tools if self.may_call else ()

    @property
    def texts(self) -> list[str]:
        """What the model is given to read, apart from tools and calls to them."""
        results = (result.text for turn in self.turns for result in turn.results)
        return [self.system or "", *(turn.text for turn in self.turns), *results]


@dataclass(frozen=True, slots=True)
class CallContext:
    """Which call this is. Scripts read it; it is never sent."""

    item: str
    repeat: int  # From 1.
    step: int  # The turn's index, from 0.
    tries: int  # Earlier tries of this call.
    seed: int
    branch: str | None = None
    condition: str | None = None


@dataclass(frozen=True, slots=True)
class RawResponse:
    """What one try brought back, with credentials removed."""

    status: int | None
    body: bytes  # After a fault, its detail.
    headers: Mapping[str, str] = field(default_factory=dict)  # Those that bear on retries.
    fault: str | None = None  # connect, timeout, reset, too_large, encoding, start, exit, silent.


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens as the provider counted them. `input` includes `cached`."""

    input: int | None = None
    output: int | None = None
    cached: int | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    """What a response amounts to: its outcome, its text, and whether to try again."""

    outcome: Outcome
    text: str = ""  # What a user would see; for `refused`, the refusal.
    finish: str | None = None  # The provider's finish reason or error code, or our fault code.
    served: str | None = None  # The model that the provider says answered.
    usage: Usage = Usage()
    error: str | None = None  # For people: why there is no answer.
    retry: bool = False  # Another try may do better.
    halt: str | None = None  # Why the run should stop, once any retries are spent, and the cure.
    wait: float | None = None  # Seconds that the provider asked us to wait.
    native: Any = None
    calls: tuple[ToolCall, ...] = ()  # Only an `answered` reply has any.
