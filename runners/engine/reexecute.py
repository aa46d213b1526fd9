"""Running an episode's recorded commands and checks again in fresh containers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from evalledger.ledger.errors import Erased
from evalledger.ledger.events import (
    ArtifactChecked,
    ArtifactCollected,
    EpisodeFinished,
    SandboxStarted,
    ToolCalled,
    ToolReturned,
)
from evalledger.ledger.format.streams import Stream, episode_stream
from evalledger.projections.query import Query
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.runs import Run
from evalledger.runners.agents.sandbox_env import SandboxEnvironment
from evalledger.runners.engine.replay import ReplayRuntime
from evalledger.runners.engine.spec import read_spec
from evalledger.runners.episode.calls import Calls
from evalledger.runners.episode.containers import Containers, connected
from evalledger.runners.items.agent import Sandbox
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.providers import ToolCall


def execute(query: Query, run: Run) -> tuple[int, list[str]]:
    """Runs a run's commands again, and returns the number of episodes and each difference."""
    if run.plan.imported:
        return 0, []
    spec = read_spec(query.snapshot.stream, ScoringContext.of(run, query.rules_of(run)))
    items: dict[int, ResolvedItem] = {}
    for number, plan in enumerate(spec.episodes):
        # The replay has counted the episodes of an erased item.
        with suppress(Erased):
            items[number] = spec.item(plan)
    executed, differences = 0, []

    async def every(containers: Containers) -> None:
        nonlocal executed
        for number, item in items.items():
            plan = spec.episodes[number]
            recorded = query.snapshot.stream(episode_stream(run.id, number))
            attempt = max((e.event.attempt for e in recorded.of(EpisodeFinished)), default=0)
            collected = [e for e in recorded.of(ArtifactCollected) if e.event.attempt == attempt]
            if item.sandbox and collected and (made := recorded.read(collected[0], "files")):
                calls = Calls(Stream(recorded.id), plan, 0, ReplayRuntime(containers))
                where = filter(None, (plan.item, f"repeat {plan.repeat}", plan.condition))
                place = ", ".join(where)
                async for found in _again(recorded, made, calls, attempt, item, item.sandbox):
                    differences.append(f"{place}: {found}")
                executed += 1

    sandboxes = (item.sandbox for item in items.values() if item.sandbox)
    with connected(sandboxes, concurrency=1) as containers:
        if containers:
            asyncio.run(every(containers))
    return executed, differences


async def _again(
    recorded: Stream, made: object, calls: Calls, attempt: int, item: ResolvedItem, spec: Sandbox
) -> AsyncIterator[str]:
    asked = {entry.event.call: entry for entry in recorded.of(ToolCalled)}
    carried_out = []
    async with SandboxEnvironment(calls, attempt, item, spec) as sandboxed:
        for entry in recorded.of(ToolReturned):
            key = entry.event.call
            if key.attempt == attempt and entry.event.outcome not in ("returned", "skipped"):
                call = ToolCall("", asked[key].event.tool, recorded.read(asked[key], "arguments"))
                carried_out.append(call)
                then, now = recorded.read(entry, "output"), (await sandboxed.execute(call)).text
                if then != now:
                    yield f"call {key.step + 1} {_contrasted(then, now)}"
        collected = await sandboxed.collect()
    if calls.stream.require(collected, "files") != made:
        yield "the collected files differ"
    await sandboxed.check(carried_out)
    # A check that an engine failure kept off the record has nothing to differ from.
    verdicts = {(e.event.attempt, e.event.check): e.event for e in recorded.of(ArtifactChecked)}
    for entry_now in calls.stream.of(ArtifactChecked):
        if verdicts.get((attempt, entry_now.event.check), entry_now.event) != entry_now.event:
            verdict = "passes" if entry_now.event.passed else "fails"
            yield f"check {entry_now.event.check} now {verdict}"
    images = {
        e.event.image
        for s in (recorded, calls.stream)
        for e in s.of(SandboxStarted)
        if e.event.attempt == attempt
    }
    if len(images) > 1:
        yield "the image is not the one on record"


def _contrasted(then: str, now: str) -> str:
    """Both outputs, from just before they part."""
    parted = (at for at, (a, b) in enumerate(zip(then, now, strict=False)) if a != b)
    start = max(next(parted, min(len(then), len(now))) - 20, 0)
    old, new = ("…" * bool(start) + text[start : start + 80] for text in (then, now))
    return f"gave {old!r}, and now gives {new!r}"
