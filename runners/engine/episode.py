"""An episode: a deterministic function of its plan and the replies that it gets."""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from evalledger.ledger.events import (
    GRADABLE,
    CheckScored,
    EpisodeFinished,
    ResponseReceived,
    SandboxFailed,
)
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.projections.state.transcripts import is_response, responses
from evalledger.runners.agents import self_reports
from evalledger.runners.agents.local_env import LocalEnvironment
from evalledger.runners.agents.loop import converse
from evalledger.runners.agents.sandbox_env import SandboxEnvironment, next_attempt
from evalledger.runners.agents.tools import ToolRunner
from evalledger.runners.engine.spec import RunSpec
from evalledger.runners.episode.calls import Calls, Runtime
from evalledger.runners.episode.conversation import Conversation
from evalledger.runners.graders.checklist import ChecklistResult
from evalledger.runners.graders.panel import JudgeCall, JudgePrompt, PanelConfig
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.writer.episode import finish_episode, record_recusals
from evalledger.runners.writer.searches import record_search
from evalledger.sandbox import EngineFailure

T = TypeVar("T")


async def gather(steps: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(step) for step in steps]
    return [task.result() for task in tasks]


def first_error(error: BaseException) -> BaseException:
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def run_subject(
    spec: RunSpec, calls: Calls, item: ResolvedItem, attempt: int
) -> Conversation:
    """The subject's turns and, for an agent, the checks on what it made."""
    agent, subject = item.agent, spec.subject
    if agent is None:
        return await converse(calls, subject, item, attempt)
    if agent.sandbox is None:
        local = LocalEnvironment(calls, attempt, item.seed or 0)
        tool_runner = ToolRunner(calls, attempt, agent, local.execute, item.seed)
        talk = await converse(calls, subject, item, attempt, tool_runner)
        passed = local.check(tool_runner.carried_out) if talk.outcome in GRADABLE else None
    else:
        async with SandboxEnvironment(
            calls, attempt, item, agent.sandbox, spec.checked
        ) as sandboxed:
            tool_runner = ToolRunner(calls, attempt, agent, sandboxed.execute, item.seed)
            talk = await converse(calls, subject, item, attempt, tool_runner)
            made = await sandboxed.collect() if talk.outcome in GRADABLE else None
        passed = (
            await sandboxed.check(made, tool_runner.carried_out) if made and item.checks else None
        )
    if passed is not None:
        scores = {spec.checked: float(passed)}
        calls.stream.record_once(CheckScored(attempt=attempt, check="artifact", scores=scores))
    return talk


def _checklist(item: ResolvedItem, stream: Stream, talk: Conversation) -> ChecklistResult | None:
    if not item.checklist:
        return None
    outcomes = {e.event.outcome for e in stream.of(ResponseReceived) if is_response(e.event)}
    refused = item.refusal_probe and outcomes == {"refused"}
    return ChecklistResult.of(item.checklist, talk.responses, stream, talk.attempt, refused=refused)


def _marked(item: ResolvedItem, stream: Stream, talk: Conversation) -> bool:
    """Records what a checklist can match, and says whether that leaves nothing for a judge."""
    if (checklist := _checklist(item, stream, talk)) is None:
        return False
    checklist.record(stream, checklist.matched, attempt=talk.attempt)
    if (score := checklist.score({})) is not None:
        stream.record_once(
            CheckScored(attempt=talk.attempt, check="checklist", scores={OVERALL: score})
        )
    return score is not None or checklist.void


def judge_call_for(
    panel: PanelConfig, calls: Calls, item: ResolvedItem, talk: Conversation
) -> JudgeCall:
    judge_prompt = JudgePrompt(panel, talk.system, talk.turns, _checklist(item, calls.stream, talk))
    return JudgeCall(calls, talk.attempt, judge_prompt, (f"panel:{panel.seq}", *talk.parts))


async def run_episode(
    spec: RunSpec, number: int, stream: Stream, runtime: Runtime, attempt: int | None = None
) -> None:
    plan, context, panel = spec.episodes[number], spec.context, spec.panel
    calls, item = Calls(stream, plan, spec.seed, runtime), spec.item(plan)
    attempt = attempt or next_attempt(stream)
    try:
        talk = await run_subject(spec, calls, item, attempt)
    except EngineFailure as failure:
        # Our fault and not the subject's, so it is not measured, and a resume tries again.
        stream.record(SandboxFailed(attempt=attempt), message=Content.of(str(failure)))
        end = EpisodeFinished(attempt=attempt, outcome="error", transient=True)
        return finish_episode(stream, plan, context, end, responses(stream, attempt) or [])
    transient = [talk.transient]
    if talk.outcome in GRADABLE and not record_search(
        stream, attempt, context.rules, talk.responses
    ):
        if item.agent:
            transient += await gather(
                self_reports.ask(calls, spec.subject, talk, branch, question)
                for branch, question in item.agent.questions.items()
            )
        if not _marked(item, stream, talk) and panel:
            record_recusals(stream, plan, context)
            judge_call = judge_call_for(panel, calls, item, talk)
            names = [judge.name for judge in panel.judges]
            if context.rules.panel_size:
                names = [name for name in context.seating_for(plan).called if name in names]
            results = await gather(judge_call.ask(judge_call.key(name)) for name in names)
            transient += [each.transient for each in results]
    end = EpisodeFinished(attempt=attempt, outcome=talk.outcome, transient=any(transient) or None)
    return finish_episode(stream, plan, context, end, talk.responses)


async def load_attempt(
    spec: RunSpec, number: int, stream: Stream, runtime: Runtime
) -> tuple[Calls, ResolvedItem, Conversation]:
    """A finished episode's conversation. The subject's replies are all on record."""
    plan, (*_, end) = spec.episodes[number], stream.of(EpisodeFinished)
    calls = Calls(stream, plan, spec.seed, runtime)
    item = spec.item(plan)
    return calls, item, await run_subject(spec, calls, item, end.event.attempt)


async def ask_judges_again(
    spec: RunSpec,
    panel: PanelConfig,
    number: int,
    stream: Stream,
    runtime: Runtime,
    judges: Sequence[str],
) -> None:
    judge_call = judge_call_for(panel, *await load_attempt(spec, number, stream, runtime))
    await gather(map(judge_call.retry_until_valid, judges))
