"""What several formats share, chiefly OpenAI-style messages as a transcript."""

import json
import re
from collections.abc import Iterable
from typing import Any

from evalledger.ledger.events import Outcome
from evalledger.runners.intake.json import Json
from evalledger.runners.intake.source import InputTurn, Reply, Step, ToolUse

_ENDINGS: dict[str | None, Outcome] = {"length": "truncated", "content_filter": "blocked"}


def has_key(head: bytes, pattern: bytes) -> bool:
    """Whether a JSON object has such a key. A JSON Lines table may have any column."""
    one_object = re.match(rb"(\xef\xbb\xbf)?\s*\{", head) and not re.search(rb"\}\s*\n\{", head)
    return bool(one_object and re.search(rb'"(%s)"\s*:' % pattern, head))


def text_of(content: Any) -> str:
    """Text as it is, a list of parts joined, and anything else as JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and content and all(map(_is_part, content)):
        return "\n".join(part.get("text") or f"[{part['type']}]" for part in content)
    return json.dumps(content, ensure_ascii=False)


def _is_part(part: Any) -> bool:
    kinds = ("text", "image", "audio", "file")
    return isinstance(part, dict) and any(kind in str(part.get("type")) for kind in kinds)


def outcome_of(text: str, finish: str | None = None) -> Outcome:
    """The outcome of a reply with this text and finish reason."""
    return _ENDINGS.get(finish, "answered" if text.strip() else "empty")


def arguments_of(given: Any) -> Json:
    """A tool call's arguments. Those that are no JSON object are kept as they were written."""
    try:
        parsed = json.loads(given) if isinstance(given, str) else given or {}
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"arguments": given}


def input_turn(message: Json) -> InputTurn:
    """Turn a message into a turn that the subject was shown, whatever its role."""
    role, text = message.get("role"), text_of(message.get("content"))
    if role in ("system", "developer"):
        return InputTurn("system", text)
    return InputTurn("assistant" if role == "assistant" else "user", text)


def transcript(messages: Iterable[Json]) -> tuple[Step, ...]:
    """Turn OpenAI-style messages into steps, pairing each tool call with its result."""
    steps: list[Step] = []
    # Of the latest reply only, since ids are used again in later ones.
    waiting: list[tuple[Any, int, ToolUse]] = []
    for message in messages:
        if message["role"] == "assistant":
            steps.append(Reply(text_of(message.get("content") or message.get("refusal"))))
            waiting = []
            legacy = (
                [{"function": message["function_call"]}] if message.get("function_call") else []
            )
            for call in message.get("tool_calls") or legacy:
                function = call["function"]
                use = ToolUse(function["name"], arguments_of(function.get("arguments")))
                waiting.append((call.get("id"), len(steps), use))
                steps.append(use)
            continue
        answers = message["role"] in ("tool", "function")
        id = message.get("tool_call_id")
        if answers and (found := next((w for w in waiting if id in (None, w[0])), None)):
            waiting.remove(found)
            steps[found[1]] = found[2]._replace(output=text_of(message.get("content")))
        else:
            steps.append(input_turn(message))
    return tuple(steps)
