"""A handler for `Endpoint` that speaks the four APIs and the older completions, streamed or not."""

import json

from support.endpoint import Response, completion

PIECES = ("The capital ", "is Paris", ", naturellement é.")
TEXT = "".join(PIECES)
ARGUMENTS = {"city": "Paris"}
_HALVES = ('{"city": ', '"Paris"}')


def sse(*events, named=False):
    """Each event's bytes."""
    for event in events:
        name = f"event: {event['type']}\n" if named else ""
        yield f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


def streamed(chunks):
    return Response(body=iter(chunks), headers={"Content-Type": "text/event-stream"})


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice]}


def provider(request):
    """Says TEXT with 10 tokens in and 5 out, and calls `weather` if it is offered a tool."""
    path, body = request.path.partition("?")[0], request.json
    speak = next(speak for end, speak in _APIS.items() if path.endswith(end))
    whole, events = speak(body.get("model") or "gem", "tools" in body)
    return streamed(events) if body.get("stream") or ":stream" in path else whole


def _chat(model, tool):
    function = {"name": "weather", "arguments": "".join(_HALVES)}
    call = {"id": "call_1", "type": "function", "function": function}
    finish = "tool_calls" if tool else "stop"
    whole = completion(TEXT, finish, model, **({"tool_calls": [call]} if tool else {}))
    deltas = [chunk(role="assistant", content=""), *(chunk(content=piece) for piece in PIECES)]
    if tool:
        first = call | {"index": 0, "function": {"name": "weather", "arguments": ""}}
        rest = [{"index": 0, "function": {"arguments": half}} for half in _HALVES]
        deltas += [chunk(tool_calls=[each]) for each in (first, *rest)]
    last = {"id": "chatcmpl-1", "model": model, "choices": [], "usage": whole["usage"]}
    return whole, sse(*deltas, chunk(finish), last, "[DONE]")


def _completions(model, tool):
    def part(text, finish=None):
        choice = {"index": 0, "text": text, "finish_reason": finish}
        return {"id": "cmpl-1", "model": model, "choices": [choice]}

    usage = {"usage": {"prompt_tokens": 10, "completion_tokens": 5}}
    return part(TEXT, "stop") | usage, sse(*map(part, PIECES), part("", "stop") | usage, "[DONE]")


def _responses(model, tool):
    content = [{"type": "output_text", "text": TEXT, "annotations": []}]
    call = {"type": "function_call", "call_id": "c", "name": "weather"}
    output = [{"type": "message", "role": "assistant", "content": content}]
    output += [call | {"arguments": "".join(_HALVES)}] if tool else []
    begun = {"id": "resp_1", "model": model, "status": "in_progress", "output": []}
    whole = begun | {"status": "completed", "incomplete_details": None, "output": output}
    whole["usage"] = {"input_tokens": 10, "output_tokens": 5}
    deltas = ({"type": "response.output_text.delta", "delta": piece} for piece in PIECES)
    first = {"type": "response.created", "response": begun}
    return whole, sse(first, *deltas, {"type": "response.completed", "response": whole}, named=True)


def _anthropic(model, tool):
    def block(index, start, deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}

    use = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {}}
    stop = {"stop_reason": "tool_use" if tool else "end_turn"}
    begun = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": []}
    begun["usage"] = {"input_tokens": 10, "output_tokens": 1}
    content = [{"type": "text", "text": TEXT}, *([use | {"input": ARGUMENTS}] if tool else [])]
    whole = begun | stop | {"content": content, "usage": {"input_tokens": 10, "output_tokens": 5}}
    said = ({"type": "text_delta", "text": piece} for piece in PIECES)
    halves = ({"type": "input_json_delta", "partial_json": half} for half in _HALVES)
    events = [
        {"type": "message_start", "message": begun},
        *block(0, {"type": "text", "text": ""}, said),
        *(block(1, use, halves) if tool else ()),
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]
    return whole, sse(*events, named=True)


def _gemini(model, tool):
    def part(*parts, **more):
        candidate = {"content": {"role": "model", "parts": parts}, **more}
        return {"responseId": "gem-1", "modelVersion": model, "candidates": [candidate]}

    calls = [{"functionCall": {"name": "weather", "args": ARGUMENTS}}] if tool else []
    usage = {"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5}}
    *first, last = ({"text": piece} for piece in PIECES)
    events = sse(*map(part, first), part(last, *calls, finishReason="STOP") | usage)
    return part({"text": TEXT}, *calls, finishReason="STOP") | usage, events


_APIS = {
    "/chat/completions": _chat,
    "/completions": _completions,
    "/responses": _responses,
    "/messages": _anthropic,
    "enerateContent": _gemini,
}
