"""One episode of a pairwise run: two recorded answers in one order, and the judges' votes.

`judge` and `replay` both work from the record, through this.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

from evalledger.ledger.errors import CheckFailed, Withheld
from evalledger.ledger.events import (
    GRADABLE,
    EpisodeFinished,
    PairedAnswer,
    PlannedEpisode,
)
from evalledger.ledger.format.streams import episode_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.runs import Run, read_runs
from evalledger.runners.engine.episode import recorded_item
from evalledger.runners.engine.spec import RunSpec, read_items
from evalledger.runners.episode.calls import Calls
from evalledger.runners.episode.conversation import read_conversation
from evalledger.runners.episode.inputs import Streams
from evalledger.runners.graders.base import Attempt
from evalledger.runners.graders.pairwise import PairPrompt
from evalledger.runners.graders.panel import PanelSession
from evalledger.runners.writer.episode import finish_episode


@dataclass(frozen=True)
class Source:
    """A run whose answers are compared."""

    context: ScoringContext
    plans: Sequence[PlannedEpisode]
    # An import has none.
    spec: RunSpec | None

    @classmethod
    def read(cls, snapshot: Snapshot, run: Run) -> Self:
        context = Query(snapshot).context(run)
        spec = None if run.plan.imported else read_items(cache(snapshot.stream), context)
        return cls(context, read_plan(snapshot, run.id), spec)

    def attempt(self, streams: Streams, answer: PairedAnswer) -> Attempt:
        """Reads an answer from its recorded transcript."""
        run, number = self.context.run.id, answer.episode
        if number is None or number >= len(self.plans):
            raise CheckFailed(f"it names an episode that run {run} does not have")
        stream = streams(episode_stream(run, number))
        ends = (end.event for end in stream.of(EpisodeFinished))
        if not any(end.attempt == answer.attempt and end.outcome in GRADABLE for end in ends):
            raise CheckFailed(f"it names an answer that run {run} does not have")
        item = recorded_item(self.spec, self.plans[number], stream)
        return Attempt(item, read_conversation(stream, item, answer.attempt or 0), self.context)


def read_sources(snapshot: Snapshot, run: Run) -> dict[str, Source]:
    """By subject, the runs whose answers a pairwise run compares."""
    known, found = {each.id: each for each in read_runs(snapshot, replaced=True)}, {}
    for party, id in zip(run.plan.compared or (), run.plan.sources or (), strict=False):
        if snapshot.hides(id):
            raise Withheld(f"The answers of run {id} are withheld.")
        # Otherwise one subject could be given the credit for another's answers.
        if id not in known or known[id].subject != party:
            raise CheckFailed(f"{id} is no run of {party.name}")
        found[party.name] = Source.read(snapshot, known[id])
    return found


async def judge_pair(
    context: ScoringContext,
    sources: dict[str, Source],
    streams: Streams,
    calls: Calls,
    sessions: Iterable[PanelSession],
) -> None:
    """Has the judges vote on the episode of these calls, and finishes it."""
    plan = calls.plan
    if plan.pair is None or not {each.subject for each in plan.pair} <= sources.keys():
        raise CheckFailed("it names no two answers of the runs that are compared")
    lacks = plan.pair[0].lacks or plan.pair[1].lacks
    if not lacks:
        first, second = (sources[each.subject].attempt(streams, each) for each in plan.pair)
        for session in sessions:
            await session.put(calls, PairPrompt(session.panel, first, second))
    end = EpisodeFinished(outcome=lacks or "answered", transient=calls.transient or None)
    finish_episode(calls.stream, plan, context, end, [])
