"""The alarm of a period between resets: whether its runs, taken together, show a change."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from evalledger.projections.analyses.drift.baselines import (
    Observation,
    Period,
    far_fewer,
    item_step,
    item_weights,
    pool_floor,
    shared_items,
)
from evalledger.projections.state.runs import Run
from evalledger.projections.statistics.alarm import Evidence, evidence, first_alarm
from evalledger.projections.statistics.change import cluster_numbers


class Alarm(NamedTuple):
    """A change that a series of runs shows."""

    raised_by: Run
    # The likeliest first run after the change, and the change in the mean score.
    since: Run
    delta: float

    @property
    def words(self) -> str:
        moved = f"{'fell' if self.delta < 0 else 'rose'} by {abs(self.delta):.3g}"
        return f"alarm, raised by run {self.raised_by.id}: the score {moved} at run {self.since.id}"


class AlarmState(NamedTuple):
    """The evidence for a change at each run, and the alarm if it was raised."""

    # By a run's id: the evidence for a change, from the runs up to it.
    e_values: dict[str, float]
    alarm: Alarm | None


def alarm_state(period: Period) -> AlarmState:
    """Adds up the evidence for a change, run by run from the baseline on."""
    if not period.baseline or period.margin is None:
        return AlarmState({}, None)
    runs = list(_comparable(period))
    # A run of another model may come between those of the baseline.
    leading = len(list(takewhile(period.baseline.__contains__, runs)))
    if not 0 < leading < len(runs):
        return AlarmState({}, None)
    series = list((_of_items if period.paired else _of_runs)(period, runs, leading))
    e_values = {runs[each.run].step.run.id: each.e_value for each in series}
    found = first_alarm(series, period.margin, len(runs[0].step.context.metrics))
    if found is None:
        return AlarmState(e_values, None)
    return AlarmState(
        e_values, Alarm(runs[found.run].step.run, runs[found.since].step.run, found.delta)
    )


def _comparable(period: Period) -> Iterator[Observation]:
    """The fit runs from the baseline on, but for those with far fewer of its items."""
    baseline = [each.overall for each in period.baseline]
    shared = set(shared_items(baseline))
    usual = len(shared) if period.paired else min(len(each.items) for each in baseline)
    for run in period.runs[period.places[period.baseline[0]] :]:
        items = run.overall.items.keys()
        if not run.unfit and not far_fewer(len(items & shared if period.paired else items), usual):
            yield run


def _of_runs(period: Period, runs: Sequence[Observation], leading: int) -> Iterator[Evidence]:
    floor = pool_floor([each.overall for each in runs[:leading]], runs[leading].overall)
    return evidence([[run.overall.score or 0.0] for run in runs], leading, floor=floor)


def _of_items(period: Period, runs: Sequence[Observation], leading: int) -> Iterator[Evidence]:
    weights: dict[str, float] = {}
    # An item counts if any run of the baseline measured it, with its weight in the fullest.
    for run in sorted(runs[:leading], key=lambda run: len(run.overall.items)):
        weights |= item_weights(run, sorted(run.overall.items), period.rules)
    table = np.array([[run.overall.items.get(item, np.nan) for item in weights] for run in runs])
    shares = np.array([*weights.values()]) / sum(weights.values())
    clusters = [*map(period.clusters.get, weights)]
    groups = cluster_numbers(clusters)
    # After many runs that agree exactly, one stray item or cluster would pass for a change.
    heaviest = float((np.bincount(groups, shares) if groups.any() else shares).max())
    before = table[:leading]
    floor = item_step(before[~np.isnan(before)]) * heaviest
    return evidence(table, leading, weights=shares, clusters=clusters, floor=floor)
