"""pass@k and pass^k, for pass/fail metrics with repeats."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from math import comb

from evalledger.projections.figures import Domain, by_domain, combine, item_scores
from evalledger.projections.reading import Measured, Reading
from evalledger.projections.rules import RuleSet
from evalledger.projections.statistics import Estimate
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table

# Every k up to this, and after it only the round ones and the largest.
EVERY_K_UP_TO = 20

# By domain, each item's measured repeats and passes.
Tallies = dict[Domain, list[tuple[int, int]]]


def _grades(measured: Measured, metric: str) -> set[float]:
    """Every grade on record, whether or not it counts."""
    gradings = (grading for episode in measured.episodes for grading in episode.gradings)
    return {grading.scores[metric] for grading in gradings if metric in grading.scores}


def _tallies(measured: Measured, metric: str) -> Tallies | None:
    """None unless the metric passes or fails. On a scale of 1 to 10, a 1 is no pass."""
    bounds = measured.footing.rules_for(metric).bounds
    if bounds != (0, 1) and (bounds or not _grades(measured, metric) <= {0, 1}):
        return None
    domains = {d: item_scores(of).values() for d, of in by_domain(measured.of(metric)).items()}
    if any(s not in (0, 1) for items in domains.values() for scores in items for s in scores):
        return None
    return {d: [(len(each), each.count(1)) for each in items] for d, items in domains.items()}


def _any_of(repeats: int, passes: int, k: int) -> float:
    return 1 - comb(repeats - passes, k) / comb(repeats, k)


def _all_of(repeats: int, passes: int, k: int) -> float:
    return comb(passes, k) / comb(repeats, k)


def _over_items(
    tallies: Tallies | None, k: int, chance: Callable[[int, int, int], float], rules: RuleSet
) -> Estimate:
    if tallies is None:
        return Estimate(None, None, None, 0, "", "the scores are not all 0 or 1")

    def scores(repeats: int, passes: int) -> list[float]:
        if k == 1:
            # This is the pass rate, so it gets the interval that `scores` gives it.
            return [1.0] * passes + [0.0] * (repeats - passes)
        return [chance(repeats, passes, k)]

    # The formula has no value for an item with fewer than k measured repeats.
    domains = {d: [scores(*each) for each in items if each[0] >= k] for d, items in tallies.items()}
    found, _, _ = combine(domains, rules, (0, 1))
    return found if found.n else replace(found, reason=f"no item has {k} measured repeats")


def pass_at_k(measured: Measured, metric: str, k: int) -> Estimate:
    """The chance that at least one of k repeats passes."""
    return _over_items(_tallies(measured, metric), k, _any_of, measured.rules)


def pass_hat_k(measured: Measured, metric: str, k: int) -> Estimate:
    """The chance that all of k repeats pass."""
    return _over_items(_tallies(measured, metric), k, _all_of, measured.rules)


def _passes(reading: Reading) -> Iterator[Row]:
    # Unfiltered, so that a run's rows do not depend on which others were asked for.
    everything = Reading(reading.present, as_of=reading.snapshot)

    @cache
    def is_rating(battery: str, metric: str) -> bool:
        runs = (run for run in everything.runs if run.counts and run.plan.battery == battery)
        grades = (g for run in runs for g in _grades(everything.measured(run), metric))
        return any(not 0 <= grade <= 1 for grade in grades)

    for measured in reading:
        planned = Counter(episode.plan.item for episode in measured.episodes)
        # Conditions are different treatments, not repeats of one.
        if max(planned.values(), default=0) < 2 or measured.run.plan.factors:
            continue
        for metric in measured.footing.metrics:
            if (tallies := _tallies(measured, metric)) is None:
                continue
            # With no scale, only the battery's other runs can show what 1 is the lowest of.
            unscaled = measured.footing.rules_for(metric).scale is None
            only_ones = unscaled and _grades(measured, metric) == {1}
            if not (only_ones and is_rating(measured.run.plan.battery, metric)):
                yield from _rows(measured, metric, tallies, planned)


def _rows(
    measured: Measured, metric: str, tallies: Tallies, planned: Counter[str]
) -> Iterator[Row]:
    most = max(planned.values())
    for k in (k for k in range(1, most + 1) if k <= EVERY_K_UP_TO or k % 50 == 0 or k == most):
        one, every = (_over_items(tallies, k, each, measured.rules) for each in (_any_of, _all_of))
        covered = sum(repeats >= k for items in tallies.values() for repeats, _ in items)
        yield (
            c.about(measured.footing)
            | c.estimated(one, "pass_at_k")
            | {
                "metric": metric,
                "k": k,
                "pass_hat_k": every.value,
                "hat_ci_low": every.low,
                "hat_ci_high": every.high,
                "coverage": covered / len(planned),
                "reason": one.reason or every.reason,
            }
        )


PASSES = Table(
    "passes",
    "One row per run with repeats, pass/fail metric and k.",
    (
        *(c.RUN, c.SUBJECT, c.BATTERY, c.METRIC),
        Column("k", "integer", "How many repeats are drawn."),
        Column("pass_at_k", "number", "pass@k: the chance that at least one of them passes."),
        *c.INTERVAL,
        Column("pass_hat_k", "number", "pass^k: the chance that all of them pass."),
        Column("hat_ci_low", "number", "The lower end of its 95% interval."),
        Column("hat_ci_high", "number", "The upper end of its 95% interval."),
        Column("n", "integer", "Items with at least k measured repeats."),
        Column("coverage", "number", "Those items as a share of all."),
        *(c.RULES, c.DATE, *c.HOW, *c.LABELS),
    ),
    _passes,
)
