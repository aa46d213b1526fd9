"""An episode: a deterministic function of its plan and the replies that it gets."""

from dataclasses import replace
from functools import partial

from evalledger.ledger.events import (
    GRADABLE,
    EpisodeFinished,
    ItemDescribed,
    PlannedEpisode,
    SandboxFailed,
)
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.items import description
from evalledger.projections.state.transcripts import responses
from evalledger.runners.agents import self_reports
from evalledger.runners.agents.local_env import LocalEnvironment
from evalledger.runners.agents.loop import converse
from evalledger.runners.agents.sandbox_env import SandboxEnvironment, next_attempt
from evalledger.runners.agents.tools import ToolRunner
from evalledger.runners.engine.spec import RunSpec
from evalledger.runners.episode.calls import Calls, Runtime, gather
from evalledger.runners.episode.conversation import read_conversation
from evalledger.runners.graders.base import Attempt, grade
from evalledger.runners.graders.builtin import PanelGrader
from evalledger.runners.graders.panel import PanelSession
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.writer.episode import finish_episode
from evalledger.runners.writer.searches import record_search
from evalledger.sandbox import EngineFailure


async def run_subject(spec: RunSpec, calls: Calls, item: ResolvedItem, number: int) -> Attempt:
    """Gives the item to the subject, with tools if it is an agent. `number` is the attempt's."""
    if (agent := item.agent) is None:
        return Attempt(item, await converse(calls, spec.subject, item, number), spec.context)
    environment = (
        SandboxEnvironment(calls, number, item, agent.sandbox)
        if agent.sandbox
        else LocalEnvironment(calls, number, item.seed or 0)
    )
    tools = ToolRunner(calls, number, agent, environment.execute, item.seed)
    if isinstance(environment, SandboxEnvironment):
        async with environment:
            talk = await converse(calls, spec.subject, item, number, tools)
            if talk.outcome in GRADABLE:
                await environment.collect()
    else:
        talk = await converse(calls, spec.subject, item, number, tools)
    return Attempt(item, talk, spec.context, partial(environment.check, tools.carried_out))


async def run_episode(
    spec: RunSpec, number: int, stream: Stream, runtime: Runtime, attempt_number: int | None = None
) -> None:
    """Runs, grades and finishes an episode."""
    plan, context = spec.episodes[number], spec.context
    calls, item = Calls(stream, plan, spec.seed, runtime), spec.item(plan)
    nth, graders = attempt_number or next_attempt(stream), spec.graders(item)
    try:
        attempt = await run_subject(spec, calls, item, nth)
        talk = attempt.talk
        if talk.outcome in GRADABLE:
            await grade([each for each in graders if not each.reads_responses], attempt, calls)
    except EngineFailure as failure:
        # Our fault and not the subject's, so it is not measured, and a resume tries again.
        stream.record(SandboxFailed(attempt=nth), message=Content.of(str(failure)))
        end = EpisodeFinished(attempt=nth, outcome="error", transient=True)
        return finish_episode(stream, plan, context, end, responses(stream, nth) or [])
    if talk.outcome in GRADABLE and not record_search(stream, nth, context.rules, talk.responses):
        if item.agent:
            await gather(
                self_reports.ask(calls, spec.subject, talk, branch, question)
                for branch, question in item.agent.questions.items()
            )
        attempt = replace(attempt, session=spec.first_session(plan))
        await grade([each for each in graders if each.reads_responses], attempt, calls)
    end = EpisodeFinished(attempt=nth, outcome=talk.outcome, transient=calls.transient or None)
    return finish_episode(stream, plan, context, end, talk.responses)


def recorded_item(spec: RunSpec | None, plan: PlannedEpisode, stream: Stream) -> ResolvedItem:
    """Reads an episode's item. An import has no spec, and its turns are in the stream."""
    if spec:
        return spec.item(plan)
    for entry in stream.of(ItemDescribed):
        stream.require(entry, "item")
    said = description(stream, None)
    target = tuple(said["target"]) if isinstance(said.get("target"), list) else said.get("target")
    return ResolvedItem.model_construct(
        id=plan.item,
        domain=plan.domain,
        turns=(),
        target=target,
        choices=tuple(said.get("choices", ())),
        fields=said.get("fields", {}),
    )


def load_attempt(context: ScoringContext, item: ResolvedItem, stream: Stream) -> Attempt:
    """Reads a finished episode's attempt from its recorded transcript."""
    *_, end = stream.of(EpisodeFinished)
    return Attempt(item, read_conversation(stream, item, end.event.attempt), context, finished=True)


async def grade_later(spec: RunSpec, attempt: Attempt, calls: Calls, session: PanelSession) -> None:
    """Adds judges' verdicts to a finished episode."""
    graders = [each for each in spec.graders(attempt.item) if isinstance(each, PanelGrader)]
    await grade(graders, replace(attempt, session=session), calls)
