"""An agent at work in a container, and the checks on what it leaves behind."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any, Self

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import (
    ArtifactChecked,
    ArtifactCollected,
    SandboxFailed,
    SandboxStarted,
    SearchTimedOut,
)
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream
from evalledger.runners.agents.checks import (
    Artifact,
    as_bytes,
    as_text,
    draw_fact,
    needs_container,
    observe,
    passes,
    planted,
)
from evalledger.runners.agents.tools import Output
from evalledger.runners.episode.calls import Calls
from evalledger.runners.episode.containers import Containers
from evalledger.runners.items.agent import Check, Sandbox
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.providers import ToolCall
from evalledger.runners.writer.searches import Search
from evalledger.sandbox import Box, EngineFailure, Result


def next_attempt(stream: Stream) -> int:
    """Returns the attempt to make: the last if its files left its container, or else a new one."""
    events = (entry.event for entry in stream.entries)
    last = max(
        (e.attempt for e in events if isinstance(e, SandboxStarted | SandboxFailed)), default=0
    )
    safe = any(entry.event.attempt == last for entry in stream.of(ArtifactCollected))
    return last if safe else last + 1


def describe(result: Result, spec: Sandbox) -> Output:
    """Returns a command's result as the agent reads it."""
    ending = {
        "timeout": f"[stopped after {spec.seconds:g} seconds]",
        "out_of_memory": f"[killed for using over {spec.memory_mb} MB of memory]",
    }.get(result.outcome, f"[exit code {result.exit_code}]" if result.exit_code else "")
    streams = result.stdout, result.stderr
    printed = (each.decode(errors="replace").removesuffix("\n") for each in streams)
    lines = (*printed, "[output cut off]" if result.truncated else "", ending)
    return Output("\n".join(filter(None, lines)) or "[no output]", result.outcome, result.exit_code)


@dataclass
class SandboxEnvironment:
    """Runs an agent's commands and checks in containers. A replay reads them from the record."""

    calls: Calls
    attempt: int
    item: ResolvedItem
    spec: Sandbox

    def __post_init__(self) -> None:
        self._stream = self.calls.stream
        self._fact = draw_fact(self._stream.id, self.attempt)
        self._stack = AsyncExitStack()
        self._box: Box | None = None

    async def __aenter__(self) -> Self:
        if not any(e.event.attempt == self.attempt for e in self._stream.of(SandboxStarted)):
            async with AsyncExitStack() as stack:
                containers = self._containers()
                self._box = box = await stack.enter_async_context(containers.open(self.spec))
                await containers.call(box.put, as_bytes(planted(self.item.files, self._fact)))
                image = containers.digests[self.spec.image]
                self._stream.record(
                    SandboxStarted(attempt=self.attempt, image=image, controls=box.controls)
                )
                self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *failure: Any) -> None:
        await self._stack.__aexit__(*failure)

    def _containers(self) -> Containers:
        if containers := self.calls.runtime.containers:
            return containers
        if any(entry.event.attempt == self.attempt for entry in self._stream.of(SandboxFailed)):
            raise EngineFailure("as on record")
        raise CheckFailed("the episode needs a container for a step that is not on record")

    def _live(self) -> tuple[Containers, Box]:
        containers = self._containers()
        if self._box is None:
            raise CheckFailed("the episode needs a container that is gone")
        return containers, self._box

    async def execute(self, call: ToolCall, earlier: Sequence[ToolCall] = ()) -> Output:
        """Runs a `bash` call in the agent's container."""
        containers, box = self._live()
        return describe(await containers.call(box.run, call.arguments["command"]), self.spec)

    async def collect(self) -> Entry[ArtifactCollected]:
        """Records the files that leave the container, unless they are on record."""
        for entry in self._stream.of(ArtifactCollected):
            if entry.event.attempt == self.attempt:
                return entry
        containers, box = self._live()
        found = await containers.call(box.collect, self.item.collect)
        files = {path: as_text(data) for path, data in found.files.items()}
        refused = tuple(sorted(code for code in found.refused.values() if code != "missing"))
        collected = ArtifactCollected(attempt=self.attempt, refused=refused)
        return self._stream.record(
            collected, files=Content.of({"files": files, "refused": found.refused})
        )

    async def check(self, calls: Sequence[ToolCall], metric: str | None = None) -> bool | None:
        """Returns whether the collected files pass every check, once the container is gone.

        A pattern that runs out of time gives None, and voids `metric`.
        """
        collected = await self.collect()
        if collected.event.refused:
            self._stream.record_once(self._checked("collect", False, forgeable=False))
            return False
        files = self._stream.require(collected, "files")["files"]
        made = Artifact(files, [call.arguments["command"] for call in calls], self._fact)
        numbered = enumerate(self.item.checks, 1)
        results = [await self._check(made, number, check, metric) for number, check in numbered]
        return None if None in results else all(results)

    async def _check(
        self, made: Artifact, number: int, check: Check, metric: str | None
    ) -> bool | None:
        name = f"{number}:{check.kind}"
        entries = {(e.event.attempt, e.event.check): e for e in self._stream.of(ArtifactChecked)}
        entry, seen = entries.get((self.attempt, name)), None
        if needs_container(check) and entry:
            seen = self._stream.require(entry, "output")
        elif needs_container(check):
            seen = await observe(self._containers(), self.spec, check, made)
        time_out = SearchTimedOut(attempt=self.attempt, pattern=f"check {number}", metric=metric)
        search = Search(self._stream, time_out, done=entry is not None)
        passed = search(check.called, made.commands) if check.called else passes(check, made, seen)
        checked = None if passed is None else self._checked(name, passed, check.forgeable)
        if entry and entry.event != checked:
            raise CheckFailed(f"check {name} does not follow from what it observed")
        if checked and not entry:
            self._stream.record(checked, **({"output": Content.of(seen)} if seen else {}))
        return passed

    def _checked(self, name: str, passed: bool, forgeable: bool) -> ArtifactChecked:
        return ArtifactChecked(attempt=self.attempt, check=name, passed=passed, forgeable=forgeable)
