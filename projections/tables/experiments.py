"""Cell means, paired effects, and how self-reports vary. These are associations, no more."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import fsum
from statistics import fmean, variance

from evalledger.projections.experiments import (
    BEHAVIOURS,
    REPORT,
    Observed,
    contrasts,
    graded_measures,
    observe,
)
from evalledger.projections.history import Run
from evalledger.projections.reading import Reading
from evalledger.projections.statistics import Estimate
from evalledger.projections.statistics.resampling import (
    correlation_over_seeds,
    deviation_over_seeds,
    mean_over_seeds,
)
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table


@dataclass(frozen=True)
class _Experiment:
    run: Run
    graded: Sequence[str]
    episodes: Sequence[Observed]

    @property
    def behaviours(self) -> list[str]:
        return [name for name in BEHAVIOURS if any(name in e.values for e in self.episodes)]

    @property
    def reported(self) -> list[str]:
        return [REPORT + name for name in self.run.plan.reports or ()]

    @property
    def measures(self) -> list[str]:
        return [*self.graded, *self.behaviours, *self.reported]

    def by_seed(self, measure: str) -> dict[str, dict[str | None, float]]:
        """Each seed's mean over repeats, in each condition in which it has a value."""
        found: dict[str, dict[str | None, list[float]]] = defaultdict(lambda: defaultdict(list))
        for episode in self.episodes:
            if measure in episode.values:
                found[episode.plan.item][episode.plan.condition].append(episode.values[measure])
        return {
            seed: {cell: fmean(v) for cell, v in cells.items()} for seed, cells in found.items()
        }

    def pooled(self, value: Callable[[Observed], float | None]) -> list[float]:
        """Each seed's mean of a value over all its episodes that have one."""
        found: dict[str, list[float]] = defaultdict(list)
        for episode in self.episodes:
            if (number := value(episode)) is not None:
                found[episode.plan.item].append(number)
        return [fmean(numbers) for numbers in found.values()]

    def row(self, estimate: Estimate, **about: str | None) -> Row:
        seeds = len({episode.plan.item for episode in self.episodes})
        counts = {"dropped": seeds - estimate.n, "coverage": estimate.n / seeds}
        return c.estimated(estimate) | counts | about


def _cells(experiment: _Experiment) -> Iterator[Row]:
    conditions = dict.fromkeys(episode.plan.condition for episode in experiment.episodes)
    for measure in experiment.measures:
        seeds = experiment.by_seed(measure).values()
        for condition in conditions:
            values = [cells[condition] for cells in seeds if condition in cells]
            estimate = mean_over_seeds(values, experiment.run.plan.seed)
            yield experiment.row(estimate, measure=measure, condition=condition)


def _effects(experiment: _Experiment) -> Iterator[Row]:
    for measure in experiment.measures:
        seeds = experiment.by_seed(measure).values()
        for effect, weights in contrasts(experiment.run.plan.factors or {}):
            whole = (cells for cells in seeds if cells.keys() >= weights.keys())
            values = [
                fsum(weight * cells[cell] for cell, weight in weights.items()) for cells in whole
            ]
            estimate = mean_over_seeds(values, experiment.run.plan.seed)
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
    seed = experiment.run.plan.seed
    asked = {n for episode in experiment.episodes for n in episode.framings}
    for field in experiment.run.plan.reports or ():
        unread = asked - {n for e in experiment.episodes for n in e.answers.get(field, ())}
        between = deviation_over_seeds(experiment.pooled(partial(_between, field, asked)), seed)
        if len(asked) == 1:
            between = replace(between, reason="there is only one framing")
        within = deviation_over_seeds(experiment.pooled(partial(_within, field)), seed)
        # Each with the framings that it needs.
        found = [("between_framings", between, asked), ("within_framing", within, {1})]
        for framing in sorted(asked - {1}):
            shift = mean_over_seeds(experiment.pooled(partial(_shift, field, framing)), seed)
            found.append((f"shift_{framing}", shift, {1, framing}))
        for statistic, estimate, needs in found:
            if lacking := needs & unread:
                reason = f"framing {min(lacking)} has no readable answer"
                estimate = replace(estimate, reason=reason)
            yield experiment.row(estimate, measure=REPORT + field, statistic=statistic)


def _centred(experiment: _Experiment, x: str, y: str) -> Iterable[list[tuple[float, float]]]:
    """Within cells, or a treatment that moves both would pass for a link between them."""
    cells: dict[str | None, list[Observed]] = defaultdict(list)
    for episode in experiment.episodes:
        if x in episode.values and y in episode.values:
            cells[episode.plan.condition].append(episode)
    seeds: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for episodes in cells.values():
        mean_x, mean_y = (fmean(episode.values[name] for episode in episodes) for name in (x, y))
        for episode in episodes:
            seeds[episode.plan.item].append(
                (episode.values[x] - mean_x, episode.values[y] - mean_y)
            )
    return seeds.values()


def _associations(experiment: _Experiment) -> Iterator[Row]:
    for measure in experiment.reported:
        for behaviour in experiment.behaviours:
            pairs = list(_centred(experiment, measure, behaviour))
            estimate = correlation_over_seeds(pairs, experiment.run.plan.seed)
            yield experiment.row(estimate, measure=measure, behaviour=behaviour)


def _rows(rows: Callable[[_Experiment], Iterable[Row]], reading: Reading) -> Iterator[Row]:
    for run in reading.runs:
        if run.counts and (run.plan.factors or run.plan.reports):
            measured = reading.measured(run)
            graded = graded_measures(measured.footing)
            experiment = _Experiment(run, [*graded], observe(reading.snapshot, measured, graded))
            yield from (c.about(measured.footing) | row for row in rows(experiment))


def _behaviour(reading: Reading) -> Iterator[Row]:
    for measured in reading:
        for episode in observe(reading.snapshot, measured, {}):
            if "calls" in episode.values:
                counts = {name: episode.values.get(name) for name in BEHAVIOURS}
                yield c.about(measured.footing) | c.placed(episode.plan) | counts


def _table(name: str, per: Column, rows: Callable[[_Experiment], Iterable[Row]]) -> Table:
    columns = (
        *(c.RUN, c.SUBJECT),
        Column("measure", "text", "A behaviour, a metric, or `report.FIELD`."),
        per,
        Column("value", "number", "Null where it is undefined."),
        *c.INTERVAL,
        Column("n", "integer", "Seeds (items) that it rests on."),
        Column("dropped", "integer", "Seeds that lack a value which it needs."),
        Column("coverage", "number", "`n` as a share of the planned seeds."),
        *(c.BATTERY, c.RULES, c.DATE, *c.HOW, *c.LABELS),
    )
    return Table(name, f"One row per run, measure and {per.name}.", columns, partial(_rows, rows))


TABLES = (
    _table("effects", Column("effect", "text", "A factor, `interaction`, or `A*B`."), _effects),
    _table("cells", c.CONDITION, _cells),
    _table(
        "framing",
        Column("statistic", "text", "`between_framings`, `within_framing` or `shift_N`."),
        _framing,
    ),
    _table(
        "associations", Column("behaviour", "text", "What it is correlated with."), _associations
    ),
    Table(
        "behaviour",
        "One row per measured episode of an agent.",
        (
            *(c.RUN, c.SUBJECT, c.ITEM, c.REPEAT, c.CONDITION),
            *(Column(name, "integer", meaning) for name, meaning in BEHAVIOURS.items()),
            *(c.RULES, *c.LABELS),
        ),
        _behaviour,
    ),
)
