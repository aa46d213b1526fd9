"""From a source's facts to the events that a live run writes."""

from collections.abc import Iterator
from datetime import UTC, datetime

from evalledger.ledger.content import Content
from evalledger.ledger.events import (
    ArtifactChecked,
    Call,
    CheckScored,
    EpisodeFinished,
    JudgeFailed,
    JudgeScored,
    MeasurementVoided,
    PanelConvened,
    Party,
    PromptSent,
    ResponseReceived,
    RunPlanned,
    SelfReported,
)
from evalledger.ledger.streams import Stream, episode_stream, run_stream
from evalledger.projections.history import Run
from evalledger.projections.measuring import Footing
from evalledger.projections.rules import RuleSet
from evalledger.projections.seating import Panel
from evalledger.runners.concluding import conclude
from evalledger.runners.importing.facts import SourceEpisode, SourceRun


def run_of(source: SourceRun, rules: RuleSet) -> Run:
    """The run as the projections will see it once it is recorded."""
    plan = RunPlanned(
        subject=Party(name=source.subject, model=source.model),
        harness=source.harness,
        temperature=source.temperature,
        battery=source.battery,
        battery_version=source.version,
        metrics=source.metrics,
        rules=rules.label,
        label=source.label,
        imported=source.kind,
        occurred=source.occurred,
    )
    judges = {name: Party(name=name) for name in (*source.judges, *source.reserve)}
    date = source.occurred or datetime.now(UTC)
    panel, judged = Panel(judges, source.judges), source.metrics if judges else ()
    return Run(source.id, plan, date, rules.label, panel=panel, judged=judged)


def opening(run: Run, source: SourceRun, digest: str) -> Stream:
    stream = Stream(run_stream(run.id))
    stream.record(run.plan, source=Content.of({**source.source, "digest": digest}))
    if run.judged:
        judges = tuple(map(run.panel.party, source.judges))
        reserve = tuple(map(run.panel.party, source.reserve))
        stream.record(PanelConvened(metrics=run.judged, judges=judges, reserve=reserve))
    return stream


def episode_events(episode: SourceEpisode, number: int, footing: Footing) -> Stream:
    run = footing.run
    stream = Stream(episode_stream(run.id, number))
    if episode.prompt is not None:
        turns = Content.of([{"role": "user", "text": episode.prompt}])
        stream.record(PromptSent(call=Call(), parts=("turns",)), turns=turns)
    if episode.response is not None:
        reply = Content.of({"text": episode.response})
        stream.record(ResponseReceived(call=Call(), outcome=episode.outcome), reply=reply)
    if episode.claimed is not None:
        stream.record(SelfReported(fields={"success": episode.claimed}))
    if episode.verified is not None:
        stream.record(ArtifactChecked(check=run.plan.imported or "source", passed=episode.verified))
    for grade in _grades(episode):
        stream.record(grade)
    if episode.void:
        stream.record(MeasurementVoided(metrics=run.plan.metrics, cause="source"))
    texts = [] if episode.response is None else [episode.response]
    conclude(stream, episode.plan, footing, EpisodeFinished(outcome=episode.outcome), texts)
    return stream


def _grades(episode: SourceEpisode) -> Iterator[JudgeScored | JudgeFailed | CheckScored]:
    for judge, scores in sorted(episode.grades.items()):
        if scores:
            yield JudgeScored(judge=judge, scores=dict(scores))
        else:
            yield JudgeFailed(judge=judge, cause="missing")
    for check, scores in sorted(episode.checks.items()):
        yield CheckScored(check=check, scores=dict(scores))
