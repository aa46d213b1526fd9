"""Other people's harnesses, and a model that gives the same request another reply each time."""

import json
from itertools import count
from pathlib import Path

from support.apis import response
from support.endpoint import Response, completion, tool_call

HERE = Path(__file__).parent


class CoinModel:
    """An `Endpoint` handler for the four APIs. Each toss has its number, so no two are alike."""

    def __init__(self):
        self._calls = count(1)

    def __call__(self, request):
        number = next(self._calls)
        toss = f"Toss {number} is {'tails' if number % 3 else 'heads'}."
        if request.path.endswith("/responses"):
            return response("openai-responses", toss) | {"id": f"resp_{number}"}
        if request.path.endswith(":generateContent"):
            return response("gemini", toss) | {"responseId": f"gemini-{number}"}
        if request.path.endswith("/messages"):
            return _events(_anthropic_stream(toss, number), named=True)
        last = request.json["messages"][-1]
        if request.json.get("stream"):
            return _events(_chat_stream(toss, number))
        if "GRADE:" in str(last["content"]):
            body = completion(f"Verdict {number}. GRADE: {'CI'[number % 2]}")
        elif request.json.get("tools") and last["role"] == "user":
            body = tool_call("double", number=number)
        else:
            body = completion(toss)
        return body | {"id": f"chatcmpl-{number}", "model": request.model}


def _events(events, named=False):
    def chunks():
        for event in events:
            name = f"event: {event['type']}\n" if named else ""
            yield f"{name}data: {json.dumps(event)}\n\n".encode()
        if not named:
            yield b"data: [DONE]\n\n"

    return Response(body=chunks(), headers={"Content-Type": "text/event-stream"})


def _chat_stream(text, number):
    for piece, finish in (text[:4], None), (text[4:], "stop"):
        choice = {"index": 0, "delta": {"content": piece}, "finish_reason": finish}
        yield {"id": f"chatcmpl-{number}", "object": "chat.completion.chunk", "choices": [choice]}


def _anthropic_stream(text, number):
    usage = {"input_tokens": 4, "output_tokens": 5}
    message = {"id": f"msg_{number}", "role": "assistant", "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]
