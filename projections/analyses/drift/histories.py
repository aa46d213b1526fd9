"""Each series of a query, with every run set against its baseline on every metric."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evalledger.projections.analyses.drift import verdicts
from evalledger.projections.analyses.drift.alarms import Alarm, AlarmState, alarm_state
from evalledger.projections.analyses.drift.baselines import Observation, Period, observe, paired_as
from evalledger.projections.analyses.drift.series import Step, in_order, key_of, read_series
from evalledger.projections.analyses.graders import added_grading
from evalledger.projections.analyses.pairs import keys_by_prompt, numbered_by_row, shared_clusters
from evalledger.projections.query import Query, ScoredRun, cached
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.items import Domain
from evalledger.projections.state.episodes import Episode, read_plan
from evalledger.projections.state.runs import Run, latest

PARTIAL_HISTORY = "this bundle hides other runs of the subject, so its baseline is unknown"
UNDATED = (
    "it was imported without a date, so its place in the series is unknown: import its file "
    "again, as before, with --set time=DATE or --column time=HEADER"
)
NO_SHARED_JUDGE = (
    "after recusal no judge counts both for it and for its baseline: seat one who does, or `reset`"
)


@dataclass(frozen=True, eq=False)
class Assessed:
    """One run on one metric, set against its baseline."""

    period: Period
    observation: Observation
    # The alarm that stands at this run, whichever run raised it.
    alarm: Alarm | None
    e_value: float | None
    advice: str | None

    @property
    def run(self) -> Run:
        return self.observation.step.run

    @cached_property
    def overall(self) -> verdicts.DriftResult:
        return verdicts.overall(self.period, self.observation)

    @cached_property
    def domains(self) -> dict[Domain, verdicts.DriftResult]:
        return verdicts.in_domains(self.period, self.observation)


@dataclass(frozen=True)
class History:
    """One subject's runs of one battery, each assessed on every metric."""

    # The runs that the filters chose, finished or not, in order of date.
    selected: Sequence[Run]
    # Every finished run of the series, in order of date. Filters never alter a baseline.
    steps: Sequence[Step]
    by_metric: Mapping[str, Sequence[Assessed]]

    @cached_property
    def assessed(self) -> list[Assessed]:
        ids = {run.id for run in self.selected}
        return [each for runs in self.by_metric.values() for each in runs if each.run.id in ids]


def read_histories(query: Query) -> Iterator[History]:
    """The history of each subject and battery that the query selects."""
    selected = in_order(query.runs)
    for key, steps in read_series(query, selected):
        yield read_history(query, selected[key], steps)
    # So that a gate does not pass over a subject that has had nothing but limited runs.
    for run in latest(query.subjects_runs):
        if key_of(run) not in selected:
            yield History([run], (), {})


def read_history(query: Query, selected: Sequence[Run], steps: Sequence[Step]) -> History:
    """Assesses one series."""
    found: dict[str, list[tuple[RunReader, Period]]] = defaultdict(list)
    for group in between_resets(steps):
        reader = RunReader(query, group)
        for period in reader.periods():
            found[period.metric].append((reader, period))
    places = {step.run.id: place for place, step in enumerate(steps)}
    by_metric = {
        metric: sorted(_assess(own), key=lambda each: places[each.run.id])
        for metric, own in found.items()
    }
    return History(selected, steps, by_metric)


def between_resets(steps: Sequence[Step]) -> list[list[Step]]:
    """Splits a series at its resets. An undated run stands alone."""
    groups: list[list[Step]] = []
    for step in (step for step in steps if not step.run.undated):
        if step.resets or not groups:
            groups.append([])
        groups[-1].append(step)
    return groups + [[step] for step in steps if step.run.undated]


class RunReader:
    """Reads the runs from one reset to the next, a run at a time."""

    def __init__(self, query: Query, steps: Sequence[Step]) -> None:
        self._query, self._steps = query, steps
        self._by_row = any(numbered_by_row(query.snapshot, step.run) for step in steps)
        self._clusters: dict[Hashable, str] = {}
        bundle = query.snapshot.bundle
        self._partial = (bundle and bundle.manifest.partial_history) or ()

    def periods(self) -> list[Period]:
        """One for each metric, and for each grader that was added under its name."""
        runs: dict[tuple[str, Hashable], list[Observation]] = defaultdict(list)
        for step in self._steps:
            for metric, found in self._observe(step, step.context.metrics):
                runs[metric, added_grading(step.context, metric)].append(found)
        return [Period(metric, own, clusters=self._clusters) for (metric, _), own in runs.items()]

    def judged_by(self, period: Period, judges: frozenset[str]) -> Period:
        """The runs for which all these judges count, as if no other did."""
        runs = []
        for run in period.runs:
            if _seated(run) == judges:
                runs.append(run)
            elif _seated(run) > judges:
                step = replace(run.step, context=run.step.context.judged_by(judges))
                runs += [found for _, found in self._observe(step, [period.metric])]
        return replace(period, runs=runs, judges=tuple(sorted(judges)))

    def _observe(self, step: Step, metrics: Sequence[str]) -> Iterator[tuple[str, Observation]]:
        observations = self._by_prompt if self._by_row else self._by_id
        for metric, found in zip(metrics, observations(step, metrics), strict=True):
            if step.run.id in self._partial:
                found = found.barred(PARTIAL_HISTORY)
            elif step.run.undated:
                found = found.barred(UNDATED)
            yield metric, found

    def _by_id(self, step: Step, metrics: Sequence[str]) -> list[Observation]:
        clustered, observed = _observed(self._query, step.context, metrics)
        if clustered:
            plan = read_plan(self._query.snapshot, step.run.id)
            planned = ScoredRun(step.context, [Episode(*each) for each in enumerate(plan)])
            self._clusters = shared_clusters([planned], known=self._clusters)
        return [Observation(step, **fields) for fields in observed]

    def _by_prompt(self, step: Step, metrics: Sequence[str]) -> list[Observation]:
        """These name their items by text, and so are never cached."""
        measured = ScoredRun(step.context, self._query.episodes(step.run))
        if keys := keys_by_prompt(self._query.snapshot, measured):
            self._clusters = shared_clusters(
                [measured], lambda _, id: paired_as(id, keys), self._clusters
            )
        return [observe(step, measured.of(metric), metric, keys) for metric in metrics]


@cached
def _observed(
    query: Query, context: ScoringContext, metrics: Sequence[str]
) -> tuple[bool, list[dict[str, Any]]]:
    """Whether a run has clusters, and each metric's observation but for its place in a series."""
    measured, alone = query.measured(context.run), Step(context, None, {}, {})
    if measured.context != context:
        measured = ScoredRun(context, measured.episodes)
    found = (vars(observe(alone, measured.of(metric), metric)) for metric in metrics)
    fields = [{name: value for name, value in each.items() if name != "step"} for each in found]
    return any(episode.plan.cluster for episode in measured.episodes), fields


def _seated(run: Observation) -> frozenset[str]:
    return frozenset(run.step.context.seating.counted)


def _views(reader: RunReader, period: Period) -> Iterator[tuple[Period, set[str]]]:
    """Periods in which the same judges count throughout, each with the runs that it is for.

    Recusal can give a new model other judges than its baseline, and the change would be theirs.
    """
    first = next(iter(period.baseline), None)
    if first is None or period.metric not in first.step.context.judged:
        yield period, {run.step.run.id for run in period.runs}
        return
    usual, own = _seated(first), []
    others: dict[frozenset[str], set[str]] = defaultdict(set)
    for run in period.runs:
        if _seated(run) == usual:
            own.append(run)
        elif shared := _seated(run) & usual:
            others[shared].add(run.step.run.id)
        else:
            own.append(run.barred(NO_SHARED_JUDGE))
    yield replace(period, runs=own), {run.step.run.id for run in own}
    for judges, ids in others.items():
        yield reader.judged_by(period, judges), ids


def _assess(periods: Sequence[tuple[RunReader, Period]]) -> Iterator[Assessed]:
    history = [period for _, period in periods if period.baseline]
    for reader, period in periods:
        advice = verdicts.advice(period, history)
        views: dict[str, tuple[Period, Observation, AlarmState]] = {}
        for view, ids in _views(reader, period):
            state = alarm_state(view)
            views |= {r.step.run.id: (view, r, state) for r in view.runs if r.step.run.id in ids}
        raised = {w.alarm.raised_by.id: w.alarm for _, _, w in views.values() if w.alarm}
        alarm = None
        for id in (run.step.run.id for run in period.runs):
            view, run, state = views[id]
            alarm = alarm or raised.get(id)
            yield Assessed(view, run, alarm, state.e_values.get(id), advice)
