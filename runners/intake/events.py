"""From a source's facts to the events that a live run writes."""

from collections.abc import Mapping, Sequence

from evalledger.ledger.events import (
    AgentStopped,
    ArtifactChecked,
    CheckScored,
    EpisodeFinished,
    JudgeFailed,
    JudgeScored,
    MeasurementVoided,
    PanelConvened,
    Party,
    RunPlanned,
    SelfReported,
)
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream, episode_stream, run_stream
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.context import ScoringContext
from evalledger.runners.intake.details import record_details
from evalledger.runners.intake.source import (
    InputTurn,
    Reply,
    SourceEpisode,
    SourceRun,
    Step,
    ToolUse,
)
from evalledger.runners.providers.versions import RUNNER
from evalledger.runners.writer.episode import finish_episode
from evalledger.runners.writer.run import RunWriter
from evalledger.runners.writer.transcript import Transcriber


def open_run(
    source: SourceRun, rules: RuleSet, /, **content: Content
) -> tuple[RunWriter, ScoringContext]:
    """Open a source's run in a stream of its own, which need not be committed."""
    plan = RunPlanned(
        subject=Party(name=source.subject, model=source.model),
        harness=source.harness,
        temperature=source.temperature,
        battery=source.battery,
        battery_version=source.version,
        metrics=source.metrics,
        lower_is_better=source.lower_is_better or None,
        rules=rules.label,
        label=source.label,
        imported=source.kind,
        occurred=source.occurred,
        names=source.names or None,
        compared=tuple(Party(name=name) for name in source.compared) or None,
        # This needs format 2, whose salted leaves a narrowed bundle can hide.
        runner=RUNNER.version,
    )
    judges = tuple(Party(name=name) for name in source.judges)
    reserve = tuple(Party(name=name) for name in source.reserve)
    panel = None
    if source.metrics and (judges or reserve):
        panel = PanelConvened(metrics=source.metrics, judges=judges, reserve=reserve)
    writer = RunWriter(Stream(run_stream(source.id)))
    return writer, writer.open(
        plan, rules, panel, where=source.where, claims=source.claims, briefing=None, **content
    )


def episode_events(
    episodes: Mapping[int, SourceEpisode], context: ScoringContext
) -> list[tuple[Stream, SourceEpisode]]:
    """Build the whole streams of some imported episodes, which are given by their numbers."""
    run = context.run
    built = [(Stream(episode_stream(run.id, number)), each) for number, each in episodes.items()]
    # Each step for all of them, which is quicker than all steps for each.
    responses = [transcribe(stream, episode.steps) for stream, episode in built]
    for stream, episode in built:
        _record_findings(stream, episode, run.plan)
    for (stream, episode), texts in zip(built, responses, strict=True):
        end = EpisodeFinished(outcome=episode.outcome)
        finish_episode(stream, episode.plan, context, end, texts)
    return built


def _record_findings(stream: Stream, episode: SourceEpisode, plan: RunPlanned) -> None:
    if episode.stop:
        stream.record(AgentStopped(cause=episode.stop))
    if episode.claimed is not None:
        stream.record(SelfReported(fields={"success": episode.claimed}))
    if episode.verified is not None:
        stream.record(ArtifactChecked(check=plan.imported or "source", passed=episode.verified))
    for judge, scores in sorted(episode.grades.items()):
        if scores:
            stream.record(JudgeScored(judge=judge, scores=dict(scores)))
        else:
            stream.record(JudgeFailed(judge=judge, cause="missing"))
    for check, scores in sorted(episode.checks.items()):
        stream.record(CheckScored(check=check, scores=dict(scores)))
    if episode.details:
        record_details(stream, episode.details)
    if episode.void:
        stream.record(MeasurementVoided(metrics=plan.metrics, cause="source"))


def transcribe(stream: Stream, steps: Sequence[Step]) -> list[str]:
    """Record a source's turns and tool calls in an episode's stream, and return its responses."""
    writer = Transcriber(stream)
    unsent: list[InputTurn] = []
    for number, step in enumerate(steps):
        if isinstance(step, InputTurn):
            unsent.append(step)
            continue
        # A reply that opens the transcript has no request on record.
        if unsent or (number and isinstance(step, Reply)):
            writer.prompt(*unsent)
            unsent = []
        if isinstance(step, Reply):
            writer.response(**step._asdict())
        else:
            _use(writer, step)
    if unsent:
        writer.prompt(*unsent)
    return writer.responses


def _use(writer: Transcriber, use: ToolUse) -> None:
    call = writer.tool_call(use.tool, use.arguments)
    if use.outcome == "denied":
        writer.denial(call, use.output or "", use.explained)
    elif use.output is not None:
        writer.tool_result(call, use.output, use.outcome)
