"""Running a script in a container, whatever earlier commands have done to it."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from evalledger.sandbox import controls
from evalledger.sandbox.connection import PATIENCE_SECONDS, Connection, status_of
from evalledger.sandbox.controls import SCRATCH, Json
from evalledger.sandbox.errors import EngineFailure, Unavailable
from evalledger.sandbox.streams import Streams

KILLED = 137
START_SECONDS = 5
_LINGER_SECONDS = 5  # The engine closes the pipes of a finished process within about 2 s.
_LATE_EVENT_SECONDS = 0.25
_PROGRAMS = ("head", "stat", "chmod")

# A script begins with a handshake, which tells "could not start" from any exit code that a
# command can choose. It waits for a line first, since the SDK loses output that comes with the
# HTTP headers. Its score makes it the kernel's first choice, ahead of the keeper, when memory
# runs out. `(:)` proves that there is room for another process.
_READY = b"ready\n"
_HANDSHAKE = f"""read -r _ || exit
{{ echo 1000 >/proc/self/oom_score_adj; }} 2>/dev/null
cd {SCRATCH} 2>/dev/null || {{ chmod u+rwx {SCRATCH} && cd {SCRATCH}; }} || exit
(:) && echo ready || exit
"""


@dataclass(frozen=True)
class Ended:
    """How a script ended. With no `exit_code`, it ran out of time and is still running."""

    id: str
    user: str
    exit_code: int | None
    stdout: bytes
    stderr: bytes


class Container:
    """A running container, in which to start scripts."""

    def __init__(self, connection: Connection, name: str, body: Json) -> None:
        self.connection = connection
        self.name = name
        self._body = body

    def attempt(
        self,
        script: str,
        arguments: Sequence[str] = (),
        *,
        stdin: bytes = b"",
        seconds: float = PATIENCE_SECONDS,
        cap: int = 4096,
        start_seconds: float = PATIENCE_SECONDS,
    ) -> Ended | None:
        """Runs a script. None if it did not start, in which case it was never sent `stdin`."""
        api = self.connection.api
        command = ["sh", "-c", _HANDSHAKE + script, "sh", *arguments]
        try:
            id = api.exec_create(self.name, command, stdin=True, user=controls.COMMAND_USER)["Id"]
            attached = api.exec_start(id, socket=True)
        except self.connection.errors as error:
            if status_of(error) is None:
                raise
            return None
        with closing(Streams(attached, cap + len(_READY))) as streams:
            deadline = time.monotonic() + start_seconds
            streams.send(b"\n", deadline)
            streams.read(deadline, enough=len(_READY))
            if not streams.stdout.startswith(_READY):
                return None
            deadline = time.monotonic() + seconds
            streams.send(stdin, deadline)
            state = self._wait(id, streams, deadline)
            return Ended(
                id,
                state["ProcessConfig"].get("user", ""),
                None if state["Running"] else state["ExitCode"],
                bytes(streams.stdout[len(_READY) :]),
                bytes(streams.stderr[:cap]),
            )

    def execute(self, script: str, *, stdin: bytes, seconds: float, cap: int) -> Ended:
        """Runs a script, after a restart if earlier commands left no room to start it."""
        for patience in (START_SECONDS, PATIENCE_SECONDS):
            if ended := self.attempt(
                script, stdin=stdin, seconds=seconds, cap=cap, start_seconds=patience
            ):
                return ended
            self.restart()
        raise EngineFailure("The Docker engine could not start a command in a fresh container.")

    def _wait(self, id: str, streams: Streams, deadline: float) -> Json:
        streams.read(deadline)
        while True:
            state: Json = self.connection.api.exec_inspect(id)
            if not state["Running"] or time.monotonic() >= deadline:
                break
            time.sleep(0.01)
        if state["Running"]:
            return state
        streams.read(time.monotonic() + _LINGER_SECONDS)
        if state["ExitCode"] is not None:
            return state
        if self.state()["Running"]:
            raise EngineFailure("The Docker engine gave no exit code for a command.")
        return state | {"ExitCode": KILLED}

    def ran_out_of_memory(self, ended: Ended) -> bool:
        return "oom" in self._events_since(ended.id)

    def state(self) -> Json:
        """Inspects the container. Raises EngineFailure if anything but memory stopped it."""
        state: Json = self.connection.api.inspect_container(self.name)["State"]
        if not state["Running"]:
            events = self._events_since(None)
            if "kill" in events or not (state["OOMKilled"] or "oom" in events):
                raise EngineFailure("The container was stopped from outside.")
        return state

    def _events_since(self, script_id: str | None) -> set[str]:
        """What befell the container since a script began or, with None, since it last started."""
        api = self.connection.api
        # The engine's clock, which on another machine is not ours.
        now = datetime.fromisoformat(api.info()["SystemTime"]).timestamp()
        until = f"{now + _LATE_EVENT_SECONDS:.9f}"
        filters = {"container": self.name, "event": ["oom", "kill", "start", "exec_start"]}
        actions: set[str] = set()
        for event in api.events(since=1, until=until, filters=filters, decode=True):
            began = script_id and event["Actor"]["Attributes"].get("execID") == script_id
            if began or event["Action"] == "start":
                actions.clear()
            actions.add(event["Action"])
        return actions

    def restart(self) -> None:
        """End every process and keep the files. No command can hinder this."""
        # The scratch folder is in memory, and lasts only while some container has it mounted.
        host = self._body["HostConfig"] | {"Mounts": [], "VolumesFrom": [f"{self.name}:ro"]}
        holder, _ = self.connection.create(self._body | {"HostConfig": host})
        try:
            self.connection.api.start(holder)
            # Not `state`: while a start is stuck, inspecting hangs and blocks `dismiss` too.
            if self.connection.api.containers(filters={"name": self.name}):
                self.connection.dismiss(self.name)
                self.connection.api.wait(self.name, timeout=PATIENCE_SECONDS)
            else:
                self.state()
            self.connection.api.start(self.name)
        finally:
            self.connection.discard(holder)


def find_shell(container: Container, digest: str) -> str:
    """The shell for commands, once the image is seen to have all that the sandbox runs in it."""
    script = 'for p do command -v "$p" >/dev/null && echo "$p"; done'
    ended = container.attempt(script, ["bash", *_PROGRAMS])
    found = ended.stdout.decode(errors="replace").split() if ended else []
    if ended is None or not set(found) >= set(_PROGRAMS):
        missing = ", ".join(name for name in _PROGRAMS if name not in found)
        fault = f"lacks {missing}" if ended else "cannot run a command"
        raise Unavailable(
            f"The image {digest} {fault}. Use one in which any user can run sh, "
            f"{', '.join(_PROGRAMS)}, such as python:3.12-slim."
        )
    if ended.user != controls.COMMAND_USER:
        raise controls.did_not_take(["user"], [])
    return "bash" if "bash" in found else "sh"
