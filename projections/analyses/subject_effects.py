"""Two subjects in one experiment: their difference, and the differences of their effects."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import combinations
from math import fsum
from statistics import fmean
from typing import NamedTuple

from evalledger.projections.analyses.comparison.difference import change
from evalledger.projections.analyses.comparison.sides import Sides, read_sides
from evalledger.projections.analyses.experiments import (
    BEHAVIOURS,
    REPORT,
    Observed,
    contrasts,
    graded_measures,
    measure_ranges,
    observe,
)
from evalledger.projections.analyses.graders import added_grading
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.scoring.items import weight_of
from evalledger.projections.state.runs import Run
from evalledger.projections.statistics import Estimate, weighted_mean
from evalledger.projections.statistics.intervals import UNBOUNDED, Range

SUBJECT = "subject"
# By condition.
Weights = Mapping[str | None, float]


class SubjectEffect(NamedTuple):
    """B minus A, in the mean of one measure or in one factor's effect on it."""

    sides: Sides
    measure: str
    # Where the measure is a metric.
    metric: str | None
    effect: str
    estimate: Estimate
    # How many seeds either side planned.
    seeds: int


def subject_effects(query: Query) -> Iterator[SubjectEffect]:
    """Contrasts each two subjects that ran one experiment. A is the one that ran it first."""
    experiments = (r for r in query.runs if r.counts and (r.plan.factors or r.plan.reports))
    for runs in grouped((_experiment(query, run), run) for run in experiments).values():
        repeats = grouped(((r.subject, r.plan.harness, r.plan.temperature), r) for r in runs)
        observed = _Observations(query)
        for pair in combinations(repeats.values(), 2):
            yield from _between(read_sides(query, pair), observed)


def _experiment(query: Query, run: Run) -> Hashable:
    context, plan = query.context(run), run.plan
    factors = tuple((plan.factors or {}).items())
    return Instrument.of(context), context.rules.label, plan.prompt, plan.limit, factors


class _Observations:
    """Reads a run once for each set of judges that it shares with another."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self._read: dict[Hashable, list[Observed]] = {}

    def of(self, measured: ScoredRun) -> list[Observed]:
        key = measured.run.id, frozenset(measured.context.seating.counted)
        if key not in self._read:
            graded = graded_measures(measured.context)
            self._read[key] = observe(self._query.snapshot, measured, graded)
        return self._read[key]


def _between(sides: Sides, observed: _Observations) -> Iterator[SubjectEffect]:
    a, b = ([observed.of(each) for each in side] for side in (sides.a, sides.b))
    episodes = [episode for run in (*a, *b) for episode in run]
    clusters = {episode.plan.item: episode.plan.cluster for episode in episodes}
    own = {episode.plan.item: weight_of(episode.plan) for episode in episodes}
    plan, graded = sides.a[0].run.plan, _graded_alike(sides)
    behaviours = [name for name in BEHAVIOURS if any(name in e.values for e in episodes)]
    ranges = [measure_ranges(each) for each in sides.runs]
    conditions = {episode.plan.condition for episode in episodes}
    effects: dict[str, Weights] = {SUBJECT: dict.fromkeys(conditions, 1 / len(conditions))}
    for name, weights in contrasts(plan.factors or {}):
        effects[f"{SUBJECT}*{name}"] = dict(weights.items())
    for measure in (*graded, *behaviours, *(REPORT + name for name in plan.reports or ())):
        bounds = ranges[0].get(measure) if len({r.get(measure) for r in ranges}) == 1 else None
        for effect, weighed in effects.items():
            first, second = (_by_seed(side, measure, weighed) for side in (a, b))
            changes = {s: change(first[s], second[s]) for s in first if s in second}
            estimate = mean_change(changes, weighed, bounds, clusters, [own[s] for s in changes])
            yield SubjectEffect(
                sides, measure, graded.get(measure), effect, estimate, len(clusters)
            )


def _graded_alike(sides: Sides) -> dict[str, str]:
    """The metrics that every run has from the same grader, by the names of their measures."""
    contexts = [each.context for each in sides.runs]
    return {
        name: metric
        for name, metric in graded_measures(contexts[0]).items()
        if all(metric in each.metrics for each in contexts)
        and len({added_grading(each, metric) for each in contexts}) == 1
    }


def _by_seed(
    runs: Sequence[Sequence[Observed]], measure: str, weights: Weights
) -> dict[str, float]:
    """Each seed's weighted sum of cell means, averaged over the runs that have all its cells."""
    sums: dict[str, list[float]] = defaultdict(list)
    for run in runs:
        for seed, own in grouped((e.plan.item, e) for e in run if measure in e.values).items():
            cells = grouped((e.plan.condition, e.values[measure]) for e in own)
            if cells.keys() >= weights.keys():
                sums[seed].append(fsum(w * fmean(cells[cell]) for cell, w in weights.items()))
    return {seed: fmean(values) for seed, values in sums.items()}


def mean_change(
    changes: Mapping[str, float],
    weights: Weights,
    bounds: Range | None,
    clusters: Mapping[str, str | None],
    of_items: Sequence[float] = (),
) -> Estimate:
    """The mean of the seeds' differences, with the interval that `compare` gives."""
    most = fsum(map(abs, weights.values())) * (bounds[1] - bounds[0]) if bounds else UNBOUNDED[1]
    # Rounding can carry a difference past the end of its range.
    values = [[min(max(value, -most), most)] for value in changes.values()]
    named, own = [[clusters[seed] for seed in changes]], [of_items] if of_items else None
    return weighted_mean([(1.0, values)], (-most, most), named, weights=own)
