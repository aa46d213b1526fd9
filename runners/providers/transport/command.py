"""One try of the user's own program, bounded in time and size, and leaving no process behind."""

import asyncio
import os
import re
import shutil
import signal
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import cast

from evalledger.ledger.errors import BadInput
from evalledger.runners.providers.model import Model
from evalledger.runners.providers.transport.http import MAX_BODY_BYTES, TOO_LARGE, failed
from evalledger.runners.providers.types import RawResponse
from evalledger.runners.providers.variables import value_of

MAX_STDERR_BYTES = 16 * 2**10
_SECRET_NAME = re.compile(r"(key|token|secret|password|passwd|credentials?)$", re.I)
_PASSWORD_IN_URL = re.compile(r"://[^/:\s]*:([^/\s]+)@")


@dataclass(frozen=True, slots=True, repr=False)
class Program:
    """A command that is ready to start, and the secrets that it could print."""

    arguments: tuple[str, ...]
    folder: Path
    timeout: float
    secrets: frozenset[str]


def program_for(name: str, model: Model) -> Program:
    """Find a model's program, refusing one that cannot be run."""
    first, *rest = model.command or ()
    folder = model.folder.absolute()
    found = shutil.which(folder / first if "/" in first else first)
    if found is None:
        # Only the first word: a whole command line given as one may hold a credential.
        shown = first.split()[0] + (" ..." if " " in first else "")
        raise BadInput(
            f"Model {name!r}: there is no executable program {shown!r}. Start `command` with one "
            "on PATH, or with a path from the study's folder such as ./agent (chmod +x), and give "
            "each argument as an entry of its own."
        )
    # The program inherits the environment, so it can print any credential there.
    named = [
        *os.environ.items(),
        *((flag, value) for flag, value in pairwise(rest) if flag.startswith("-")),
        *(each.partition("=")[::2] for each in rest),
    ]
    found_in = (*os.environ.values(), *rest)
    secrets = {value for key, value in named if _SECRET_NAME.search(key)}
    secrets.update(password for text in found_in for password in _PASSWORD_IN_URL.findall(text))
    secrets = set(filter(str.isprintable, secrets))
    if model.api_key_env:
        secrets.add(value_of(name, model.api_key_env))
    return Program((str(Path(found).absolute()), *rest), folder, model.timeout, frozenset(secrets))


class _Listener(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout, self.stderr, self.cut = bytearray(), bytearray(), False
        self.exited, self.done = asyncio.Event(), asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._group = cast(asyncio.SubprocessTransport, transport).get_pid()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr += data
            self.cut |= len(self.stderr) > MAX_STDERR_BYTES
            del self.stderr[:-MAX_STDERR_BYTES]
        elif len(self.stdout) <= MAX_BODY_BYTES:
            self.stdout += data
        else:
            self.done.set()

    def process_exited(self) -> None:
        self.kill()  # A child that is left behind would hold the pipes open.
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.done.set()

    def kill(self) -> None:
        if not self.exited.is_set():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, signal.SIGKILL)

    def fault(self, code: str, cause: str) -> RawResponse:
        # A line that was cut goes whole: half a credential would escape redaction.
        said = self.stderr.partition(b"\n")[2] if self.cut else self.stderr
        return failed(code, f"{cause}\n{said.decode(errors='replace')}")


async def run(program: Program, body: bytes) -> RawResponse:
    """Run the program once on a body. Success is a 200, so that it is read like any response."""
    try:
        transport, listener = await asyncio.get_running_loop().subprocess_exec(
            _Listener, *program.arguments, cwd=program.folder, start_new_session=True
        )
    except OSError as error:
        return failed("start", f"the program cannot be started: {error.strerror}")
    try:
        stdin = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
        stdin.write(body + b"\n")
        stdin.close()
        async with asyncio.timeout(program.timeout):
            await listener.done.wait()
    except TimeoutError:
        return listener.fault(
            "timeout", f"no whole reply within the `timeout` of {program.timeout:g} s"
        )
    finally:
        listener.kill()
        try:
            await listener.exited.wait()
        finally:
            transport.close()
    if len(listener.stdout) > MAX_BODY_BYTES:
        return listener.fault("too_large", TOO_LARGE)
    if status := transport.get_returncode():
        how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        return listener.fault("exit", f"the program {how}")
    if not listener.stdout.strip():
        return listener.fault("silent", "the program wrote nothing to standard output")
    return RawResponse(200, bytes(listener.stdout))
