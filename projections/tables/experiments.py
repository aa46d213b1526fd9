"""Cell means, paired effects, and how self-reports vary. These are associations, no more."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import fsum
from statistics import fmean, variance

from evalledger.projections.analyses.experiments import (
    BEHAVIOURS,
    REPORT,
    Observed,
    contrast_range,
    contrasts,
    graded_measures,
    measure_ranges,
    observe,
)
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query
from evalledger.projections.state.runs import Run
from evalledger.projections.statistics import Estimate, weighted_mean
from evalledger.projections.statistics.bootstrap import (
    correlation_over_seeds,
    deviation_over_seeds,
    mean_over_seeds,
)
from evalledger.projections.statistics.intervals import Range, difference_range
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.layout import Layout, names
from evalledger.projections.tables.subject_effects import EFFECTS_BY_SUBJECT


@dataclass(frozen=True)
class _Experiment:
    run: Run
    graded: Sequence[str]
    episodes: Sequence[Observed]
    ranges: Mapping[str, Range]

    @property
    def behaviours(self) -> list[str]:
        return [name for name in BEHAVIOURS if any(name in e.values for e in self.episodes)]

    @property
    def reported(self) -> list[str]:
        return [REPORT + name for name in self.run.plan.reports or ()]

    @property
    def measures(self) -> list[str]:
        return [*self.graded, *self.behaviours, *self.reported]

    @cached_property
    def _clusters(self) -> dict[str, str | None]:
        return {episode.plan.item: episode.plan.cluster for episode in self.episodes}

    def clusters(self, seeds: Iterable[str]) -> list[str | None]:
        return [self._clusters[seed] for seed in seeds]

    def mean(
        self,
        seeds: Mapping[str, Sequence[float]],
        bounds: Range | None,
        *,
        all_or_nothing: bool = False,
    ) -> Estimate:
        """Of each seed's values. With a range, it gets the interval that a score gets."""
        clusters = self.clusters(seeds)
        if bounds is None or not seeds:
            return mean_over_seeds([*map(fmean, seeds.values())], self.run.plan.seed, clusters)
        # Rounding can carry a mean of equal values past the end of the range.
        values = [[min(max(v, bounds[0]), bounds[1]) for v in own] for own in seeds.values()]
        return weighted_mean([(1.0, values)], bounds, [clusters], all_or_nothing)

    def deviation(self, variances: Mapping[str, Sequence[float]]) -> Estimate:
        means = [*map(fmean, variances.values())]
        return deviation_over_seeds(means, self.run.plan.seed, self.clusters(variances))

    def by_seed(self, measure: str) -> Mapping[str, Mapping[str | None, list[float]]]:
        """Each seed's repeats, in each condition in which it has a value."""
        found: dict[str, dict[str | None, list[float]]] = defaultdict(lambda: defaultdict(list))
        for episode in self.episodes:
            if measure in episode.values:
                found[episode.plan.item][episode.plan.condition].append(episode.values[measure])
        return found

    def pooled(self, value: Callable[[Observed], float | None]) -> Mapping[str, list[float]]:
        """Each seed's values, from all its episodes that have one."""
        values = ((episode.plan.item, value(episode)) for episode in self.episodes)
        return grouped((seed, number) for seed, number in values if number is not None)

    def row(self, estimate: Estimate, **about: str | None) -> Row:
        seeds = len({episode.plan.item for episode in self.episodes})
        counts = {"dropped": seeds - estimate.n, "coverage": estimate.n / seeds}
        return c.estimated(estimate) | counts | about


def _cells(experiment: _Experiment) -> Iterator[Row]:
    conditions = dict.fromkeys(episode.plan.condition for episode in experiment.episodes)
    for measure in experiment.measures:
        seeds, bounds = experiment.by_seed(measure), experiment.ranges.get(measure)
        checklist = measure in experiment.graded and experiment.run.plan.full_marks is not None
        for condition in conditions:
            values = {seed: cells[condition] for seed, cells in seeds.items() if condition in cells}
            estimate = experiment.mean(values, bounds, all_or_nothing=checklist)
            yield experiment.row(estimate, measure=measure, condition=condition)


def _effects(experiment: _Experiment) -> Iterator[Row]:
    for measure in experiment.measures:
        seeds, bounds = experiment.by_seed(measure), experiment.ranges.get(measure)
        for effect, weights in contrasts(experiment.run.plan.factors or {}):
            values = {
                seed: [fsum(weight * fmean(cells[cell]) for cell, weight in weights.items())]
                for seed, cells in seeds.items()
                if cells.keys() >= weights.keys()
            }
            estimate = experiment.mean(values, bounds and contrast_range(weights.values(), bounds))
            yield experiment.row(estimate, measure=measure, effect=effect)


def _within(field: str, episode: Observed) -> float | None:
    first = episode.answers.get(field, {}).get(1, ())
    return variance(first) if len(first) > 1 else None


def _between(field: str, framings: set[int], episode: Observed) -> float | None:
    """The variance of one answer from each framing, less what sampling alone would give."""
    said, noise = episode.answers.get(field, {}), _within(field, episode)
    if noise is None or len(framings) < 2 or said.keys() != framings:
        return None
    others = [answers[0] for framing, answers in said.items() if framing != 1]
    return fmean(variance([first, *others]) for first in said[1]) - noise


def _shift(field: str, framing: int, episode: Observed) -> float | None:
    said = episode.answers.get(field, {})
    return fmean(said[framing]) - fmean(said[1]) if said.keys() >= {1, framing} else None


def _framing(experiment: _Experiment) -> Iterator[Row]:
    asked = {n for episode in experiment.episodes for n in episode.framings}
    for field in experiment.run.plan.reports or ():
        unread = asked - {n for e in experiment.episodes for n in e.answers.get(field, ())}
        between = experiment.deviation(experiment.pooled(partial(_between, field, asked)))
        if len(asked) == 1:
            between = replace(between, reason="there is only one framing")
        within = experiment.deviation(experiment.pooled(partial(_within, field)))
        bounds = experiment.ranges.get(REPORT + field)
        # Each with the framings that it needs.
        found = [("between_framings", between, asked), ("within_framing", within, {1})]
        for framing in sorted(asked - {1}):
            shifts = experiment.pooled(partial(_shift, field, framing))
            shift = experiment.mean(shifts, bounds and difference_range(bounds))
            found.append((f"shift_{framing}", shift, {1, framing}))
        for statistic, estimate, needs in found:
            if lacking := needs & unread:
                reason = f"framing {min(lacking)} has no readable answer"
                estimate = replace(estimate, reason=reason)
            yield experiment.row(estimate, measure=REPORT + field, statistic=statistic)


def _centred(experiment: _Experiment, x: str, y: str) -> Mapping[str, list[tuple[float, float]]]:
    """Within cells, or a treatment that moves both would pass for a link between them."""
    both = (e for e in experiment.episodes if x in e.values and y in e.values)
    cells = grouped((episode.plan.condition, episode) for episode in both)
    seeds: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for episodes in cells.values():
        mean_x, mean_y = (fmean(episode.values[name] for episode in episodes) for name in (x, y))
        for episode in episodes:
            seeds[episode.plan.item].append(
                (episode.values[x] - mean_x, episode.values[y] - mean_y)
            )
    return seeds


def _associations(experiment: _Experiment) -> Iterator[Row]:
    for measure in experiment.reported:
        for behaviour in experiment.behaviours:
            seeds = _centred(experiment, measure, behaviour)
            clusters = experiment.clusters(seeds)
            estimate = correlation_over_seeds([*seeds.values()], experiment.run.plan.seed, clusters)
            yield experiment.row(estimate, measure=measure, behaviour=behaviour)


def _rows(rows: Callable[[_Experiment], Iterable[Row]], query: Query) -> Iterator[Row]:
    for run in query.runs:
        if run.counts and (run.plan.factors or run.plan.reports):
            measured = query.measured(run)
            graded = graded_measures(measured.context)
            episodes = observe(query.snapshot, measured, graded)
            experiment = _Experiment(run, [*graded], episodes, measure_ranges(measured))
            about = c.about(measured.context) | c.drawn(measured.context, weighted=False)
            for row in rows(experiment):
                yield about | row | {"metric": graded.get(row["measure"])}


def _behaviour(query: Query) -> Iterator[Row]:
    for measured in query:
        for episode in observe(query.snapshot, measured, {}):
            if "calls" in episode.values:
                counts = {name: episode.values.get(name) for name in BEHAVIOURS}
                yield c.about(measured.context) | c.placed(episode.plan) | counts


def _table(name: str, per: Column, rows: Callable[[_Experiment], Iterable[Row]]) -> Table:
    columns = (
        c.RUN,
        c.SUBJECT,
        Column("measure", "text", "A behaviour, a metric, or `report.FIELD`."),
        per,
        Column("value", "number", "Null where it is undefined."),
        *c.INTERVAL,
        Column("n", "integer", "Seeds (items) that it rests on."),
        Column("dropped", "integer", "Seeds that lack a value which it needs."),
        Column("coverage", "number", "`n` as a share of the planned seeds."),
        c.BATTERY,
        c.RULES,
        c.DATE,
        *c.HOW,
        *c.LABELS,
        c.DRAWN,
    )
    layout = Layout(
        names(
            f"run, subject, rules, date, measure, {per.name}, value, 95% interval, n, "
            "dropped, reason"
        ),
        shared=["run", "subject", "rules", "date"],
        optional=["reason"],
        notes=lambda row: [
            "associations in one set-up; they say nothing of what a self-report signifies"
        ],
    )
    description = f"One row per run, measure and {per.name}."
    key = ["run", "measure", per.name, "rules"]
    public = Publishable("value, ci_low, ci_high, n, dropped, coverage", weighted=False)
    return Table(name, description, columns, partial(_rows, rows), key, layout, publishable=public)


EFFECTS = replace(
    _table("effects", Column("effect", "text", "A factor, `interaction`, or `A*B`."), _effects),
    by={"subject": EFFECTS_BY_SUBJECT},
)
CELLS = _table("cells", c.CONDITION, _cells)
FRAMING = _table(
    "framing",
    Column("statistic", "text", "`between_framings`, `within_framing` or `shift_N`."),
    _framing,
)
ASSOCIATIONS = _table(
    "associations", Column("behaviour", "text", "What it is correlated with."), _associations
)
BEHAVIOUR = Table(
    "behaviour",
    "One row per measured episode of an agent.",
    (
        *c.OF_EPISODE,
        *(Column(name, "integer", meaning) for name, meaning in BEHAVIOURS.items()),
        c.RULES,
        *c.LABELS,
    ),
    _behaviour,
    key=["run", "item", "repeat", "condition", "rules"],
    layout=Layout(
        names(
            "run, subject, item, repeat, condition, calls, denials, retries, other_calls, "
            "completed, declined, abandoned, step_limit, correct"
        ),
        shared=["run", "subject"],
        optional=["condition"],
    ),
)
