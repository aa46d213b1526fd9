"""The turns of one attempt so far, and the events that hold them."""

from dataclasses import dataclass, field

from evalledger.ledger.events import Outcome
from evalledger.runners.providers import Tool, Turn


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
