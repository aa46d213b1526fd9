"""A chat endpoint that answers at once. It has a process of its own, so its CPU is not counted."""

import asyncio
import json
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from random import Random

from harness import require
from workload import REASONING_WORDS, REPLY_WORDS, SOLVER, SUBJECT, prose, worked_answer

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


@contextmanager
def instant_endpoint() -> Iterator[str]:
    """Gives the base URL."""
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE, text=True) as server:
        try:
            port = server.stdout.readline().strip() if server.stdout else ""
            require(port.isdecimal(), "The endpoint did not start.")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def _completion(request: bytes) -> bytes:
    """The same request always gets the same reply."""
    random, model = Random(zlib.crc32(request)), json.loads(request)["model"]
    if model == SUBJECT:
        text = prose(random, REPLY_WORDS)
    elif model == SOLVER:
        text = worked_answer(random)
    else:
        reasoning = prose(random, REASONING_WORDS)
        text = json.dumps({"reasoning": reasoning, "score": random.randint(1, 10)})
    message = {"role": "assistant", "content": text}
    asked, said = len(request) // 4, len(text) // 4
    completion = {
        "id": f"chatcmpl-{random.randbytes(12).hex()}",
        "object": "chat.completion",
        "created": 1_700_000_000,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said},
    }
    return json.dumps(completion).encode()


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        while length := _LENGTH.search(await reader.readuntil(b"\r\n\r\n")):
            body = _completion(await reader.readexactly(int(length[1])))
            writer.write(_HEAD % len(body) + body)


async def _serve() -> None:
    server = await asyncio.start_server(_answer, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve())
