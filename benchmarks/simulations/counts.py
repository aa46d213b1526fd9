"""Samples as counts of a few distinct scores, so that every outcome can be gone through."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from scipy import stats

from evalledger.projections.analyses.comparison.difference import Difference, difference
from evalledger.projections.analyses.comparison.match import Matched
from evalledger.projections.rules.rule_set import RuleSet, Scale
from evalledger.projections.scoring.items import ItemScores
from evalledger.projections.statistics.intervals import Range, Summary, padded
from evalledger.projections.statistics.means import summarize

RULES = RuleSet(name="simulated", version="1", scale=Scale(min=0, max=1))
# Outcomes that are rarer are skipped. Together they come to under 0.01%.
NEGLIGIBLE = 1e-8


def binomial(n: int, rate: float) -> list[tuple[int, float]]:
    """Each count, and its chance."""
    chances = stats.binom.pmf(np.arange(n + 1), n, rate).tolist()
    return [(count, chance) for count, chance in enumerate(chances) if chance > NEGLIGIBLE]


def flips(n: int, down: float, up: float) -> Iterator[tuple[int, int, float]]:
    """How many of n items go from pass to fail, how many go back, and the chance of that."""
    for falls, first in binomial(n, down):
        for rises, second in binomial(n - falls, up / (1 - down)):
            if first * second > NEGLIGIBLE:
                yield falls, rises, first * second


@cache
def passing(n: int, passes: int) -> Summary:
    return summarize([(1, [[1]] * passes + [[0]] * (n - passes))], (0, 1))


def from_sums(n: int, total: float, squares: float, bounds: Range) -> Summary:
    """What `summarize` gives for graded items with this sum and sum of squares, without a list."""
    mean = total / n
    return Summary(mean, n, "", *padded(mean, squares / n - mean**2, n, bounds), bounds=bounds)


def as_items(scores: Sequence[float | None]) -> list[ItemScores]:
    """None is a gap."""
    return [
        ItemScores(str(id), None, None, (), 1)
        if score is None
        else ItemScores(str(id), None, None, [score])
        for id, score in enumerate(scores)
    ]


def paired(a: Sequence[float | None], b: Sequence[float | None]) -> Difference:
    return difference(Matched(as_items(a), as_items(b), paired=True), RULES)


def flipped(n: int, falls: int, rises: int) -> Difference:
    """What `paired` gives where so many items flipped, without the two runs' own scores."""
    found, unknown = from_sums(n, rises - falls, rises + falls, (-1, 1)), Summary(None, n, "")
    return Difference(unknown, unknown, found, found, found, (0, 1), gaps=0)
