"""SIGTERM and SIGHUP end a command as Ctrl-C does, so that it closes its ledger and clears up."""

import os
import signal
import sys
import time
from contextlib import suppress
from types import FrameType

# `timeout` and a closing terminal each send their signal twice, and a second Ctrl-C would cut the
# clearing up short.
REPEAT_SECONDS = 5


def treat_termination_as_interrupt() -> None:
    """Makes SIGTERM and SIGHUP raise KeyboardInterrupt."""
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
    quiet_until = 0.0

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal quiet_until
        if number != signal.SIGTERM:
            # The terminal is gone, and each write to it would fail.
            for descriptor in terminals:
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        if time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + REPEAT_SECONDS
            _interrupt(frame)

    for name in ("SIGTERM", "SIGHUP"):
        # Windows has no SIGHUP, and `nohup` has asked that it be ignored.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, handle)


def _interrupt(frame: FrameType | None) -> None:
    # An event loop puts a handler of its own in place, which waits for a safe moment.
    if callable(handler := signal.getsignal(signal.SIGINT)):
        handler(signal.SIGINT, frame)
        return
    # A script's background jobs ignore Ctrl-C, and their loop then has no such handler.
    if asyncio := sys.modules.get("asyncio"):
        with suppress(RuntimeError):
            loop = asyncio.get_running_loop()
            loop.call_soon_threadsafe(signal.default_int_handler, signal.SIGINT, None)
            return
    raise KeyboardInterrupt
