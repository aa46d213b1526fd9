"""The input and output of one process in a container, under a deadline and a cap."""

import struct
import time
from contextlib import suppress
from typing import Any

# The engine's framing: the stream's number (1 or 2), and the size of what follows.
_HEADER = struct.Struct(">BxxxL")


class Streams:
    """Reads and writes an attached socket. The SDK's own reader has no deadline and no cap."""

    def __init__(self, attached: Any, cap: int) -> None:
        self._attached = attached
        self._socket = getattr(attached, "_sock", attached)
        self._cap = cap
        self._pending = bytearray()
        self.stdout, self.stderr = bytearray(), bytearray()
        self.ended = False

    def send(self, data: bytes, deadline: float) -> None:
        # A process that has died or stopped reading shows that in how it ends.
        with suppress(TimeoutError, ConnectionError):
            self._socket.settimeout(max(deadline - time.monotonic(), 0.001))
            self._socket.sendall(data)

    def read(self, deadline: float, enough: int | None = None) -> None:
        """Read to the end, the deadline or `enough` bytes of stdout. Excess is thrown away."""
        while not self.ended and (left := deadline - time.monotonic()) > 0:
            if enough is not None and len(self.stdout) >= enough:
                return
            self._socket.settimeout(min(left, 3600))
            try:
                data = self._socket.recv(1 << 18)
            except TimeoutError:
                continue
            except ConnectionResetError:  # It ended with input unread.
                data = b""
            self.ended = not data
            self._pending += data
            self._take_frames()

    def _take_frames(self) -> None:
        while len(self._pending) >= _HEADER.size:
            number, size = _HEADER.unpack_from(self._pending)
            if len(self._pending) < _HEADER.size + size:
                return
            kept = self.stdout if number == 1 else self.stderr
            kept += self._pending[_HEADER.size : _HEADER.size + min(size, self._cap - len(kept))]
            del self._pending[: _HEADER.size + size]

    def close(self) -> None:
        if response := getattr(self._attached, "_response", None):
            response.close()
        self._socket.close()
