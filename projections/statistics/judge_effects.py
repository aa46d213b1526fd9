"""Each judge's effect on grades, by least squares on grade = episode + rater.

Each episode has a term of its own, so a rater is compared only with those who graded the same ones.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evalledger.projections.statistics.clustered import EXACT, FEWEST_CLUSTERS
from evalledger.projections.statistics.estimate import (
    Estimate,
    Floats,
    Integers,
    around,
    no_interval,
    t_critical,
)
from evalledger.projections.statistics.grades import FITTING_ERROR

_CLUSTERED = "t interval clustered by item"
CONTRAST = f"least squares within episodes, {_CLUSTERED}"
SLOPE = f"slope of its deviations on log2 of length, {_CLUSTERED}"


@dataclass(frozen=True)
class JudgeEffects:
    """One entry for each grade. Every episode has at least two."""

    episode: Integers
    rater: Integers
    item: Integers
    residual: Floats
    effect: Floats
    inverse: Floats
    # Raters with the same number are linked by shared episodes, and only they can be compared.
    group: Integers
    noise: float

    @classmethod
    def of(
        cls, value: Floats, episode: Integers, rater: Integers, item: Integers
    ) -> "JudgeEffects":
        from scipy.sparse import csgraph, csr_array  # type: ignore[import-untyped, unused-ignore]

        seats = csr_array((np.bincount(episode)[episode] ** -0.5, (episode, rater)))
        shared = seats.T @ seats
        group = csgraph.connected_components(shared, directed=False)[1].astype(np.int64)
        # Adding 1 within each group fixes its level, on which no comparison depends.
        equations = (group[:, None] == group) - shared.toarray()
        equations[np.diag_indices_from(equations)] += np.bincount(rater)
        inverse = np.linalg.inv(equations)
        effect = inverse @ np.bincount(rater, _within(value, episode)).astype(float)
        residual = _within(value - effect[rater], episode)
        noise = FITTING_ERROR * float(np.abs(value).max())
        return cls(episode, rater, item, residual, effect, inverse, group, noise)

    def against(self, rater: int, others: list[int]) -> Estimate:
        """One rater's effect, less the mean of these others', all of one group."""
        contrast = np.zeros(len(self.effect))
        contrast[rater], contrast[others] = 1, -1 / len(others)
        return self._contrast(rater, float(contrast @ self.effect), self.inverse @ contrast)

    def each_against_the_rest(self, raters: list[int]) -> Iterator[Estimate]:
        """`against` for each of a group's raters, with the sum over them made only once."""
        members = np.bincount(raters, minlength=len(self.effect))
        effects, inverses, others = members @ self.effect, self.inverse @ members, len(raters) - 1
        for rater in raters:
            effect, inverse = self.effect[rater], self.inverse[:, rater]
            value = float(effect - (effects - effect) / others)
            yield self._contrast(rater, value, inverse - (inverses - inverse) / others)

    def _contrast(self, rater: int, value: float, solved: Floats) -> Estimate:
        weights, graded = _within(solved[self.rater], self.episode), self.item[self.rater == rater]
        return self._estimate(value, weights, self.residual, self.item, graded, CONTRAST)

    def slope(self, raters: list[int], of_episode: Floats) -> Estimate:
        """How far these raters' grades part from the others' per unit of x; NaN is no x."""
        kept = np.isin(self.rater, raters) & ~np.isnan(of_episode[self.episode])
        episode, rater, n = self.episode[kept], self.rater[kept], int(kept.sum())
        x = _within(of_episode[episode], rater)
        if n < 3 or np.ptp(x) < FITTING_ERROR:
            return Estimate(None, None, None, n, SLOPE, "too few responses differ in length")
        size = np.bincount(self.episode)[episode]
        # A residual is from a mean that includes the rater itself; a deviation is from the others.
        deviation = _within(self.residual[kept] * size / (size - 1), rater)
        weights = x / float(x @ x)
        value = float(weights @ deviation)
        item = self.item[kept]
        return self._estimate(value, weights, deviation - value * x, item, item, SLOPE)

    def _estimate(
        self,
        value: float,
        weights: Floats,
        residual: Floats,
        item: Integers,
        graded: Integers,
        method: str,
    ) -> Estimate:
        """For a value that is a weighted sum of grades. An item's leverage is its share of it."""
        value = 0.0 if abs(value) <= self.noise else value
        share = np.bincount(item, weights**2) / float(weights @ weights)
        df = 1 / float(share @ share) - 1
        if df < 1 or len(np.unique(graded)) < FEWEST_CLUSTERS:
            interval = no_interval("it rests on too few items for an interval")
        else:
            error = math.sqrt((np.bincount(item, weights * residual) ** 2 / (1 - share)).sum())
            margin = t_critical(df) * error
            varies = error > self.noise
            interval = (
                around(value, value - margin, value + margin) if varies else no_interval(EXACT)
            )
        return Estimate(value, interval.low, interval.high, len(graded), method, interval.reason)


def _within(values: Floats, group: Integers) -> Floats:
    means = np.bincount(group, values) / np.maximum(np.bincount(group), 1)
    return values - means[group]
