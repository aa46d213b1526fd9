"""The events that follow from the rules. Live runs and imports record them the same way."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from evalledger.ledger.events import (
    GRADABLE,
    EpisodeFinished,
    EpisodesPlanned,
    JudgeRecused,
    MeasurementVoided,
    PlannedEpisode,
    TextSearched,
)
from evalledger.ledger.streams import Stream
from evalledger.projections.episodes import Episode
from evalledger.projections.footing import Footing
from evalledger.projections.measuring import measure
from evalledger.runners.searches import note_search

EPISODES_PER_EVENT = 1000


def plan_events(episodes: Iterator[PlannedEpisode]) -> Iterator[EpisodesPlanned]:
    while part := tuple(islice(episodes, EPISODES_PER_EVENT)):
        yield EpisodesPlanned(episodes=part)


def note_recusals(stream: Stream, plan: PlannedEpisode, footing: Footing) -> None:
    for judge, substitute in footing.seating_for(plan).recused.items():
        recusal = JudgeRecused(judge=judge, substitute=substitute, rules=footing.rules.label)
        stream.record_once(recusal)


def note_voids(stream: Stream, episode: Episode, footing: Footing) -> None:
    causes: dict[str, list[str]] = defaultdict(list)
    for metric in footing.metrics:
        measurement = measure(episode, metric, footing)
        if measurement.status == "void" and measurement.cause and measurement.cause != "struck":
            causes[measurement.cause].append(metric)
    for cause, metrics in causes.items():
        void = MeasurementVoided(metrics=tuple(metrics), cause=cause, rules=footing.rules.label)
        stream.record_once(void)


def conclude(
    stream: Stream, plan: PlannedEpisode, footing: Footing, end: EpisodeFinished, texts: list[str]
) -> None:
    """Finishes an episode whose responses (`texts`) and grades are in its stream."""
    rules = footing.rules
    end = end.model_copy(update={"length": sum(map(len, texts)) if texts else None})
    if end.outcome in GRADABLE and not note_search(stream, end.attempt, rules, texts):
        note_recusals(stream, plan, footing)
    episode = Episode(0, plan)
    for entry in stream.entries:
        if not isinstance(entry.event, TextSearched) or entry.event.rules == rules.label:
            episode.add(entry, lambda _: rules)
    finished, episode.end = episode.end == end, end
    note_voids(stream, episode, footing)
    if not finished:
        stream.record(end)
