"""Joining a streamed reply into the body that the API would have sent whole. Nothing here raises.

A stream that stops early gives a body with no finish reason, which no dialect reads as an answer.
"""

import re
from collections import defaultdict
from typing import Any

from evalledger.runners.providers.dialects.requests import listed
from evalledger.runners.providers.untrusted import at, parse

Events = list[dict[str, Any]]

# In a delta these are stated, perhaps again and again, where other texts are continued.
_STATED = ("role", "id", "type", "name")
_RESPONSE_ENDS = ("response.completed", "response.incomplete", "response.failed")


def events_in(body: bytes) -> Events:
    """The JSON objects of server-sent events, or of the array that Gemini streams without them."""
    if body.lstrip().startswith(b"["):
        return _objects(parse(body))
    found = []
    for event in re.sub(rb"\r\n?", b"\n", body.removeprefix(b"\xef\xbb\xbf")).split(b"\n\n"):
        if data := [line[5:] for line in event.split(b"\n") if line.startswith(b"data:")]:
            found.append(parse(b"\n".join(data)))
    return _objects(found)


def of_chat(events: Events) -> dict[str, Any]:
    """OpenAI's Chat Completions, and its older Completions, whose choices have a `text`."""
    choices: dict[int, dict[str, Any]] = defaultdict(dict)
    calls: dict[int, dict[int, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for event in events:
        for choice in _objects(event.get("choices")):
            index, delta = _index(choice), _object(choice.get("delta"))
            choices[index] |= _given(choice, "delta", "text")
            added = {"message": _given(delta, "tool_calls"), "text": choice.get("text")}
            _extend(choices[index], added)
            for call in _objects(delta.get("tool_calls")):
                # Some servers number no call, and send each one whole.
                number = _index(call) if "index" in call else len(calls[index])
                _extend(calls[index][number], _given(call, "index"))
    for index, made in calls.items():
        choices[index]["message"] = _object(choices[index].get("message"))
        choices[index]["message"]["tool_calls"] = _in_order(made)
    return _last_stated(events) | {"choices": _in_order(choices)}


def of_responses(events: Events) -> dict[str, Any]:
    """OpenAI's Responses, whose last event holds the whole body."""
    for event in reversed(events):
        if event.get("type") in _RESPONSE_ENDS:
            return _object(event.get("response"))
        if event.get("type") == "error":
            return {"error": event.get("error") or event}
    deltas = (e.get("delta") for e in events if e.get("type") == "response.output_text.delta")
    text = "".join(delta for delta in deltas if isinstance(delta, str))
    message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
    return _object(at(events, 0, "response")) | {"status": "in_progress", "output": [message]}


def of_anthropic(events: Events) -> dict[str, Any]:
    """Anthropic's Messages."""
    body: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = defaultdict(dict)
    for event in events:
        match event.get("type"):
            case "message_start":
                body |= _object(event.get("message"))
            case "content_block_start":
                blocks[_index(event)] = _object(event.get("content_block"))
            case "content_block_delta":
                _extend(blocks[_index(event)], _given(_object(event.get("delta")), "type"))
            case "message_delta":
                usage = _object(body.get("usage")) | _given(_object(event.get("usage")))
                body |= _given(_object(event.get("delta"))) | {"usage": usage}
            case "error":
                body["error"] = event.get("error") or event
    for block in blocks.values():
        if isinstance(arguments := block.pop("partial_json", None), str) and arguments:
            block["input"] = parse(arguments.encode(errors="backslashreplace"))
    return body | {"content": _in_order(blocks)}


def of_gemini(events: Events) -> dict[str, Any]:
    """Google's `streamGenerateContent`, each of whose events is a body with some of the parts."""
    candidates: dict[int, dict[str, Any]] = defaultdict(dict)
    parts: dict[int, list[Any]] = defaultdict(list)
    for event in events:
        for candidate in _objects(event.get("candidates")):
            index = _index(candidate)
            parts[index] += listed(at(candidate, "content", "parts"))
            candidates[index] |= _given(candidate) | {"content": {"parts": parts[index]}}
    return _last_stated(events) | {"candidates": _in_order(candidates)}


def _extend(whole: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, value in _given(delta).items():
        before = whole.get(key)
        if isinstance(value, dict):
            whole[key] = before if isinstance(before, dict) else {}
            _extend(whole[key], value)
        elif key in _STATED:
            whole[key] = before or value
        elif isinstance(value, str | list) and type(before) is type(value):
            whole[key] += value
        else:
            whole[key] = value


def _last_stated(events: Events) -> dict[str, Any]:
    return {key: value for event in events for key, value in event.items() if value}


def _given(value: dict[str, Any], *but: str) -> dict[str, Any]:
    return {key: each for key, each in value.items() if each is not None and key not in but}


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> Events:
    return [each for each in listed(value) if isinstance(each, dict)]


def _index(part: dict[str, Any]) -> int:
    return index if isinstance(index := part.get("index"), int) else 0


def _in_order(parts: dict[int, dict[str, Any]]) -> Events:
    return [parts[index] for index in sorted(parts)]
