"""HTTP/1.1 messages as bytes: writing a request, and reading a response with httptools."""

import re
from collections import deque

import httptools
import httpx

# The most that may come with no body among it: headers, trailers or the line that starts a chunk.
_MAX_HEADER_BYTES = 100 * 1024
# What no header may hold. The proxy's server could not send such a header on.
_LINE_BREAK = re.compile(rb"[\0\r\n\v\f]")


def request_bytes(request: httpx.Request) -> bytes:
    """Write a request whose body is in memory, and whose headers give its length."""
    start = b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)
    lines = [start, *map(b": ".join, request.headers.raw)]
    if _LINE_BREAK.search(b"".join(lines)):
        raise httpx.LocalProtocolError("a header of the request is not one line")
    return b"\r\n".join([*lines, b"", request.read()])


class ResponseReader:
    """Reads one connection's responses, one at a time. httptools calls the `on_` methods."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        # What httpx's own transport lets pass. No second request is in flight to be confused.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self.chunks: deque[bytes] = deque()
        # Why nothing more can be read, once `chunks` is used up.
        self.problem: str | None = None
        self.start()

    def start(self) -> None:
        """Get ready for a response."""
        self.status: int | None = None
        self.headers: list[tuple[bytes, bytes]] = []
        self.is_whole = self._keeps_alive = self._ends_at_close = False
        self._bytes_without_body = 0

    @property
    def is_ready_for_another(self) -> bool:
        return self._keeps_alive and not (self.chunks or self.problem)

    def feed(self, data: bytes) -> None:
        """Read what the server sent."""
        if self.problem:
            return
        self._bytes_without_body += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.problem = self.problem or f"the reply is not valid HTTP/1.1 ({error})"
        if self._bytes_without_body > _MAX_HEADER_BYTES:
            self.problem = f"the reply's headers are larger than {_MAX_HEADER_BYTES // 1024} KiB"

    def feed_end(self) -> None:
        """Take note that the server has closed the connection in good order."""
        if self._ends_at_close:
            self.is_whole = True
        elif self.status is None:
            self.problem = "Server disconnected without sending a response."
        else:
            self.problem = "the server closed it before the end of the reply"

    def on_message_begin(self) -> None:
        if self.is_whole:
            self._refuse("the server sent a reply that was not asked for")

    def on_header(self, name: bytes, value: bytes) -> None:
        if _LINE_BREAK.search(value):
            self._refuse("a header of the reply is not one line")
        if self.status is None:  # Otherwise it is a trailer.
            self.headers.append((name.strip(), value))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) < 100:
            self._refuse(f"the reply has the unknown status {status}")
        if status < 200:
            self.headers.clear()  # An interim response, such as 100 Continue.
            return
        codings = [v.lower() for name, v in self.headers if name.lower() == b"transfer-encoding"]
        # With a tab after the word, the parser would give us the chunks' sizes as part of the body.
        if [each.rstrip(b" ") for each in codings] not in ([], [b"chunked"]):
            self._refuse("the reply has a Transfer-Encoding other than chunked")
        has_length = any(name.lower() == b"content-length" for name, _ in self.headers)
        self._ends_at_close = not (codings or has_length)
        self.headers = [(name, value.strip()) for name, value in self.headers]
        self.status, self._bytes_without_body = status, 0

    def on_body(self, data: bytes) -> None:
        if self.status is None:
            self._refuse("an interim response has a body")
        self.chunks.append(data)
        self._bytes_without_body = 0

    def on_message_complete(self) -> None:
        if self.status is not None:
            self.is_whole, self._keeps_alive = True, self._parser.should_keep_alive()

    def _refuse(self, problem: str) -> None:
        """Raising is the only way to stop the parser."""
        self.problem = problem
        raise ValueError(problem)
