"""Striking measurements by hand, and lifting that again."""

from collections.abc import Sequence

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import MeasurementVoided, VoidLifted
from evalledger.ledger.streams import Stream, run_stream
from evalledger.projections.episodes import Episode
from evalledger.projections.history import nearest
from evalledger.projections.reading import Measured, Reading
from evalledger.runners.decisions.deciding import Decision


def in_condition(
    found: Sequence[tuple[Measured, Sequence[Episode]]], condition: str
) -> list[tuple[Measured, Sequence[Episode]]]:
    known = {e.plan.condition for _, episodes in found for e in episodes if e.plan.condition}
    if condition not in known:
        raise BadInput(
            f"No selected episode has the condition {condition!r}. {nearest(condition, known)}"
        )
    return [
        (measured, chosen)
        for measured, episodes in found
        if (chosen := [e for e in episodes if e.plan.condition == condition])
    ]


def strike(
    reading: Reading,
    measured: Measured,
    episodes: Sequence[Episode],
    metrics: Sequence[str],
    decision: Decision,
    *,
    lift: bool,
) -> tuple[Stream, int]:
    """The run's stream with the ruling in it, and how many measurements that changes."""
    known = measured.footing.metrics
    for metric in set(metrics) - set(known):
        raise BadInput(f"Run {measured.run.id} has no metric {metric!r}. {nearest(metric, known)}")
    metrics = tuple(metrics or known)
    changed = sum(lift == (m in (e.struck or {})) for e in episodes for m in metrics)
    whole = len(episodes) == len(measured.episodes)
    numbers = None if whole else tuple(episode.number for episode in episodes)
    stream, author = reading.snapshot.stream(run_stream(measured.run.id)), decision.author
    if changed:
        ruling = (
            VoidLifted(metrics=metrics, author=author, episodes=numbers)
            if lift
            else MeasurementVoided(metrics=metrics, cause="person", author=author, episodes=numbers)
        )
        stream.record(ruling, reason=decision.content)
    return stream, changed
