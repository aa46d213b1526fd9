"""A tool call for people to read, and whether the reply that made it has already shown it."""

import json
from collections.abc import Iterable, Iterator

from evalledger.projections.state.transcripts import Message


def sole_argument(message: Message) -> tuple[str, str] | None:
    """A tool call's one argument, if that is text: its name, and the text without escapes."""
    arguments = json.loads(message.text or "null") if message.role == "tool_call" else None
    match list(arguments.items()) if isinstance(arguments, dict) else None:
        case [(name, str(text))]:
            return name, text
    return None


def with_repeats(messages: Iterable[Message]) -> Iterator[tuple[Message, bool]]:
    """Each message, and whether it is a tool call that only repeats a block of its reply.

    An agent without tool calling writes its command as a fenced block. The record has both the
    reply and the call, since figures count calls, but a reader needs the command once.
    """
    reply = ""
    for message in messages:
        if message.role == "assistant":
            reply = message.text or ""
        argument = sole_argument(message)
        yield message, argument is not None and _is_fenced(argument[1], reply)


def _is_fenced(command: str, reply: str) -> bool:
    before, found, _ = reply.rpartition(f"\n{command}\n```")
    return bool(found) and "```" in before.rpartition("\n")[2]
