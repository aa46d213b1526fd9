"""Variance components of grade = unit + judge + error, by Henderson's method III.

Each mean square is taken after fitting the other factor, so on a full table they are the classical
MSR, MSC and MSE. Units are absorbed, and the only matrices are judges by judges.
"""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from evalledger.projections.statistics.estimate import Floats, generator
from evalledger.projections.statistics.grades import Grades

DRAWS = 1999
# An eigenvalue below this share of the largest is a rounded zero.
NULL_EIGENVALUE = 1e-12

T = TypeVar("T", int, float, Floats)


class BySource(NamedTuple, Generic[T]):
    """One quantity for each source of variation."""

    unit: T
    judge: T
    error: T


@dataclass(frozen=True)
class Fit:
    """The mean squares of a table of grades, and their degrees of freedom."""

    squares: BySource[float]
    """Mean squares."""
    df: BySource[int]

    @property
    def unit_weight(self) -> float:
        """E[unit mean square] = Ve + this * Vs. It is k on a full table."""
        return (self.df.unit + self.df.error) / self.df.unit

    @property
    def judge_weight(self) -> float:
        """E[judge mean square] = Ve + this * Vr. It is n on a full table."""
        return (self.df.judge + self.df.error) / self.df.judge

    def variances(self, squares: BySource[T]) -> tuple[T | float, T | float, T | float]:
        """Vs, Vr and Ve, untruncated."""
        return (
            (squares.unit - squares.error) / self.unit_weight,
            (squares.judge - squares.error) / self.judge_weight,
            squares.error,
        )


def fit(grades: Grades) -> Fit | None:
    """Fits the model. None when the judges overlap too little to tell error from the rest."""
    y = grades.centred
    totals = grades.judge_totals(grades.within_units(y))
    if grades.crossed:
        leniency, df_judge = totals / grades.units, grades.judges - 1
    else:
        # The rank is the number of judges less the number of groups that share no unit.
        values, vectors = _spectrum(_information(grades))
        leniency, df_judge = vectors @ (vectors.T @ totals / values), len(values)
    df_error = len(y) - grades.units - df_judge
    if df_error < 1:
        return None
    df = BySource(grades.units + df_judge - grades.judges, df_judge, df_error)
    error = grades.within_units(y - leniency[grades.judge])
    squares = BySource(
        grades.sum_of_squares(grades.within_judges(y) - error) / df.unit,
        grades.sum_of_squares(grades.within_units(y) - error) / df.judge,
        grades.sum_of_squares(error) / df.error,
    )
    return Fit(squares, df)


def plausible_squares(grades: Grades, fitted: Fit, seed: int) -> BySource[Floats]:
    """Draws of the true mean squares, by a parametric bootstrap on the ratio scale.

    Each observed square is divided by simulated / expected. Plain percentiles of simulated ICCs
    cover far too little, since a few judges' variance is usually underestimated.
    """
    unit, judge, error = (max(variance, 0.0) for variance in fitted.variances(fitted.squares))
    random = generator(seed)
    unit_sum, judge_sum = _simulate(grades, BySource(unit, judge, error), random)
    error_sum = error * random.chisquare(fitted.df.error, DRAWS)

    def pivot(observed: float, expected: float, simulated: Floats) -> Floats:
        return observed * (expected / simulated) if observed else np.zeros(DRAWS)

    seen, df = fitted.squares, fitted.df
    return BySource(
        pivot(seen.unit, error + fitted.unit_weight * unit, unit_sum / df.unit),
        pivot(seen.judge, error + fitted.judge_weight * judge, judge_sum / df.judge),
        pivot(seen.error, error, error_sum / df.error),
    )


def _simulate(
    grades: Grades, variance: BySource[float], random: np.random.RandomState
) -> tuple[Floats, Floats]:
    """The unit and judge sums of squares of normal tables with this design, drawn exactly.

    A table splits into orthogonal blocks: contrasts of judges within units, and the unit totals of
    each panel size. Noise is spherical in a block, so only the directions that judges' leniency
    reaches are drawn one by one, and the rest is one chi-square. No cost grows with the units.
    """
    leniency = np.sqrt(variance.judge) * random.standard_normal((DRAWS, grades.judges))
    judge_totals = np.zeros_like(leniency)

    def block(gram: Floats, noise: float) -> tuple[Floats, int]:
        values, vectors = _spectrum(gram)
        # Drawing by judge, then projecting, hides which eigenvectors this machine chose.
        draws = random.standard_normal(leniency.shape) @ vectors
        coordinates = leniency @ vectors * np.sqrt(values) + np.sqrt(noise) * draws
        judge_totals[:] += coordinates * np.sqrt(values) @ vectors.T
        return np.square(coordinates).sum(axis=1), len(values)

    judge_sum, _ = block(_information(grades), variance.error)
    explained = judge_sum.copy()
    for size, units, shared in grades.panels():
        noise = size * variance.unit + variance.error
        squares, rank = block(shared / size, noise)
        explained += squares
        if units > rank:
            explained += noise * random.chisquare(units - rank, DRAWS)
    return explained - (np.square(judge_totals) / grades.per_judge).sum(axis=1), judge_sum


def _information(grades: Grades) -> Floats:
    """The judges' normal equations once units are absorbed."""
    links = np.zeros((grades.judges, grades.judges))
    for size, _, shared in grades.panels():
        links += shared / size
    np.fill_diagonal(links, 0.0)
    information: Floats = np.diag(links.sum(axis=1)) - links
    return information


def _spectrum(matrix: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(matrix)
    kept = values > NULL_EIGENVALUE * values[-1]
    return values[kept], vectors[:, kept]
