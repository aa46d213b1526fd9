"""A list of chat messages as an item: a system prompt, earlier turns, and the turn to answer."""

from typing import Any, Literal

from pydantic import Field

from evalledger.ledger.events import Fact
from evalledger.runners.items.agent import Text

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "ai"), "assistant"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")
# OpenAI's keys, and ShareGPT's.
_KEYS = {"role", "content", "from", "value"}


class ChatMessage(Fact):
    """One message of an item that is a chat."""

    role: Literal["system", "user", "assistant"] = Field(description="The last is the user's.")
    content: Text = Field(description="What is said.")


class GivenTurn(Fact):
    """A turn that is sent as it is written, and is never graded."""

    role: Literal["user", "assistant"] = Field(description="Who is taken to have said it.")
    text: Text = Field(description="What is said.")


def read_chat(messages: object) -> dict[str, Any]:
    """Returns an item's `system`, `history` and `turns`, or raises ValueError."""
    if not isinstance(messages, list | tuple) or not messages:
        raise ValueError("a prompt is a text, or a list of messages with a `role` and `content`")
    said = [_message(each, number) for number, each in enumerate(messages, 1)]
    if said[-1][0] != "user":
        raise ValueError(
            f"the last message is the {said[-1][0]}'s, so there is nothing to answer. End with the "
            "user's, and give a right answer as `target`"
        )
    start = next(n for n, (role, _) in enumerate(said) if role != "system")
    if any(role == "system" for role, _ in said[start:]):
        raise ValueError("a system message can be sent only before all others")
    parts = {
        "system": "\n\n".join(text for _, text in said[:start]),
        "history": [{"role": role, "text": text} for role, text in said[start:-1]],
        "turns": [said[-1][1]],
    }
    return {name: part for name, part in parts.items() if part}


def _message(given: object, number: int) -> tuple[str, str]:
    if not isinstance(given, dict):
        raise ValueError(f"message {number} needs a `role` and `content`")
    named = given.get("role", given.get("from"))
    if (role := _ROLES.get(str(named).lower())) is None:
        raise ValueError(
            f"message {number} has the role {named!r:.40}. Only system, user and assistant "
            "messages can be sent"
        )
    if others := [key for key in given if key not in _KEYS and given[key]]:
        raise ValueError(f"message {number} has {others[0]!r:.40}, which cannot be sent")
    content = given.get("content", given.get("value"))
    if isinstance(content, list):
        content = "\n".join(_text_of(part, number) for part in content)
    if not isinstance(content, str) or not content.strip():
        raise ValueError(f"message {number} has no text as its `content`")
    return role, content


def _text_of(part: object, number: int) -> str:
    if isinstance(part, str):
        return part
    kind = part.get("type", next(iter(part), None)) if isinstance(part, dict) else None
    if isinstance(part, dict) and kind in _TEXT_PARTS and isinstance(part.get("text"), str):
        return str(part["text"])
    raise ValueError(f"message {number} has a part of the type {kind!r:.40}. Only text can be sent")
