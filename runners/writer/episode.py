"""The events that follow from the rules. Live runs and imports record them the same way."""

from collections import defaultdict

from evalledger.ledger.events import (
    GRADABLE,
    EpisodeFinished,
    JudgeRecused,
    MeasurementVoided,
    PlannedEpisode,
    TextSearched,
)
from evalledger.ledger.format.streams import Stream
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state.episodes import Episode
from evalledger.runners.writer.searches import record_search


def record_recusals(stream: Stream, plan: PlannedEpisode, context: ScoringContext) -> None:
    """Record which judges are recused from an episode."""
    for judge, substitute in context.seating_for(plan).recused.items():
        recusal = JudgeRecused(judge=judge, substitute=substitute, rules=context.rules.label)
        stream.record_once(recusal)


def record_voids(stream: Stream, episode: Episode, context: ScoringContext) -> None:
    """Record which of an episode's measurements the rules void."""
    causes: dict[str, list[str]] = defaultdict(list)
    for metric in context.metrics:
        measurement = measure(episode, metric, context)
        if measurement.status == "void" and measurement.cause and measurement.cause != "struck":
            causes[measurement.cause].append(metric)
    for cause, metrics in causes.items():
        void = MeasurementVoided(metrics=tuple(metrics), cause=cause, rules=context.rules.label)
        stream.record_once(void)


def finish_episode(
    stream: Stream,
    plan: PlannedEpisode,
    context: ScoringContext,
    end: EpisodeFinished,
    texts: list[str],
) -> None:
    """Finishes an episode whose responses (`texts`) and grades are in its stream."""
    rules = context.rules
    end = end.model_copy(update={"length": sum(map(len, texts)) if texts else None})
    if end.outcome in GRADABLE and not record_search(stream, end.attempt, rules, texts):
        record_recusals(stream, plan, context)
    episode = Episode(0, plan)
    for entry in stream.entries:
        if type(entry.event) is not TextSearched or entry.event.rules == rules.label:
            episode.add(entry, lambda _: rules)
    finished, episode.end = episode.end == end, end
    if context.by_response and any(grading.response for grading in episode.gradings):
        for panel in context.panels(episode):
            record_recusals(stream, plan, panel)
    record_voids(stream, episode, context.as_planned)
    if not finished:
        stream.record(end)
