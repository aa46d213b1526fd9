"""Running a command with the proxy in front of it, until both are done."""

import asyncio
import os
import signal
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import uvicorn

from evalledger.ledger.errors import BadInput
from evalledger.runners.proxy.addresses import HOST, OWN, pointed_at, sdks_of
from evalledger.runners.proxy.server import Handler, Proxy

# How long a command has to end, once it is told to because the handler failed.
GRACE_SECONDS = 10
_ECHO_SECONDS = 2
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


class Ended(NamedTuple):
    """How a command ended."""

    # As a shell gives it: 128 and the signal's number, if one killed the command.
    status: int
    # Whether this process got a signal to stop. Some harnesses then still exit with 0.
    interrupted: bool


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The proxy outlasts a Ctrl-C, since a harness that is stopping may still make calls."""
        yield


async def serve_command(
    command: Sequence[str], handler: Handler, variables: Mapping[str, str] | None = None
) -> Ended:
    """Runs the command, with these further variables, and gives each of its calls to the handler.

    If the handler raises, calls stop, the command is ended, and this raises the same error.
    """
    proxy = Proxy({*sdks_of(command, os.environ), OWN}, handler)
    config = uvicorn.Config(
        proxy,
        interface="asgi3",
        lifespan="off",
        http="h11",  # Not whichever is installed: this one limits the size of headers.
        ws="none",
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        # Longer than a client keeps an idle connection, or a request could meet its closing.
        timeout_keep_alive=3600,
    )
    server = _Server(config)
    # asyncio turns off the delay of small writes only where the protocol is named.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind((HOST, 0))
        listener.listen(config.backlog)
        root = f"http://{HOST}:{listener.getsockname()[1]}/{proxy.secret}"
        words, environment = pointed_at(root, command, {**os.environ, **(variables or {})})
        serving = asyncio.create_task(server.serve([listener]))
        with _signals() as received:
            try:
                status = await _run(words, environment, received, proxy.failure)
            finally:
                # What the command left running, or left open, is hung up on and so recorded.
                server.should_exit = True
                for connection in list(server.server_state.connections):
                    connection.transport.close()
                await serving
    if proxy.failure.done():
        raise proxy.failure.result()
    return Ended(status if status >= 0 else 128 - status, bool(received.numbers))


class _Received:
    """The signals that this process got, which are passed on to the command."""

    def __init__(self) -> None:
        self.numbers: list[int] = []
        self.process: asyncio.subprocess.Process | None = None

    def add(self, number: int) -> None:
        self.numbers.append(number)
        if number != signal.SIGINT or len(self.numbers) > 1:
            self.send(number)
        # A second Ctrl-C would cut the command's clearing up short. A terminal has sent it the
        # first, and so may whoever else sent this one.
        elif not _in_foreground():
            asyncio.get_running_loop().call_later(_ECHO_SECONDS, self.send, number)

    def send(self, number: int) -> None:
        if self.process:
            with suppress(ProcessLookupError):
                self.process.send_signal(number)


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


@contextmanager
def _signals() -> Iterator[_Received]:
    """Catches signals. Ignoring them would not do, since the command would inherit that."""
    loop, received = asyncio.get_running_loop(), _Received()
    numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
    before = {n: old for n in numbers if (old := signal.getsignal(n)) != signal.SIG_IGN}
    for number in before:
        signal.signal(number, lambda number, _: loop.call_soon_threadsafe(received.add, number))
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


async def _run(
    words: list[str],
    environment: dict[str, str],
    received: _Received,
    failure: asyncio.Future[Exception],
) -> int:
    try:
        process = await asyncio.create_subprocess_exec(*words, env=environment)
    except OSError as error:
        raise BadInput(f"Cannot run {words[0]}: {error.strerror}.") from None
    received.process = process
    for number in received.numbers:
        received.send(number)
    ending = asyncio.ensure_future(process.wait())
    either: list[asyncio.Future[Any]] = [ending, failure]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if not ending.done():
        received.send(signal.SIGTERM)
        await asyncio.wait([ending], timeout=GRACE_SECONDS)
        with suppress(ProcessLookupError):
            process.kill()
    return await ending
