"""Voiding measurements by hand, and lifting that again."""

from collections.abc import Sequence

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import MeasurementVoided, VoidLifted
from evalledger.ledger.format.streams import Stream, run_stream
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import UNGRADED, did_you_mean
from evalledger.runners.decisions.decision import Decision


def in_condition(
    found: Sequence[tuple[ScoredRun, Sequence[Episode]]], condition: str
) -> list[tuple[ScoredRun, Sequence[Episode]]]:
    """Keep only the episodes of one condition."""
    known = {e.plan.condition for _, episodes in found for e in episodes if e.plan.condition}
    if condition not in known:
        raise BadInput(
            f"No selected episode has the condition {condition!r}. {did_you_mean(condition, known)}"
        )
    return [
        (measured, chosen)
        for measured, episodes in found
        if (chosen := [e for e in episodes if e.plan.condition == condition])
    ]


def record_void(
    query: Query,
    measured: ScoredRun,
    episodes: Sequence[Episode],
    metrics: Sequence[str],
    decision: Decision,
    *,
    lift: bool,
) -> tuple[Stream, int]:
    """Void measurements or lift that. Returns the stream to commit, and how many change."""
    known = measured.context.metrics
    if not known:
        raise BadInput(f"Run {measured.run.id} has nothing to void: {UNGRADED}.")
    if unknown := set(metrics) - set(known):
        metric = min(unknown)
        raise BadInput(
            f"Run {measured.run.id} has no metric {metric!r}. {did_you_mean(metric, known)}"
        )
    metrics = tuple(metrics or known)
    changed = sum(lift == (m in (e.voided_by or {})) for e in episodes for m in metrics)
    whole = len(episodes) == len(measured.episodes)
    numbers = None if whole else tuple(episode.number for episode in episodes)
    stream, author = query.snapshot.stream(run_stream(measured.run.id)), decision.author
    if changed:
        ruling = (
            VoidLifted(metrics=metrics, author=author, episodes=numbers)
            if lift
            else MeasurementVoided(metrics=metrics, cause="person", author=author, episodes=numbers)
        )
        stream.record(ruling, reason=decision.content)
    return stream, changed
