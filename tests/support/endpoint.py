"""A real HTTP/1.1 server on the loopback address that plays a model provider."""

import contextlib
import json
import socket
import struct
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    path: str
    headers: Message  # Looked up in any letter case.
    body: bytes
    port: int  # The client's, which tells its connections apart.
    time: float = field(default_factory=time.monotonic)

    @cached_property
    def json(self):
        return json.loads(self.body)

    @property
    def model(self):
        return self.json.get("model")


@dataclass
class Response:
    """A body that is an iterator of bytes goes out in chunks. Status None hangs up."""

    status: int | None = 200
    body: dict | list | bytes | Iterable[bytes] = b""
    headers: Mapping[str, str] = field(default_factory=dict)


def completion(text, finish="stop", model="served-model", **message_fields):
    message = {"role": "assistant", "content": text, **message_fields}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


def tool_call(name, /, **arguments):
    """A completion that calls one tool and says nothing."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": "call_1", "type": "function", "function": function}
    return completion(None, "tool_calls", tool_calls=[call])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # Head and body leave in one packet.

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        request = Received(self.path, self.headers, self.rfile.read(length), self.client_address[1])
        if len(request.body) < length:  # The client died while sending.
            return self.respond(Response(None))
        self.server.requests.append(request)
        try:
            answer = self.server.handler(request)
        except Exception as error:
            self.server.errors.append(error)
            answer = Response(500, {"error": {"message": f"the test's handler raised {error!r}"}})
        if isinstance(answer, str):
            answer = completion(answer, model=request.model)
        return self.respond(Response(body=answer) if isinstance(answer, dict) else answer)

    def respond(self, response):
        if response.status is None:
            self.close_connection = True
            return
        body = response.body
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
        whole = isinstance(body, bytes)
        framing = {"Content-Length": len(body)} if whole else {"Transfer-Encoding": "chunked"}
        self.send_response_only(response.status)
        headers = {"Content-Type": "application/json", **framing, **response.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if whole:
            self.wfile.write(body)
            return
        for chunk in body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.flush()
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


class Endpoint(ThreadingHTTPServer):
    """`with Endpoint(handler) as e:` serves `e.url` and lists what came in `e.requests`.

    The handler gets a `Received` and returns a text, a `completion(...)` or a `Response`.
    If it raises, the client gets a 500 and the error is raised again on leaving the block.
    """

    request_queue_size = 1024

    def __init__(self, handler, port=0):
        super().__init__(("127.0.0.1", port), _Handler, bind_and_activate=False)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)  # The base class would also look up a host name.
        self.server_activate()
        self.port = self.socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"
        self.handler = handler
        self.requests = []
        self.errors = []
        self._connections = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self.errors:
            raise self.errors[0]

    def reset(self, request):
        """Ends a request's connection with RST, which is what closing without lingering sends."""
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                if connection.getpeername()[1] == request.port:
                    linger = struct.pack("ii", 1, 0)
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                    socket.close(connection.detach())

    def finish_request(self, request, client_address):
        self._connections.add(request)
        with contextlib.suppress(OSError):  # Clients are killed and time out on purpose.
            super().finish_request(request, client_address)
        self._connections.discard(request)
