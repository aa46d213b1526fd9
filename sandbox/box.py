"""One disposable container, as its user sees it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, Self

from evalledger.sandbox.connection import PATIENCE_SECONDS, reason
from evalledger.sandbox.container import KILLED, START_SECONDS, Container, Ended
from evalledger.sandbox.controls import SCRATCH, Recorded
from evalledger.sandbox.errors import EngineFailure, Unavailable
from evalledger.sandbox.files import COLLECT, Collected, archive, check_path, parse
from evalledger.sandbox.limits import Limits, Result

COMMAND_BYTES = 4_000_000
_CANNOT_RUN = 126


class Box:
    """A container from `Engine.start`. Files and processes last from command to command."""

    def __init__(
        self, container: Container, shell: str, limits: Limits, controls: dict[str, Recorded]
    ) -> None:
        self.controls = controls
        self._container = container
        self._shell = shell
        self._limits = limits
        self._used = False
        self._removed = False

    def put(self, files: Mapping[str, bytes]) -> None:
        """Write files into the scratch folder. After a `run`, this first ends every process."""
        if not files:
            return
        tar, connection = archive(files), self._container.connection
        with self._doing("copy files into a container"):
            if self._used:  # The engine writes as root, so nobody may swap a folder for a link.
                self._read([])
            try:
                connection.api.put_archive(self._container.name, SCRATCH, tar)
            except connection.errors as error:
                if "no space left" not in reason(error):
                    raise
                raise Unavailable(
                    f"The files do not fit in the sandbox's {self._limits.scratch_mb} MB scratch "
                    "folder. Raise scratch_mb."
                ) from error

    def run(self, command: str) -> Result:
        """Run a command in the scratch folder. A time-out ends every process in the box."""
        text = command.encode(errors="surrogatepass")
        # A shell would drop a NUL, and so run a command other than the one that was vetted.
        if b"\0" in text:
            return _not_run("it has a NUL byte")
        if len(text) > COMMAND_BYTES:
            return _not_run(f"it is longer than {COMMAND_BYTES:,} bytes")
        # It goes through stdin, since an argument holds only 128 KB.
        script = (
            f"exec {self._shell} -c "
            f"'_command=$(head -c {len(text)}) && exec </dev/null && eval \"$_command\"'"
        )
        cap, self._used = self._limits.output_bytes, True
        with self._doing("run a command"):
            ended = self._container.execute(
                script, stdin=text, seconds=self._limits.seconds, cap=cap + 1
            )
            outcome = self._settle(ended)
        code = ended.exit_code if outcome == "exited" else None
        truncated = max(len(ended.stdout), len(ended.stderr)) > cap
        return Result(outcome, code, ended.stdout[:cap], ended.stderr[:cap], truncated)

    def collect(self, paths: Sequence[str]) -> Collected:
        """End every process in the box, then read the plain files among these paths."""
        outside = {path: "outside" for path in paths if check_path(path)}
        with self._doing("read files from a container"):
            read = self._read([path for path in dict.fromkeys(paths) if path not in outside])
        return Collected(read.files, read.refused | outside)

    def remove(self) -> None:
        if not self._removed:
            self._container.connection.remove(self._container.name)
            self._removed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    @contextmanager
    def _doing(self, what: str) -> Iterator[None]:
        if self._removed:
            raise EngineFailure("The container has been removed.")
        with self._container.connection.doing(what):
            yield

    def _settle(self, ended: Ended) -> Literal["exited", "timeout", "out_of_memory"]:
        if ended.exit_code is None:
            self._container.restart()
            return "timeout"
        if ended.exit_code != KILLED:
            return "exited"
        # The same code comes of the memory limit, `kill -9`, `exit 137` and a stop from outside.
        out_of_memory = self._container.ran_out_of_memory(ended)
        if not self._container.state()["Running"]:
            self._container.restart()
        return "out_of_memory" if out_of_memory else "exited"

    def _read(self, paths: Sequence[str]) -> Collected:
        limit = self._limits.file_bytes
        # A process can disturb the first try in the moment before it is killed. None survives
        # to the second.
        for patience in (START_SECONDS, PATIENCE_SECONDS):
            ended = self._container.attempt(
                COLLECT,
                [str(limit), *paths],
                cap=len(paths) * (limit + 32) + 1,
                seconds=patience + len(paths),
                start_seconds=patience,
            )
            if ended and ended.exit_code == 0 and (read := parse(ended.stdout, paths, limit)):
                return read
            self._container.restart()
        raise EngineFailure("The Docker engine could not read files from a fresh container.")


def _not_run(fault: str) -> Result:
    message = f"The command was not run: {fault}.\n"
    return Result("exited", _CANNOT_RUN, b"", message.encode(), False)
