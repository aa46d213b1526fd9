"""An episode: a deterministic function of its plan and the replies that it gets."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from evalledger.ledger.events import GRADABLE, Call, EpisodeFinished, Outcome
from evalledger.ledger.streams import Stream
from evalledger.runners.assignments import Assignment
from evalledger.runners.batteries import Item
from evalledger.runners.calls import Calls, Speaker, World
from evalledger.runners.concluding import conclude, note_recusals, note_search
from evalledger.runners.judging import Bench, Hearing
from evalledger.runners.providers import Request, Turn


@dataclass(frozen=True)
class Conversation:
    attempt: int
    system: str | None
    turns: tuple[Turn, ...]
    parts: tuple[str, ...]
    outcome: Outcome
    transient: bool

    @property
    def responses(self) -> list[str]:
        return [turn.text for turn in self.turns if turn.role == "assistant"]

    def before(self, bench: Bench, calls: Calls) -> Hearing:
        request = bench.request(self.system, self.turns)
        parts = (f"panel:{bench.seq}", *self.parts)
        return Hearing(calls, self.attempt, bench, request, parts)


async def converse(calls: Calls, subject: Speaker, item: Item, attempt: int) -> Conversation:
    """Gives the item's turns in order, until one gets nothing that could be graded."""
    turns: tuple[Turn, ...] = ()
    parts: tuple[str, ...] = ("system",) if item.system or subject.model.system else ()
    for step, text in enumerate(item.turns):
        turns += (Turn("user", text),)
        call = Call(attempt=attempt, step=step)
        answer = await calls.ask(
            call, subject, Request(turns, item.system), (*parts, f"item:{step}")
        )
        reply, parts = answer.reply, answer.parts
        if not answer.transient:
            turns += (Turn("assistant", reply.text, reply.native),)
        if reply.outcome not in GRADABLE:
            break
    return Conversation(attempt, item.system, turns, parts, reply.outcome, answer.transient)


async def play(assignment: Assignment, number: int, stream: Stream, world: World) -> None:
    plan, footing, bench = assignment.episodes[number], assignment.footing, assignment.bench
    calls = Calls(stream, plan, footing.run.plan.seed, world)
    talk = await converse(calls, assignment.subject, assignment.item(plan), attempt=1)
    transient = talk.transient
    answered = talk.outcome in GRADABLE
    if answered and not note_search(stream, talk.attempt, footing.rules, talk.responses):
        note_recusals(stream, footing)
        hearing = talk.before(bench, calls)
        async with asyncio.TaskGroup() as group:
            asked = [group.create_task(hearing.hear(hearing.key(j.name))) for j in bench.judges]
        transient = any(task.result().transient for task in asked)
    end = EpisodeFinished(attempt=talk.attempt, outcome=talk.outcome, transient=transient or None)
    conclude(stream, plan, footing, end, talk.responses)


async def hear_again(
    assignment: Assignment, number: int, stream: Stream, world: World, judges: Sequence[str]
) -> None:
    """Puts a finished episode before some judges. Its subject's replies are all on record."""
    plan, (*_, end) = assignment.episodes[number], stream.of(EpisodeFinished)
    calls = Calls(stream, plan, assignment.footing.run.plan.seed, world)
    talk = await converse(calls, assignment.subject, assignment.item(plan), end.event.attempt)
    hearing = talk.before(assignment.bench, calls)
    async with asyncio.TaskGroup() as group:
        for judge in judges:
            group.create_task(hearing.insist(judge))
