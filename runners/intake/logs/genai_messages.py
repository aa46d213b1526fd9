"""The messages of OpenTelemetry's GenAI conventions, as OpenAI-style messages."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from evalledger.runners.files.json import loads
from evalledger.runners.intake.json import Json
from evalledger.runners.intake.logs.chat import text_of


def messages(attributes: Json, key: str) -> list[Json] | None:
    """The messages in an attribute, or None if they were not captured, or were cut short."""
    given = _structure(attributes.get(key))
    return None if given is None else [each for message in given for each in _as_chat(message)]


def instructions(attributes: Json) -> list[Json]:
    """The system instructions, where they are given apart from the messages."""
    given = attributes.get("gen_ai.system_instructions")
    text = _text(parts) if (parts := _structure(given)) is not None else text_of(given)
    return [{"role": "system", "content": text}] if text else []


def _structure(given: Any) -> list[Json] | None:
    """Spans hold JSON text, which a limit on an attribute's length may have cut."""
    try:
        found = loads(given) if isinstance(given, str) else given
    except ValueError:
        return None
    return found if isinstance(found, list) else None


def _as_chat(message: Json) -> Iterator[Json]:
    parts = message["parts"]
    results = [part for part in parts if part["type"] == "tool_call_response"]
    for part in results:
        content = part.get("response", part.get("result"))
        yield {"role": "tool", "tool_call_id": part.get("id"), "content": content}
    calls = [{"id": p.get("id"), "function": p} for p in parts if p["type"] == "tool_call"]
    if (text := _text(parts)) or calls or not results:
        role = "assistant" if message["role"] == "model" else message["role"]
        finish = message.get("finish_reason")
        yield {"role": role, "content": text, "tool_calls": calls, "finish_reason": finish}


def _text(parts: list[Json]) -> str:
    shown = (p for p in parts if p["type"] not in ("tool_call", "tool_call_response", "reasoning"))
    return "\n".join(map(_part_text, shown))


def _part_text(part: Json) -> str:
    if part["type"] in ("text", "refusal"):
        return text_of(part.get("content"))
    # One question about two images is two items. The digest is content, as the text is.
    stated = {key: value for key, value in part.items() if value is not None}
    digest = hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()[:12]
    return f"[{part.get('modality') or part['type']} {digest}]"
