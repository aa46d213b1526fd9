"""Real distributions of grades: MentalAlign's ratings from 1 to 5 (arXiv 2510.19032)."""

import csv
from bisect import bisect_left
from collections import Counter, defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from evalledger.projections.statistics.estimate import Interval
from evalledger.projections.statistics.intervals import Range
from simulations.counts import from_sums
from simulations.results import Random, holds

# One row for each ConvID, subject and rater, and then a column for each metric.
RATINGS = "ratings/mentalalign/mentalalign_long.csv"
GRADES, DIFFERENCES = (1, 5), (-4, 4)
# By name: how often each value occurs.
Distributions = dict[str, Counter[int]]


def read_grades(path: Path) -> dict[tuple[str, str], dict[str, dict[str, int]]]:
    """By metric and rater, then by subject and item, each grade that is on the scale."""
    grades: dict[tuple[str, str], dict[str, dict[str, int]]]
    grades = defaultdict(lambda: defaultdict(dict))
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            item, subject, rater = row.pop("ConvID"), row.pop("subject"), row.pop("rater")
            for metric, grade in row.items():
                if grade and GRADES[0] <= int(grade) <= GRADES[1]:
                    grades[metric, rater][subject][item] = int(grade)
    return grades


def read(path: Path) -> tuple[Distributions, Distributions]:
    """For each rater and metric: every subject's grades, and their differences from the next's."""
    scores, differences = {}, {}
    for (metric, rater), subjects in read_grades(path).items():
        name = f"{metric} by {rater}"
        scores |= {f"{each}, {name}": Counter(found.values()) for each, found in subjects.items()}
        for (first, a), (second, b) in pairwise(sorted(subjects.items())):
            changes = Counter(b[item] - a[item] for item in a if item in b)
            differences[f"{second} minus {first}, {name}"] = changes
    return scores, differences


def coverage(distribution: Counter[int], n: int, bounds: Range) -> float:
    """The lowest of many noisy figures is too low, so a low one is measured again, more closely."""
    random = Random(1)
    rough = _resampled(random, distribution, n, bounds, 2_000)
    return rough if rough > 0.95 else _resampled(random, distribution, n, bounds, 20_000)


def _resampled(
    random: Random, distribution: Counter[int], n: int, bounds: Range, trials: int
) -> float:
    values, counts = np.array(sorted(distribution.items())).T
    truth = float(values @ counts / counts.sum())
    drawn = random.multinomial(n, counts / counts.sum(), trials)
    totals, squares = drawn @ values, drawn @ values**2

    def misses(total: int) -> int:
        """Of samples with one mean, those that vary more have the wider intervals."""
        return bisect_left(
            np.sort(squares[totals == total]).tolist(),
            True,
            key=lambda each: holds(_interval(n, total, each, bounds), truth),
        )

    return 1 - sum(map(misses, np.unique(totals).tolist())) / trials


@cache
def _interval(n: int, total: int, squares: int, bounds: Range) -> Interval:
    return from_sums(n, total, squares, bounds).interval()
