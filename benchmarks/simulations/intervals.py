"""How often a 95% interval holds the truth, by the number of items."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from scipy import special

from evalledger.projections.scoring.items import ItemScores, summary_of
from evalledger.projections.statistics import mean_of_items, rate, weighted_mean
from evalledger.projections.statistics.estimate import Interval
from evalledger.projections.statistics.intervals import unpaired_difference
from evalledger.projections.tables.passes import _all_of, _any_of, _over_items
from simulations import mentalalign
from simulations.counts import RULES, as_items, binomial, flipped, flips, paired, passing
from simulations.results import COVERAGE, Cell, Random, Table, cell, holds, share

# Each number of items, and its trials where a figure is sampled.
TRIALS = {10: 2_000, 30: 2_000, 100: 2_000, 1_000: 500}
UNIT = (0, 1)


def pass_fail(n: int) -> dict[str, float]:
    """Rates under a half mirror these."""
    return {
        f"rate {p}": sum(
            chance * holds(passing(n, passes).interval(), p) for passes, chance in binomial(n, p)
        )
        for p in (percent / 100 for percent in range(50, 100))
    }


def paired_pass_fail(n: int) -> dict[str, float]:
    return {
        f"{down:.0%} down and {up:.0%} up": sum(
            chance * holds(flipped(n, falls, rises).measured.interval(), up - down)
            for falls, rises, chance in flips(n, down, up)
        )
        for up, down in combinations_with_replacement((0, 0.01, 0.05, 0.1, 0.2), 2)
        if down
    }


def unpaired_pass_fail(n: int) -> dict[str, float]:
    return {
        f"rates {p} and {q}": sum(
            first * second
            for a, first in binomial(n, p)
            for b, second in binomial(n, q)
            if holds(unpaired_difference(passing(n, a), passing(n, b)).interval(), q - p)
        )
        for p, q in combinations_with_replacement((0.5, 0.8, 0.95, 0.99), 2)
    }


def no_scale(n: int) -> dict[str, float]:
    """Among the samples that vary, since the others get no interval."""
    found = [
        (mean_of_items([[3]] * low + [[5]] * (n - low)), chance)
        for low, chance in binomial(n, 0.05)
        if 0 < low < n
    ]
    held = sum(chance for estimate, chance in found if holds(estimate, 4.9))
    return {"": held / sum(chance for _, chance in found)}


def _singles(scores: np.ndarray) -> list[list[float]]:
    return scores.astype(float).reshape(-1, 1).tolist()


def _rates(random: Random, mean: float, size: int) -> np.ndarray:
    """Pass rates that vary so much that two draws at one of them have a correlation of 0.3."""
    total = 1 / 0.3 - 1
    return random.beta(mean * total, (1 - mean) * total, size)


def u_shaped(n: int, random: Random) -> bool:
    return holds(mean_of_items(_singles(random.beta(0.2, 0.2, n)), bounds=UNIT), 0.5)


def _uneven_repeats(n: int, random: Random) -> list[list[bool]]:
    episodes = (random.rand(n, 5) < _rates(random, 0.8, n)[:, None]).tolist()
    return [item[: 1 + number % 5] for number, item in enumerate(episodes)]


def repeats(n: int, random: Random) -> bool:
    return holds(mean_of_items(_uneven_repeats(n, random), bounds=UNIT), 0.8)


def episodes(n: int, random: Random) -> bool:
    return holds(rate(_uneven_repeats(n, random)), 0.8)


def _domains(n: int) -> Iterator[tuple[int, float]]:
    """Each one's items and mean. They weigh the same, and the smallest is the noisiest."""
    return zip((n // 10, 3 * n // 10, 6 * n // 10), (0.6, 0.8, 0.97), strict=True)


def pass_fail_domains(n: int, random: Random) -> bool:
    strata = [(1, _singles(random.rand(size) < mean)) for size, mean in _domains(n)]
    return holds(weighted_mean(strata, UNIT), 0.79)


def graded_domains(n: int, random: Random) -> bool:
    strata = [(1, _singles(_rates(random, mean, size))) for size, mean in _domains(n)]
    return holds(weighted_mean(strata, UNIT), 0.79)


def paired_domains(n: int, random: Random) -> bool:
    """Of the items that passed, a fifth fail, and as large a share of the others pass."""
    strata = [
        (1, _singles((random.rand(size) < 0.2) * np.where(random.rand(size) < mean, -1, 1)))
        for size, mean in _domains(n)
    ]
    return holds(weighted_mean(strata, (-1, 1)), 0.2 * (1 - 2 * 0.79))


def _in_fives(n: int) -> np.ndarray:
    return np.arange(n) // 5


def _in_twenty(n: int) -> np.ndarray:
    """Up to 20 clusters, of which the largest holds over a quarter of the items."""
    return (20 * (np.arange(n) / n) ** 2.5).astype(int)


def _clustered(random: Random, mean: float, names: np.ndarray) -> np.ndarray:
    return random.rand(len(names)) < _rates(random, mean, names.max() + 1)[names]


def clusters(layout: Callable[[int], np.ndarray], mean: float, n: int, random: Random) -> bool:
    names = layout(n)
    scores = _singles(_clustered(random, mean, names))
    return holds(weighted_mean([(1, scores)], UNIT, [names.tolist()]), mean)


def clusters_in_domains(n: int, random: Random) -> bool:
    names, half = _in_fives(n), n // 2
    passed = [_clustered(random, mean, names[:half]) for mean in (0.6, 0.9)]
    strata = [(3, _singles(passed[0])), (1, _singles(passed[1]))]
    named = [names[:half].tolist(), names[half:].tolist()]
    return holds(weighted_mean(strata, UNIT, named), 0.675)


def paired_clusters(n: int, random: Random) -> bool:
    names = _in_fives(n)
    changes = 1.0 * _clustered(random, 0.7, names) - _clustered(random, 0.8, names)
    return holds(weighted_mean([(1, _singles(changes))], (-1, 1), [names.tolist()]), -0.1)


def weighted_items(heavy: float, light: float, n: int, random: Random) -> bool:
    """Every fifth item has five times the weight, and its own pass rate."""
    is_heavy = np.arange(n) % 5 == 0
    weights, rates = np.where(is_heavy, 5.0, 1.0), np.where(is_heavy, heavy, light)
    scores = _singles(random.rand(n) < rates)
    found = weighted_mean([(1, scores)], UNIT, weights=[weights.tolist()])
    return holds(found, float(np.average(rates, weights=weights)))


def five_of_ten(every: bool, n: int, random: Random) -> bool:
    """pass^5 with `every`, and otherwise pass@5. Items' pass rates follow Beta(2, 1.3)."""
    a, b = 2, 1.3
    passes = random.binomial(10, random.beta(a, b, n)).tolist()
    items = [ItemScores("", None, None, [1] * count + [0] * (10 - count)) for count in passes]
    none, whole = (special.beta(*shape) / special.beta(a, b) for shape in ((a, b + 5), (a + 5, b)))
    found = _over_items(items, 5, _all_of if every else _any_of, RULES)
    return holds(found, whole if every else 1 - none)


def _cut_off(difficulty: np.ndarray) -> Sequence[float | None]:
    """It would pass 78% of all items. The hardest 8%, which it would fail, have no score."""
    return [None if each > 0.92 else float(each < 0.78) for each in difficulty.tolist()]


def measured_only(n: int, random: Random) -> bool:
    return holds(summary_of(as_items(_cut_off(random.rand(n))), RULES, UNIT).interval(), 0.78)


def outer(n: int, random: Random) -> bool:
    items = as_items(_cut_off(random.rand(n)))
    worst, best = (summary_of([i.filled(end) for i in items], RULES, UNIT) for end in UNIT)
    return holds(Interval(worst.interval().low, best.interval().high), 0.78)


def outer_difference(n: int, random: Random) -> bool:
    """A passes 80% of the items, whichever are hard for B."""
    found = paired((1.0 * (random.rand(n) < 0.8)).tolist(), _cut_off(random.rand(n)))
    return holds(Interval(found.lower_limit(), found.upper_limit()), -0.02)


EXACT = {
    "Pass/fail score, 50 rates from 0.5 to 0.99 (exact)": pass_fail,
    "Pass/fail difference, paired, 14 rates of flips (exact)": paired_pass_fail,
    "Pass/fail difference, unpaired, 10 pairs of rates (exact)": unpaired_pass_fail,
    "No scale declared, grades of 5 with a 3 in twenty (exact)": no_scale,
}
SAMPLED = {
    "Graded score, piled at both ends": u_shaped,
    "Pass/fail score, 1 to 5 repeats": repeats,
    "Rate of episodes, 1 to 5 repeats": episodes,
    "Three domains, pass/fail": pass_fail_domains,
    "Three domains, graded": graded_domains,
    "Three domains, paired difference": paired_domains,
    "Weighted items, rate 0.8": partial(weighted_items, 0.8, 0.8),
    "Weighted items, heavy 0.6 and light 0.98": partial(weighted_items, 0.6, 0.98),
    "Clusters of 5, rate 0.7": partial(clusters, _in_fives, 0.7),
    "Uneven clusters, rate 0.7": partial(clusters, _in_twenty, 0.7),
    "Uneven clusters, rate 0.95": partial(clusters, _in_twenty, 0.95),
    "Clusters of 5 in two weighted domains": clusters_in_domains,
    "Clusters of 5, paired difference": paired_clusters,
    "pass@5 of 10 repeats": partial(five_of_ten, False),
    "pass^5 of 10 repeats": partial(five_of_ten, True),
    "Hardest 8% cut off: outer interval of the score": outer,
    "Hardest 8% cut off: outer interval of a difference": outer_difference,
    "Hardest 8% cut off: interval of the measured items": measured_only,
}


def table(ratings: Path) -> Table:
    rows: dict[str, list[Cell]] = {}
    scores, differences = mentalalign.read(ratings)
    for name, distributions, bounds in (
        ("score", scores, mentalalign.GRADES),
        ("paired difference", differences, mentalalign.DIFFERENCES),
    ):
        rows[f"MentalAlign {name}, {len(distributions)} distributions"] = [
            Cell(
                {k: mentalalign.coverage(v, n, bounds) for k, v in distributions.items()}, COVERAGE
            )
            for n in TRIALS
        ]
    for name, exact in EXACT.items():
        rows[name] = [Cell(exact(n), COVERAGE) for n in TRIALS]
    for name, trial in SAMPLED.items():
        rows[name] = [cell(share(partial(trial, n), TRIALS[n]), COVERAGE) for n in TRIALS]
    return Table(["Coverage, %", *(f"{n:,} items" for n in TRIALS)], rows)
