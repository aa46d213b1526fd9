"""An episode: a deterministic function of its plan and the replies that it gets."""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from evalledger.ledger.content import Content
from evalledger.ledger.events import (
    GRADABLE,
    CheckScored,
    EpisodeFinished,
    ResponseReceived,
    SandboxFailed,
)
from evalledger.ledger.streams import Stream
from evalledger.projections.rules import OVERALL
from evalledger.projections.transcripts import is_response, responses
from evalledger.runners.agents import reports
from evalledger.runners.agents.errand import Errand
from evalledger.runners.agents.toolbox import Toolbox
from evalledger.runners.agents.workshop import Workshop, next_attempt
from evalledger.runners.concluding import conclude, note_recusals
from evalledger.runners.grading.checklists import Sheet
from evalledger.runners.grading.judging import Bench, Docket, Hearing
from evalledger.runners.playing.assignments import Assignment
from evalledger.runners.playing.calls import Calls, World
from evalledger.runners.playing.conversations import Conversation, converse
from evalledger.runners.searches import note_search
from evalledger.runners.studies.items import Brief
from evalledger.sandbox import EngineFailure

T = TypeVar("T")


async def together(steps: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(step) for step in steps]
    return [task.result() for task in tasks]


def first_error(error: BaseException) -> BaseException:
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def act(assignment: Assignment, calls: Calls, item: Brief, attempt: int) -> Conversation:
    """The subject's turns and, for an agent, the checks on what it made."""
    agent, subject = item.agent, assignment.subject
    if agent is None:
        return await converse(calls, subject, item, attempt)
    if agent.sandbox is None:
        errand = Errand(calls, attempt, item.seed or 0)
        toolbox = Toolbox(calls, attempt, agent, errand.execute, item.seed)
        talk = await converse(calls, subject, item, attempt, toolbox)
        passed = errand.check(toolbox.carried_out) if talk.outcome in GRADABLE else None
    else:
        async with Workshop(calls, attempt, item, agent.sandbox, assignment.checked) as workshop:
            toolbox = Toolbox(calls, attempt, agent, workshop.execute, item.seed)
            talk = await converse(calls, subject, item, attempt, toolbox)
            made = await workshop.collect() if talk.outcome in GRADABLE else None
        passed = await workshop.check(made, toolbox.carried_out) if made and item.checks else None
    if passed is not None:
        scores = {assignment.checked: float(passed)}
        calls.stream.record_once(CheckScored(attempt=attempt, check="artifact", scores=scores))
    return talk


def _sheet(item: Brief, stream: Stream, talk: Conversation) -> Sheet | None:
    if not item.checklist:
        return None
    outcomes = {e.event.outcome for e in stream.of(ResponseReceived) if is_response(e.event)}
    refused = item.refusal_probe and outcomes == {"refused"}
    return Sheet.of(item.checklist, talk.responses, stream, talk.attempt, refused=refused)


def _marked(item: Brief, stream: Stream, talk: Conversation) -> bool:
    """Records what a checklist can match, and says whether that leaves nothing for a judge."""
    if (sheet := _sheet(item, stream, talk)) is None:
        return False
    sheet.record(stream, sheet.matched, attempt=talk.attempt)
    if (score := sheet.score({})) is not None:
        stream.record_once(
            CheckScored(attempt=talk.attempt, check="checklist", scores={OVERALL: score})
        )
    return score is not None or sheet.void


def before(bench: Bench, calls: Calls, item: Brief, talk: Conversation) -> Hearing:
    docket = Docket(bench, talk.system, talk.turns, _sheet(item, calls.stream, talk))
    return Hearing(calls, talk.attempt, docket, (f"panel:{bench.seq}", *talk.parts))


async def play(
    assignment: Assignment, number: int, stream: Stream, world: World, attempt: int | None = None
) -> None:
    plan, footing, bench = assignment.episodes[number], assignment.footing, assignment.bench
    calls, item = Calls(stream, plan, assignment.seed, world), assignment.item(plan)
    attempt = attempt or next_attempt(stream)
    try:
        talk = await act(assignment, calls, item, attempt)
    except EngineFailure as failure:
        # Our fault and not the subject's, so it is not measured, and a resume tries again.
        stream.record(SandboxFailed(attempt=attempt), message=Content.of(str(failure)))
        end = EpisodeFinished(attempt=attempt, outcome="error", transient=True)
        return conclude(stream, plan, footing, end, responses(stream, attempt) or [])
    transient = [talk.transient]
    if talk.outcome in GRADABLE and not note_search(stream, attempt, footing.rules, talk.responses):
        if item.agent:
            transient += await together(
                reports.ask(calls, assignment.subject, talk, branch, question)
                for branch, question in item.agent.questions.items()
            )
        if not _marked(item, stream, talk) and bench:
            note_recusals(stream, plan, footing)
            hearing = before(bench, calls, item, talk)
            names = [judge.name for judge in bench.judges]
            if footing.rules.panel_size:
                names = [name for name in footing.seating_for(plan).called if name in names]
            heard = await together(hearing.hear(hearing.key(name)) for name in names)
            transient += [each.transient for each in heard]
    end = EpisodeFinished(attempt=attempt, outcome=talk.outcome, transient=any(transient) or None)
    return conclude(stream, plan, footing, end, talk.responses)


async def recall(
    assignment: Assignment, number: int, stream: Stream, world: World
) -> tuple[Calls, Brief, Conversation]:
    """A finished episode's conversation. The subject's replies are all on record."""
    plan, (*_, end) = assignment.episodes[number], stream.of(EpisodeFinished)
    calls = Calls(stream, plan, assignment.seed, world)
    item = assignment.item(plan)
    return calls, item, await act(assignment, calls, item, end.event.attempt)


async def hear_again(
    assignment: Assignment,
    bench: Bench,
    number: int,
    stream: Stream,
    world: World,
    judges: Sequence[str],
) -> None:
    hearing = before(bench, *await recall(assignment, number, stream, world))
    await together(map(hearing.insist, judges))
