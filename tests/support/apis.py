"""The smallest response of each API that says a text, or calls a tool."""

import json

from support.endpoint import completion, tool_call

APIS = ("openai-chat", "openai-responses", "anthropic", "gemini")


def response(api, text="", finish=None, call=None):
    """`call` is a tool's name and its arguments."""
    name, arguments = call or (None, None)
    if api == "openai-chat":
        body = tool_call(name, **arguments) if call else completion(text)
        body["choices"][0]["finish_reason"] = finish or "stop"
        return body
    if api == "openai-responses":
        item = {"type": "message", "content": [{"type": "output_text", "text": text}]}
        if call:
            made = {"call_id": "c", "name": name, "arguments": json.dumps(arguments)}
            item = {"type": "function_call", **made}
        return {"status": finish or "completed", "incomplete_details": None, "output": [item]}
    if api == "anthropic":
        made = {"type": "tool_use", "id": "c", "name": name, "input": arguments}
        block = made if call else {"type": "text", "text": text}
        return {"content": [block], "stop_reason": finish or "end_turn"}
    if api == "gemini":
        part = {"functionCall": {"name": name, "args": arguments}} if call else {"text": text}
        return {"candidates": [{"content": {"parts": [part]}, "finishReason": finish or "STOP"}]}
    return {"out": {"text": text, "finish_reason": finish}}
