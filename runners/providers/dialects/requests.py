"""Reading the conversation out of a request that another program wrote. Nothing here raises."""

from collections.abc import Iterator
from typing import Any

from evalledger.runners.providers.untrusted import at, code, dump

# Each turn's role and text. The roles are `system`, `user`, `assistant` and `tool`.
Turns = Iterator[tuple[str, str]]

_ROLES = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_REASONING = ("reasoning", "thinking", "redacted_thinking")


def listed(value: Any) -> list[Any]:
    """A list as it is, nothing as an empty one, and anything else as a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def of_chat(body: Any) -> Turns:
    """OpenAI's Chat Completions."""
    for message in listed(at(body, "messages")):
        calls = (at(call, "function") for call in listed(at(message, "tool_calls")))
        made = [_call(at(call, "name"), at(call, "arguments")) for call in calls]
        yield _role(message), _lines(_text(at(message, "content")), *made)


def of_completions(body: Any) -> Turns:
    """OpenAI's older Completions. Of a batch this is the first prompt, whose choice is first."""
    prompt = at(body, "prompt")
    if isinstance(at(prompt, 0), str | list):
        prompt = prompt[0]
    yield "user", _as_text(prompt)


def of_responses(body: Any) -> Turns:
    """OpenAI's Responses."""
    if instructions := at(body, "instructions"):
        yield "system", _text(instructions)
    for item in listed(at(body, "input")):
        kind = at(item, "type")
        if isinstance(item, str):
            yield "user", item
        elif kind == "function_call":
            yield "assistant", _call(item.get("name"), item.get("arguments"))
        elif kind == "function_call_output":
            yield "tool", _text(item.get("output"))
        elif kind in (None, "message"):
            yield _role(item), _text(at(item, "content"))


def of_anthropic(body: Any) -> Turns:
    """Anthropic's Messages."""
    if system := at(body, "system"):
        yield "system", _text(system)
    for message in listed(at(body, "messages")):
        said = []
        for block in listed(at(message, "content")):
            if at(block, "type") == "tool_result":
                yield "tool", _text(block.get("content"))
            elif at(block, "type") == "tool_use":
                said.append(_call(block.get("name"), block.get("input")))
            else:
                said.append(_text(block))
        if said:
            yield _role(message), _lines(*said)


def of_gemini(body: Any) -> Turns:
    """Google's `generateContent`, which takes a key in either spelling."""
    if system := at(body, "systemInstruction") or at(body, "system_instruction"):
        yield "system", _text(at(system, "parts"))
    for content in listed(at(body, "contents")):
        said = []
        for part in listed(at(content, "parts")):
            if result := at(part, "functionResponse") or at(part, "function_response"):
                yield "tool", _as_text(at(result, "response"))
            elif call := at(part, "functionCall") or at(part, "function_call"):
                said.append(_call(at(call, "name"), at(call, "args")))
            else:
                said.append(_text(part))
        if said:
            yield _role(content), _lines(*said)


def _role(message: Any) -> str:
    return _ROLES.get(code(at(message, "role")) or "", "user")


def _text(content: Any) -> str:
    return _lines(*map(_part, listed(content)))


def _part(part: Any) -> str:
    """A part's text. An image or a file is only named, since the request itself is on record."""
    if isinstance(part, str):
        return part
    if at(part, "type") in _REASONING or at(part, "thought"):
        return ""
    text = at(part, "text")
    return text if isinstance(text, str) else f"[{code(at(part, 'type')) or 'attachment'}]"


def _call(name: Any, arguments: Any) -> str:
    return f"[calls {_as_text(name)} with {_as_text(arguments)}]"


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dump(value).decode()


def _lines(*texts: str) -> str:
    return "\n".join(filter(None, texts))
