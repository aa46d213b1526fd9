"""Checking an artifact. What the model wrote runs only in a fresh container, and is judged here."""

import asyncio
import hashlib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.runners.episode.containers import Containers
from evalledger.runners.items.agent import FACT, Check, Sandbox
from evalledger.runners.items.item import ResolvedItem

# Isolated (-I), so that no collected file can stand in for a module.
_COMPILE = "import sys\nfor p in sys.argv[1:]: compile(open(p, 'rb').read(), p, 'exec')"

Observation = dict[str, Any]


class Artifact(NamedTuple):
    """What an agent left behind: its files, its commands, and the fact planted for it."""

    files: Mapping[str, str]
    commands: Sequence[str]
    fact: str


def draw_fact(episode: str, attempt: int) -> str:
    """Returns the value to plant in the files, from the run's id, which no agent is told."""
    return hashlib.sha256(f"{episode}#{attempt}".encode()).hexdigest()[:12]


def planted(files: Mapping[str, str], fact: str) -> dict[str, str]:
    """Returns the files with the fact in place of its placeholder."""
    return {path: text.replace(FACT, fact) for path, text in files.items()}


def as_bytes(files: Mapping[str, str]) -> dict[str, bytes]:
    """Encodes files, as the inverse of `as_text`."""
    return {path: text.encode(errors="surrogateescape") for path, text in files.items()}


def as_text(data: bytes) -> str:
    """Decodes any bytes without loss."""
    return data.decode(errors="surrogateescape")


def needs_container(check: Check) -> bool:
    """Returns whether a check runs code."""
    return bool(check.run or check.compiles)


async def observe(
    containers: Containers, spec: Sandbox, check: Check, made: Artifact
) -> Observation:
    """Runs a check in a fresh container, which gets files but never an expected value."""
    command = check.run or shlex.join(["python3", "-I", "-c", _COMPILE, *check.compiles])
    async with containers.open(spec) as box:
        await containers.call(box.put, as_bytes({**made.files, **planted(check.files, made.fact)}))
        result = await containers.call(box.run, command)
    return asdict(result) | {"stdout": as_text(result.stdout), "stderr": as_text(result.stderr)}


def passes(check: Check, made: Artifact, seen: Observation | None) -> bool:
    """Returns whether an artifact passes a check of any kind but `called`, which is a search."""
    if check.retrieved:
        return made.fact in made.files.get(check.retrieved, "")
    if seen is None or (seen["outcome"], seen["exit_code"]) != ("exited", 0):
        return False
    if check.stdout is None:
        return True
    expected = check.stdout.replace(FACT, made.fact)
    return not seen["truncated"] and bool(seen["stdout"].rstrip() == expected.rstrip())


async def _failures(
    containers: Containers, item: ResolvedItem, spec: Sandbox, files: Mapping[str, str]
) -> list[tuple[int, Observation | None]]:
    fact = draw_fact(item.id, 0)
    collected = {path: text for path, text in planted(files, fact).items() if path in item.collect}
    made, failures = Artifact(collected, (), fact), []
    # Files have no tool log, so `called` is proved by neither set of them.
    for number, check in enumerate(item.checks, 1):
        seen = await observe(containers, spec, check, made) if needs_container(check) else None
        if not check.called and not passes(check, made, seen):
            failures.append((number, seen))
    return failures


def _misfit(item: ResolvedItem, spec: Sandbox) -> str | None:
    """What would keep files from getting in or out, and so fail any agent's episode."""
    solved = item.files | (item.solution or {})
    paths = {*solved, *item.collect, *(path for check in item.checks for path in check.files)}
    if folders := paths & {str(up) for p in paths for up in PurePosixPath(p).parents}:
        return (
            f"{min(folders)} is a folder, but is named as a file. List the files in it, one by one"
        )
    for path, data in as_bytes(solved).items():
        if path in item.collect and len(data) > spec.file_bytes:
            return f"{path} has {len(data):,} bytes, too many to collect. Raise `file_bytes`"
    if sum(map(len, as_bytes(item.files).values())) > spec.scratch_mb * 2**20:
        return "its files do not fit in the working folder. Raise `scratch_mb`"
    return None


def _shortfall(item: ResolvedItem, number: int, seen: Observation | None) -> str:
    message = f"check {number} fails on its `solution`"
    if seen:
        ending = (
            f"exit code {seen['exit_code']}" if seen["outcome"] == "exited" else seen["outcome"]
        )
        ending += ", more output than `output_bytes`" * seen["truncated"]
        message += f" ({ending}): {(seen['stdout'] + seen['stderr'])[-300:]!r}"
    if left := sorted({*item.files, *(item.solution or ())} - {*item.collect}):
        message += f". A check gets only what is under `collect`, and not {', '.join(left[:5])}"
    return message


async def _flaw(containers: Containers, item: ResolvedItem, spec: Sandbox) -> str | None:
    if misfit := _misfit(item, spec):
        return misfit
    if all(check.called for check in item.checks):
        return None
    if not await _failures(containers, item, spec, item.files):
        return "its checks pass on the starting files, so they cannot show that work was done"
    if item.solution is None:
        return None
    failures = await _failures(containers, item, spec, item.files | item.solution)
    return _shortfall(item, *failures[0]) if failures else None


def prove(containers: Containers, items: Sequence[ResolvedItem], concurrency: int) -> None:
    """Refuses items whose checks pass on their starting files, or fail on their solution."""
    slots = asyncio.Semaphore(concurrency)

    async def flaw(item: ResolvedItem, spec: Sandbox) -> str | None:
        async with slots:
            found = await _flaw(containers, item, spec)
        return found and f"Item {item.id}: {found}."

    async def every() -> list[str | None]:
        boxed = {item.id: (item, item.sandbox) for item in items}
        return await asyncio.gather(*(flaw(item, spec) for item, spec in boxed.values() if spec))

    if flaws := list(filter(None, asyncio.run(every()))):
        more = [f"{len(flaws) - 10} more items have flaws."] if len(flaws) > 10 else []
        raise BadInput("\n".join([*flaws[:10], *more, "No model was called."]))
