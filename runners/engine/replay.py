"""Driving a run again from its recorded replies, with no network, to find what differs."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from evalledger.ledger.errors import CheckFailed, Erased, Withheld
from evalledger.ledger.events import (
    AgentStopped,
    ArtifactChecked,
    ArtifactCollected,
    CheckScored,
    ContentErased,
    ElementChecked,
    EpisodeFinished,
    Event,
    JudgeFailed,
    JudgeScored,
    PanelConvened,
    PlannedEpisode,
    PromptSent,
    ResponseReceived,
    SandboxFailed,
    SandboxStarted,
    ScorerFailed,
    SearchTimedOut,
    SelfReported,
    ToolCalled,
    ToolDenied,
    ToolReturned,
)
from evalledger.ledger.format.streams import Stream, episode_stream, run_stream
from evalledger.projections.query import Query
from evalledger.projections.rules.patterns import NotRepeated
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.runs import Run
from evalledger.projections.state.transcripts import responses
from evalledger.runners.engine.episode import grade_later, load_attempt, run_episode
from evalledger.runners.engine.spec import RunSpec, read_panel, read_spec
from evalledger.runners.episode.calls import Calls, PendingCall, RequestDiffers, ScoreFunction, first_error
from evalledger.runners.episode.containers import Containers
from evalledger.runners.graders.mask import names_to_mask
from evalledger.runners.graders.panel import PanelConfig, PanelSession
from evalledger.runners.graders.rubric import JudgeSettings
from evalledger.runners.items.tasks import MakeTask
from evalledger.runners.providers import Reply
from evalledger.runners.writer.episode import finish_episode

# What came from outside. A replay starts from these, and derives every other event again.
_LIVE = (
    PromptSent,
    ResponseReceived,
    ToolReturned,
    SandboxStarted,
    SandboxFailed,
    ArtifactCollected,
    ArtifactChecked,
)
# Events that move figures: the record may hold none that the replay lacks.
_EVIDENCE = (
    JudgeScored,
    JudgeFailed,
    CheckScored,
    ScorerFailed,
    ElementChecked,
    SearchTimedOut,
    SelfReported,
    AgentStopped,
    ToolCalled,
    ToolDenied,
)


@dataclass
class Replayed:
    """What a replay checked."""

    # How many episodes were `driven`, only `stepped` through, `erased`, `withheld` or `pending`.
    episodes: Counter[str] = field(default_factory=Counter)
    requests: int = 0
    # The searches for whose sake episodes are counted as `unrepeated`.
    unrepeated: list[str] = field(default_factory=list)


@dataclass
class ReplayRuntime:
    """Gives back a recorded error that was never got past, and nothing else."""

    containers: Containers | None = None
    task: MakeTask | None = None
    scorers: Mapping[str, ScoreFunction] = field(default_factory=dict)

    async def send(self, call: PendingCall) -> Reply:
        if call.last is None:
            raise CheckFailed(f"the replay calls {call.name} where no reply is on record")
        return call.last

    async def durable(self, stream: Stream) -> None:
        pass


def replay(query: Query, run: Run) -> Replayed:
    """Derives a run's events again, and raises CheckFailed at the first that differs."""
    replayer, found = _Replayer(query, run), Replayed()

    async def every_episode() -> None:
        for number, plan in enumerate(read_plan(query.snapshot, run.id)):
            stream = query.snapshot.stream(episode_stream(run.id, number))
            try:
                how = await replayer.episode(number, plan, stream)
            except* NotRepeated as slow:
                how = "unrepeated"
                found.unrepeated.append(f"Item {plan.item}: {first_error(slow)}")
            except* Erased:
                how = "erased"
            except* Withheld:
                how = "withheld"
            except* CheckFailed as failed:
                error = first_error(failed)
                # A name that only the withheld list has may have been masked.
                if not (replayer.rebuilt and isinstance(error, RequestDiffers)):
                    where = f"Run {run.id} differs at item {plan.item}, repeat {plan.repeat}"
                    raise CheckFailed(f"{where}: {error}") from None
                how = "withheld"
            found.episodes[how] += 1
            found.requests += len(list(stream.of(PromptSent))) if how == "driven" else 0

    asyncio.run(every_episode())
    return found


class _Replayer:
    def __init__(self, query: Query, run: Run) -> None:
        streams = cache(query.snapshot.stream)

        @cache
        def context(restated: int | None) -> ScoringContext:
            """The rules and the rubric that held until a restatement, or that hold now."""
            then = run if restated is None else query.at(restated - 1).run_named(run.id)
            return ScoringContext.of(then, query.rules_named(then.rules))

        panels = {f"panel:{e.seq}": e for e in streams(run_stream(run.id)).of(PanelConvened)}
        bundle = query.snapshot.bundle
        withheld = (bundle and bundle.manifest.withheld) or ()
        # A narrowed bundle withholds a briefing that names other subjects. The rest of it follows
        # from the rules, and each request's digest shows whether that is enough.
        self.rebuilt = {
            at: _briefing(context(run.restated_after(panel.position)))
            for at, panel in panels.items()
            if panel.position in withheld
        }

        @cache
        def panel(at: str) -> PanelConfig:
            return read_panel(streams, run, panels[at], self.rebuilt.get(at))

        @cache
        def spec(restated: int | None) -> RunSpec:
            first = panel(next(iter(panels))) if run.judged else None
            return read_spec(streams, context(restated), first)

        self._run, self._context, self._panel, self._spec = run, context, panel, spec

    async def episode(self, number: int, plan: PlannedEpisode, recorded: Stream) -> str:
        ends = list(recorded.of(EpisodeFinished))
        if not ends:
            return "pending"
        if any(recorded.of(ContentErased)):
            return "erased"
        end, restated = ends[-1].event, self._run.restated_after(ends[-1].position)
        if {*self._context(restated).rules.withheld} - {"weighting"}:
            return "withheld"
        if self._run.plan.imported:
            again = recorded.only(*_LIVE, *_EVIDENCE)
            if (texts := responses(again, end.attempt)) is None:
                return "erased" if recorded.erasures.entries else "withheld"
            finish_episode(again, plan, self._context(restated), end, texts)
        else:
            again = recorded.only(*_LIVE)
            await run_episode(self._spec(restated), number, again, ReplayRuntime(), end.attempt)
            await self._ask_judges(self._spec(restated), number, recorded, again, end.attempt)
        _compare(recorded, again)
        return "stepped" if self._run.plan.imported else "driven"

    async def _ask_judges(
        self, spec: RunSpec, number: int, recorded: Stream, again: Stream, nth: int
    ) -> None:
        """Repeats every recorded call to a judge, including those that `judge` made later."""
        asked = dict.fromkeys(entry.event.call for entry in again.of(ResponseReceived))
        if to_judges := [call for call in asked if call.role == "judge" and call.attempt == nth]:
            attempt = load_attempt(spec, number, recorded)
            calls = Calls(again, spec.episodes[number], spec.seed, ReplayRuntime())
            for call in to_judges:
                # A verdict from no panel's judge is left for `_compare` to find.
                with suppress(KeyError):
                    panel = self._panel(call.branch or "")
                    session = PanelSession(panel, [call.judge or ""], call.step)
                    await grade_later(spec, attempt, calls, session)


def _briefing(context: ScoringContext) -> JudgeSettings:
    subject = context.run.subject
    masked = names_to_mask([subject.name, subject.model, subject.company])
    return JudgeSettings.under(context.rules, masked)


def _compare(recorded: Stream, again: Stream) -> None:
    derived = [entry.event for entry in again.entries]
    on_record = [entry.event for entry in recorded.entries]
    attempt = max(entry.event.attempt for entry in recorded.of(EpisodeFinished))
    for entry in recorded.entries:
        event = entry.event
        # A failure may have been overtaken by a later try of the same call.
        overtaken = isinstance(event, JudgeFailed) and not event.scores
        overtaken |= isinstance(event, AgentStopped) and event.cause == "unanswered"
        keyed = event.call if isinstance(event, ToolCalled | ToolDenied) else event
        counts = (
            isinstance(event, _EVIDENCE) and vars(keyed)["attempt"] == attempt and not overtaken
        )
        if counts and event not in derived:
            raise CheckFailed(
                f"position {entry.position} does not follow from the replies: {_describe(event)}"
            )
    ends = [_settled(list(stream.of(EpisodeFinished))[-1].event) for stream in (recorded, again)]
    if ends[0] != ends[1]:
        raise CheckFailed(
            f"the replay ends with {_describe(ends[1])}, the record with {_describe(ends[0])}"
        )
    for event in derived:
        if not isinstance(event, (*_LIVE, EpisodeFinished)) and event not in on_record:
            raise CheckFailed(
                f"the replay gives an event that the record lacks: {_describe(event)}"
            )


def _settled(end: EpisodeFinished) -> EpisodeFinished:
    """Grades fetched later can make good a call that had failed when the episode finished."""
    return end.model_copy(update={"transient": None})


def _describe(event: Event) -> str:
    return f"{event.TYPE} {event.model_dump_json(exclude_none=True)}"
