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
    MeasurementVoided,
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
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream, episode_stream, run_stream
from evalledger.projections.query import Query
from evalledger.projections.rules.patterns import NotRepeated
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.runs import Run
from evalledger.projections.state.transcripts import responses
from evalledger.runners.engine.added import AddedSpec
from evalledger.runners.engine.episode import grade_later, load_attempt, recorded_item, run_episode
from evalledger.runners.engine.pairwise.episode import judge_pair, read_sources
from evalledger.runners.engine.recorded_calls import (
    check_call,
    check_plan,
    check_unanswered,
)
from evalledger.runners.engine.spec import RunSpec, read_panel, read_spec
from evalledger.runners.episode.calls import (
    Calls,
    PendingCall,
    RequestDiffers,
    ScoreFunction,
    first_error,
)
from evalledger.runners.episode.containers import Containers
from evalledger.runners.graders.base import Attempt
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

    # How many episodes were `driven`, only `stepped` through, `erased`, `withheld` or `pending`,
    # or `reread` from a recording's calls.
    episodes: Counter[str] = field(default_factory=Counter)
    # By number, the episodes that are `erased` or `withheld`.
    unreadable: dict[int, str] = field(default_factory=dict)
    requests: int = 0
    # Results of Python scorers, which are taken from the record.
    from_python: int = 0
    # The searches for whose sake episodes are counted as `unrepeated`.
    unrepeated: list[str] = field(default_factory=list)


class ReplayDiffers(CheckFailed):
    """An episode's events do not follow from its replies. `position` is that of its last."""

    def __init__(self, message: str, position: int) -> None:
        super().__init__(message)
        self.position = position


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

    if run.plan.open:
        check_plan(query.snapshot, run)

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
                    raise ReplayDiffers(f"{where}: {error}", stream.entries[-1].position) from None
                how = "withheld"
            found.episodes[how] += 1
            if how in ("erased", "withheld"):
                found.unreadable[number] = how
            found.requests += len(list(stream.of(PromptSent))) if how == "driven" else 0
            found.from_python += sum(e.event.check == "python" for e in _scorings(stream))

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
            at: _briefing(context(run.restated_after(panel.position)), panel.event.grader)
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

        @cache
        def added(edition: int) -> AddedSpec:
            rebuilt = (
                self.rebuilt.get(at) for at, e in panels.items() if e.event.grader == edition
            )
            return AddedSpec.read(streams, run, edition, next(rebuilt, None))

        self._model = run.subject.model
        self._added, self._stream = added, query.snapshot.stream
        self._sources = cache(lambda: read_sources(query.snapshot, run))
        self._added_panels = {at: e.event.grader for at, e in panels.items() if e.event.grader}
        self._run, self._context, self._panel, self._spec = run, context, panel, spec

    async def episode(self, number: int, plan: PlannedEpisode, recorded: Stream) -> str:
        ends = list(recorded.of(EpisodeFinished))
        if not ends:
            if self._run.plan.open:
                check_unanswered(recorded)
            return "pending"
        if any(recorded.of(ContentErased)):
            return "erased"
        end, restated = ends[-1].event, self._run.restated_after(ends[-1].position)
        if {*self._context(restated).rules.withheld} - {"weighting"}:
            return "withheld"
        if self._run.pairwise and not self._run.plan.imported:
            return await self._pair(self._context(restated), plan, recorded)
        spec = None if self._run.plan.imported else self._spec(restated)
        if spec:
            again = recorded.only(lambda event: isinstance(event, _LIVE))
            await run_episode(spec, number, again, ReplayRuntime(), end.attempt)
        else:
            if self._run.plan.open:
                check_call(recorded, plan, self._context(restated), self._model)
            again = recorded.only(self._is_the_sources)
            if (texts := responses(again, end.attempt)) is None:
                return "erased" if recorded.erasures.entries else "withheld"
            finish_episode(again, plan, self._context(restated), end, texts)
        await self._grade_later(spec, self._context(restated), plan, recorded, again, end.attempt)
        _compare(recorded, again)
        return "driven" if spec else "reread" if self._run.plan.open else "stepped"

    async def _pair(self, context: ScoringContext, plan: PlannedEpisode, recorded: Stream) -> str:
        """Shows each judge the two answers again, as the runs that gave them have them."""
        again = recorded.only(lambda event: isinstance(event, _LIVE))
        asked = dict.fromkeys(entry.event.call for entry in again.of(ResponseReceived))
        calls = Calls(again, plan, 0, ReplayRuntime())
        with suppress(KeyError):
            sessions = (
                PanelSession.repeating(self._panel(call.branch or ""), call) for call in asked
            )
            await judge_pair(context, self._sources(), self._stream, calls, sessions)
        if not any(again.of(EpisodeFinished)):
            raise CheckFailed("it has a vote from no judge of the run")
        _compare(recorded, again)
        return "driven"

    def _is_the_sources(self, event: Event) -> bool:
        """Whether an imported episode came with this event, which no added grader gave."""
        if isinstance(event, JudgeScored | JudgeFailed):
            return event.rubric is None
        if isinstance(event, CheckScored | ScorerFailed):
            return event.grader is None
        if isinstance(event, MeasurementVoided):
            return event.rules is None and self._run.from_files
        return isinstance(event, (*_LIVE, *_EVIDENCE))

    async def _grade_later(
        self,
        spec: RunSpec | None,
        context: ScoringContext,
        plan: PlannedEpisode,
        recorded: Stream,
        again: Stream,
        nth: int,
    ) -> None:
        """Repeats every recorded call to a judge, and the work of each scorer that was added."""
        asked = dict.fromkeys(entry.event.call for entry in again.of(ResponseReceived))
        to_judges = [call for call in asked if call.role == "judge" and call.attempt == nth]
        scorers = {e.event.grader for e in _scorings(recorded) if e.event.attempt == nth}
        # A grade from no grader of the run is left for `_compare` to find.
        editions = [e for e, each in self._run.added.items() if e in scorers and not each.convened]
        if not (to_judges or editions):
            return
        attempt = load_attempt(context, recorded_item(spec, plan, recorded), recorded)
        calls = Calls(again, plan, spec.seed if spec else 0, ReplayRuntime())
        for call in to_judges:
            with suppress(KeyError):
                session = PanelSession.repeating(self._panel(call.branch or ""), call)
                if edition := self._added_panels.get(call.branch or ""):
                    await self._grade_with(edition, attempt, calls, session)
                elif spec:
                    await grade_later(spec, attempt, calls, session)
        for edition in editions:
            await self._grade_with(edition, attempt, calls, None)

    async def _grade_with(
        self, edition: int, attempt: Attempt, calls: Calls, session: PanelSession | None
    ) -> None:
        added = self._added(edition)
        if problem := added.grader.check(attempt.item):
            raise CheckFailed(f"it has a grade, although {problem}")
        await added.grade(attempt, calls, session)


def _scorings(stream: Stream) -> list[Entry[CheckScored] | Entry[ScorerFailed]]:
    return [*stream.of(CheckScored), *stream.of(ScorerFailed)]


def _briefing(context: ScoringContext, added: int | None) -> JudgeSettings:
    subject, context = context.run.subject, context.added_panels.get(added or 0, context)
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
