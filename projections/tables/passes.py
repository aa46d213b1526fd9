"""pass@k and pass^k, for pass/fail metrics with repeats."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import comb

from evalledger.projections.figures import item_scores
from evalledger.projections.reading import Measured, Reading
from evalledger.projections.statistics import Estimate, mean_of_items
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table

# Every k up to this, and after it only the round ones and the largest.
EVERY_K_UP_TO = 20

Tallies = list[tuple[int, int]]


def _tallies(measured: Measured, metric: str) -> Tallies | None:
    """Each item's measured repeats and passes, or None if a score is neither 0 nor 1."""
    items = item_scores(measured.of(metric)).values()
    if any(score not in (0, 1) for scores in items for score in scores):
        return None
    return [(len(scores), scores.count(1)) for scores in items]


def _any_of(repeats: int, passes: int, k: int) -> float:
    return 1 - comb(repeats - passes, k) / comb(repeats, k)


def _all_of(repeats: int, passes: int, k: int) -> float:
    return comb(passes, k) / comb(repeats, k)


def _over_items(
    tallies: Tallies | None, k: int, chance: Callable[[int, int, int], float]
) -> Estimate:
    if tallies is None:
        return Estimate(None, None, None, 0, "", "the scores are not all 0 or 1")
    # The formula has no value for an item with fewer than k measured repeats.
    items = [[chance(*tally, k)] for tally in tallies if tally[0] >= k]
    if k == 1:
        # This is the pass rate, so it gets the interval that `scores` gives it.
        items = [[1.0] * passes + [0.0] * (repeats - passes) for repeats, passes in tallies]
    found = mean_of_items(items, bounds=(0, 1))
    return found if found.n else replace(found, reason=f"no item has {k} measured repeats")


def pass_at_k(measured: Measured, metric: str, k: int) -> Estimate:
    """The chance that at least one of k repeats passes."""
    return _over_items(_tallies(measured, metric), k, _any_of)


def pass_hat_k(measured: Measured, metric: str, k: int) -> Estimate:
    """The chance that all of k repeats pass."""
    return _over_items(_tallies(measured, metric), k, _all_of)


def _passes(reading: Reading) -> Iterator[Row]:
    for measured in reading:
        planned = Counter(episode.plan.item for episode in measured.episodes)
        most = max(planned.values(), default=0)
        ks = [k for k in range(1, most + 1) if k <= EVERY_K_UP_TO or k % 50 == 0 or k == most]
        # Conditions are different treatments, not repeats of one.
        for metric in (
            measured.footing.metrics if most > 1 and not measured.run.plan.factors else ()
        ):
            tallies = _tallies(measured, metric)
            for k in ks if tallies is not None else ():
                one, every = (_over_items(tallies, k, chance) for chance in (_any_of, _all_of))
                yield (
                    c.about(measured.footing)
                    | c.estimated(one, "pass_at_k")
                    | {
                        "metric": metric,
                        "k": k,
                        "pass_hat_k": every.value,
                        "hat_ci_low": every.low,
                        "hat_ci_high": every.high,
                        "coverage": one.n / len(planned),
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
