"""Which runs are a baseline, how much they differ, and how far another run lies from them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from math import fsum, isclose, lcm, sqrt
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from evalledger.projections.analyses.drift.series import Step
from evalledger.projections.analyses.pairs import Keys
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.figures import Figure, by_domain, figure, worst_and_best
from evalledger.projections.scoring.items import (
    Domain,
    ItemScores,
    Results,
    domain_weights,
    merged,
    score_range,
)
from evalledger.projections.state.runs import OPEN_PLAN
from evalledger.projections.statistics.change import (
    Change,
    StandardError,
    between_items,
    last_digit,
    smallest_gap,
)
from evalledger.projections.statistics.estimate import ROUNDING, Floats
from evalledger.projections.statistics.intervals import Range

_SIMILAR_DRAW = 0.9
_MOST_PARTS = 1000


class RunScore(NamedTuple):
    """A run's score, overall or in one domain, and its measured items' own."""

    score: float | None
    items: Mapping[str, float]
    # The items that lack a score in some or all of their episodes.
    incomplete: Mapping[str, ItemScores] = {}
    # The metric's range, and the score with every gap at either end of it.
    bounds: Range | None = None
    worst: float | None = None
    best: float | None = None
    # Of the planned items whose weight is not 1.
    weights: Mapping[str, float] = {}

    def weights_of(self, items: Iterable[str]) -> dict[str, float]:
        return {item: self.weights.get(item, 1.0) for item in items}

    @property
    def heaviest(self) -> float:
        """How many times an average item's weight the heaviest measured one has."""
        weights = self.weights_of(self.items).values()
        return max(weights) / fmean(weights) if self.weights and weights else 1.0


@dataclass(frozen=True, eq=False)
class Observation:
    """All that drift needs of one run on one metric."""

    step: Step
    overall: RunScore
    domains: Mapping[Domain, RunScore]
    # Why it can neither join a baseline nor be judged.
    unfit: str | None = None
    planned: frozenset[str] = field(default_factory=frozenset)
    # False for a table with nothing to know its rows by.
    pairable: bool = True
    # Whether what makes it unfit, if anything, is its missing scores.
    fillable: bool = True

    def barred(self, why: str) -> "Observation":
        """The observation, made unfit for a reason that filling its gaps would not cure."""
        return replace(self, unfit=why, fillable=False)


def observe(step: Step, results: Results, metric: str, keys: Keys | None = None) -> Observation:
    """Measures a run for drift. `keys` stand in for ids that are only the numbers of rows."""
    rules = step.context.rules_for(metric)
    found = figure(results, rules)
    domains = {
        name: _scored(group, figure(group, rules, weighted=False), rules, keys, weighted=False)
        for name, group in by_domain(results).items()
    }
    unfit = None
    if found.uncapped.value is None:
        unfit = f"no score: {found.uncapped.reason}"
    elif step.run.plan.open:
        unfit = OPEN_PLAN
    elif found.low_coverage(rules):
        unfit = f"low coverage: {found.shortfall}"
    overall = _scored(results, found, rules, keys, weighted=True)
    if step.context.withheld(metric) or step.run.plan.open:
        overall = overall._replace(worst=None, best=None)
    planned = frozenset(paired_as(item.id, keys) for item in found.items)
    return Observation(step, overall, domains, unfit, planned, pairable=keys is None or bool(keys))


def paired_as(id: str, keys: Keys | None) -> str:
    return str(keys[id].name) if keys else id


def _scored(
    results: Results, found: Figure, rules: RuleSet, keys: Keys | None, *, weighted: bool
) -> RunScore:
    items = merged((paired_as(item.id, keys), item) for item in found.items)
    uncapped = replace(found, estimate=found.uncapped), rules.model_copy(update={"refusals": None})
    worst, best = worst_and_best(results, *uncapped, weighted=weighted) or (None, None)
    return RunScore(
        found.uncapped.value,
        {name: score for name, item in items.items() if (score := item.score) is not None},
        {name: item for name, item in items.items() if item.gaps},
        score_range(found.items, rules),
        worst.value if worst else None,
        best.value if best else None,
        {name: item.weight for name, item in items.items() if item.weight != 1},
    )


def far_fewer(items: int, than: int) -> bool:
    """Whether there are so few items that they do not speak for the rest."""
    return 2 * items < than


@dataclass(frozen=True)
class Period:
    """The runs from one reset to the next, on one metric."""

    metric: str
    runs: Sequence[Observation]
    # Set where recusal differs between its runs, so that only these judges count.
    judges: tuple[str, ...] = ()
    # An item that any run puts in a cluster is in it for all.
    clusters: Mapping[Hashable, str] = field(default_factory=dict)

    @cached_property
    def baseline(self) -> list[Observation]:
        """The first runs that repeat one set-up: a change of model would pass for noise."""
        fit = [each for each in self.runs if not each.unfit]
        setups = [_setup(each) for each in fit]
        repeated = (setup for n, setup in enumerate(setups) if setup in setups[:n])
        chosen = next(repeated, setups[0] if setups else None)
        repeats = [each for each, setup in zip(fit, setups, strict=True) if setup == chosen]
        baseline: list[Observation] = []
        for run in repeats:
            if len(baseline) == self.rules.baseline_runs:
                break
            # One short trial among them would narrow every later comparison to its few items.
            most = max(len(each.planned) for each in (*baseline, run))
            baseline = [each for each in (*baseline, run) if not far_fewer(len(each.planned), most)]
        return baseline

    @cached_property
    def places(self) -> dict[Observation, int]:
        return {run: place for place, run in enumerate(self.runs)}

    @cached_property
    def rules(self) -> RuleSet:
        return self.runs[0].step.context.rules_for(self.metric)

    @cached_property
    def paired(self) -> bool:
        """Whether runs are compared item by item: not if they draw, or share few items."""
        plans = [each.planned for each in self.baseline]
        if self.runs[0].step.run.plan.draw is not None or not plans:
            return False
        if not all(each.pairable for each in self.runs):
            return False
        return 2 * len(frozenset.intersection(*plans)) >= min(map(len, plans))

    @cached_property
    def margin(self) -> float | None:
        scores = [score for each in self.baseline for score in each.overall.items.values()]
        return self.runs[0].step.context.margin(self.metric, scores)

    @cached_property
    def spread(self) -> float | None:
        scores = [each.overall.score for each in self.baseline if each.overall.score is not None]
        return stdev(scores) if len(scores) > 1 else None


def _setup(observation: Observation) -> tuple[str | int | None, ...]:
    plan = observation.step.run.plan
    return plan.subject.api, plan.subject.model, plan.subject.edition, plan.prompt


class Contrast(NamedTuple):
    """How far a run lies from its baseline, and the noise to hold that against."""

    delta: float
    n: int
    # The baseline runs' standard deviation, as measured.
    spread: float | None = None
    change: Change | None = None
    # Why the noise is not the spread.
    raised: str | None = None


def contrast_of(
    period: Period, baseline: Sequence[RunScore], new: RunScore, run: Observation, *, weighted: bool
) -> Contrast | None:
    """Sets a run against its baseline. `run` gives the items their domains."""
    if not period.paired:
        return of_runs(baseline, new)
    items = shared_items([*baseline, new])
    weights = item_weights(run, items, period.rules) if weighted else None
    return of_items(baseline, new, weights or run.overall.weights_of(items), period.clusters)


def of_runs(baseline: Sequence[RunScore], new: RunScore) -> Contrast:
    """The contrast of runs that drew different items. The draw is part of their noise."""
    means = [each.score or 0.0 for each in baseline]
    found = _contrast(means, new.score or 0.0, pool_floor(baseline, new), len(new.items), None)
    share = len(new.items) / min(len(each.items) for each in baseline)
    if found.change is None or share >= _SIMILAR_DRAW:
        return found
    return found._replace(
        change=found.change._replace(noise=found.change.noise / sqrt(share)),
        raised="it drew fewer items than the baseline's runs, so the noise is scaled up",
    )


def pool_floor(baseline: Sequence[RunScore], new: RunScore) -> float:
    """How far one item can move a run's score."""
    scores = np.array([score for each in baseline for score in each.items.values()])
    # Nothing else guards against one stray item where the baseline's scores are all alike.
    step = smallest_gap(scores) or smallest_gap(np.append(scores, [*new.items.values()]))
    heaviest = max(each.heaviest for each in baseline)
    return (step or _resolution(scores)) * len(baseline) / len(scores) * heaviest


def item_step(scores: Floats) -> float:
    """The least by which an item's score can change."""
    return min(smallest_gap(scores) or np.inf, _resolution(scores))


def of_items(
    baseline: Sequence[RunScore],
    new: RunScore,
    weights: Mapping[str, float],
    clusters: Mapping[Hashable, str],
) -> Contrast | None:
    """The contrast of runs with the same items, over those that are given a weight."""
    sizes = [len(each.items) for each in baseline]
    shared, before_it = shared_items([*baseline, new]), shared_items(baseline)
    if len(weights) < min(2, max(sizes)) or far_fewer(len(shared), len(before_it)):
        return None
    shares = np.array([*weights.values()]) / fsum(weights.values())
    table: Floats = np.array([[each.items[item] for item in weights] for each in (*baseline, new)])
    *means, mean = (fsum(shares * row) for row in table)
    before = table[:-1]
    items = between_items(table[-1] - before.mean(axis=0), shares, [*map(clusters.get, weights)])
    floor = item_step(before) / len(weights) * baseline[0].heaviest
    return _contrast(means, mean, floor, len(weights), items)


def _resolution(scores: Floats) -> float:
    """1 for whole numbers, and 1/12 for means of twelve of them, which no decimal place shows."""
    parts = 1
    for score in np.unique(scores):
        nearest = Fraction(score).limit_denominator(_MOST_PARTS)
        parts = lcm(parts, nearest.denominator)
        if parts > _MOST_PARTS or not isclose(nearest, score, rel_tol=1e-12):
            return last_digit(scores)
    return 1 / parts


def _contrast(
    means: Sequence[float], mean: float, floor: float, n: int, items: StandardError | None
) -> Contrast:
    delta = 0.0 if isclose(mean, fmean(means), rel_tol=ROUNDING) else mean - fmean(means)
    if len(means) < 2:
        return Contrast(delta, n)
    # Runs that agree exactly show only that the noise is below what a score can resolve.
    spread = stdev(means)
    change = Change(delta, max(spread, floor), len(means), items)
    raised = "the repeats differ by less than a score can resolve, so the noise is set at that"
    return Contrast(delta, n, spread, change, raised if floor > spread * (1 + ROUNDING) else None)


def shared_items(runs: Sequence[RunScore]) -> list[str]:
    """The items that all these runs measured."""
    return sorted(set(runs[0].items).intersection(*(each.items for each in runs[1:])))


def item_weights(run: Observation, items: Sequence[str], rules: RuleSet) -> dict[str, float]:
    """Each item's part in the overall score, if only these count."""
    if rules.weighting == "item":
        return run.overall.weights_of(items)
    weights: dict[str, float] = {}
    wanted = set(items)
    for name, weight in domain_weights(rules, run.domains).items():
        group = sorted(wanted.intersection(run.domains[name].items)) if weight else []
        own = run.overall.weights_of(group)
        total = fsum(own.values())
        weights |= {item: weight * own[item] / total for item in group}
    return weights
