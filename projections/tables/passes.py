"""pass@k and pass^k, for pass/fail metrics with repeats."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from math import comb

from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.changes import close
from evalledger.projections.scoring.items import ItemScores, Results, planned_items, summary_of
from evalledger.projections.statistics import Estimate
from evalledger.projections.statistics.means import PASS_FAIL
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.layout import Layout, bounds_of, interval, names, percent

# Every k up to this, and after it only the round ones and the largest.
EVERY_K_UP_TO = 20

Chance = Callable[[int, int, int], float]


def _grades(measured: ScoredRun, metric: str) -> set[float]:
    """Every grade on record, whether or not it counts."""
    gradings = (grading for episode in measured.episodes for grading in episode.gradings)
    return {grading.scores[metric] for grading in gradings if metric in grading.scores}


def _items(
    measured: ScoredRun, metric: str, results: Results | None = None
) -> list[ItemScores] | None:
    """None unless the metric passes or fails. On a scale of 1 to 10, a 1 is no pass."""
    bounds = measured.context.rules_for(metric).bounds
    if bounds != (0, 1) and (bounds or not _grades(measured, metric) <= {0, 1}):
        return None
    items = planned_items(results or measured.of(metric))
    return items if all(score in (0, 1) for item in items for score in item.scores) else None


def _any_of(repeats: int, passes: int, k: int) -> float:
    return 1 - comb(repeats - passes, k) / comb(repeats, k)


def _all_of(repeats: int, passes: int, k: int) -> float:
    return comb(passes, k) / comb(repeats, k)


def _over_items(
    items: Sequence[ItemScores] | None, k: int, chance: Chance, rules: RuleSet
) -> Estimate:
    if items is None:
        return Estimate(None, None, None, 0, "", "the scores are not all 0 or 1")
    if k == 1:
        # This is the pass rate, so it gets the interval that `scores` gives it.
        found = summary_of(items, rules, PASS_FAIL).estimate()
    else:
        # The formula has no value for an item with fewer than k measured repeats.
        chances = [
            item._replace(scores=[chance(len(item.scores), item.scores.count(1), k)])
            for item in items
            if len(item.scores) >= k
        ]
        found = summary_of(chances, rules, PASS_FAIL).always_padded().estimate()
        if found.value is not None and any(item.gaps for item in items):
            found = _within(found, *_filled(items, k, chance, rules))
    return found if found.n else replace(found, reason=f"no item has {k} measured repeats")


def _filled(items: Sequence[ItemScores], k: int, chance: Chance, rules: RuleSet) -> list[Estimate]:
    """Over all planned repeats, with every gap a failure and then a pass."""
    return [_over_items([i.filled(end) for i in items], k, chance, rules) for end in PASS_FAIL]


def _within(found: Estimate, worst: Estimate, best: Estimate) -> Estimate:
    """An item that is left out may have failed already, so the rest can give an impossible mean."""
    value = found.value or 0
    nearest = worst if value < (worst.value or 0) else best if value > (best.value or 0) else None
    if nearest is None or close(value, nearest.value):
        return found
    reason = "its measured items alone give a figure that the others rule out, so this is the bound"
    return replace(found, value=nearest.value, low=worst.low, high=best.high, reason=reason)


def pass_at_k(measured: ScoredRun, metric: str, k: int, results: Results) -> Estimate:
    """The chance that at least one of k repeats passes."""
    return _over_items(_items(measured, metric, results), k, _any_of, measured.rules)


def pass_hat_k(measured: ScoredRun, metric: str, k: int, results: Results) -> Estimate:
    """The chance that all of k repeats pass."""
    return _over_items(_items(measured, metric, results), k, _all_of, measured.rules)


def pass_rows(measured: ScoredRun, metric: str) -> list[Row]:
    """Gives a row for each k, for a metric that is known to pass or fail."""
    most = max(Counter(episode.plan.item for episode in measured.episodes).values())
    return list(_rows(measured, metric, planned_items(measured.of(metric)), most))


def _passes(query: Query) -> Iterator[Row]:
    # Unfiltered, so that a run's rows do not depend on which others were asked for.
    everything = Query(query.present, as_of=query.snapshot)

    @cache
    def is_rating(battery: str, metric: str) -> bool:
        runs = (
            run for run in everything.subjects_runs if run.counts and run.plan.battery == battery
        )
        grades = (g for run in runs for g in _grades(everything.measured(run), metric))
        return any(not 0 <= grade <= 1 for grade in grades)

    for measured in query:
        planned = Counter(episode.plan.item for episode in measured.episodes)
        # Conditions are different treatments, not repeats of one.
        if max(planned.values(), default=0) < 2 or measured.run.plan.factors:
            continue
        for metric in measured.context.metrics:
            if (items := _items(measured, metric)) is None:
                continue
            # With no scale, only the battery's other runs can show what 1 is the lowest of.
            unscaled = measured.context.rules_for(metric).scale is None
            only_ones = unscaled and _grades(measured, metric) == {1}
            if not (only_ones and is_rating(measured.run.plan.battery, metric)):
                yield from _rows(measured, metric, items, max(planned.values()))


def _rows(
    measured: ScoredRun, metric: str, items: Sequence[ItemScores], most: int
) -> Iterator[Row]:
    rules, gaps = measured.rules, any(item.gaps for item in items)
    coverage = sum(len(item.scores) for item in items) / len(measured.episodes)
    for k in (k for k in range(1, most + 1) if k <= EVERY_K_UP_TO or k % 50 == 0 or k == most):
        one, every = (_over_items(items, k, each, rules) for each in (_any_of, _all_of))
        worst, best = _filled(items, k, _any_of, rules) if gaps else (one, one)
        hat_worst, hat_best = _filled(items, k, _all_of, rules) if gaps else (every, every)
        yield {
            **c.about(measured.context),
            **c.drawn(measured.context, weighted=True),
            **c.estimated(one, "pass_at_k"),
            "worst": worst.value,
            "best": best.value,
            "hat_worst": hat_worst.value,
            "hat_best": hat_best.value,
            "metric": metric,
            "k": k,
            "pass_hat_k": every.value,
            "hat_ci_low": every.low,
            "hat_ci_high": every.high,
            "coverage": coverage,
            "reason": one.reason or every.reason,
        }


PASSES = Table(
    "passes",
    "One row per run with repeats, pass/fail metric and k.",
    (
        *c.OF_METRIC,
        Column("k", "integer", "How many repeats are drawn."),
        Column("pass_at_k", "number", "pass@k: the chance that at least one of them passes."),
        *c.INTERVAL,
        Column("pass_hat_k", "number", "pass^k: the chance that all of them pass."),
        Column("hat_ci_low", "number", "The lower end of its 95% interval."),
        Column("hat_ci_high", "number", "The upper end of its 95% interval."),
        Column("n", "integer", "Items with at least k measured repeats."),
        c.COVERAGE,
        c.RULES,
        c.DATE,
        *c.HOW,
        *c.LABELS,
        Column("worst", "number", "pass@k over all planned repeats, if every gap is a failure."),
        Column("best", "number", "The same, if every gap is a pass."),
        Column(
            "hat_worst", "number", "pass^k over all planned repeats, if every gap is a failure."
        ),
        Column("hat_best", "number", "The same, if every gap is a pass."),
        c.DRAWN,
    ),
    _passes,
    key=["run", "metric", "k", "rules"],
    layout=Layout(
        names(
            "run, subject, metric, rules, date, k, pass_at_k, 95% interval, worst, best, "
            "pass_hat_k, its interval, hat_worst, hat_best, n, coverage"
        ),
        optional=["worst", "best", "hat_worst", "hat_best", "coverage"],
        shared=["run", "subject", "metric", "rules", "date"],
        derived={
            **bounds_of("pass_at_k"),
            **bounds_of("pass_hat_k"),
            "coverage": lambda row: percent(row["coverage"]) if row["coverage"] < 1 else None,
            "its interval": lambda row: interval(
                {"ci_low": row["hat_ci_low"], "ci_high": row["hat_ci_high"]}
            ),
        },
        notes=lambda row: [row["reason"]],
        keys=["subject", "k"],
    ),
    publishable=Publishable(
        "pass_at_k, ci_low, ci_high, worst, best, pass_hat_k, hat_ci_low, hat_ci_high, "
        "hat_worst, hat_best, n, coverage"
    ),
)
