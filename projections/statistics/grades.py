"""A table of units by judges, held sparsely and in one canonical order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evalledger.projections.statistics.estimate import ROUNDING, Floats, Integers, require_numbers

# Long sums and linear solves round more than single values do; this is a share of the range.
FITTING_ERROR = 1e-9
# The squares of smaller differences could underflow.
SMALLEST = 1e-100


@dataclass(frozen=True)
class Grades:
    """One entry for each grade, with each unit's grades side by side."""

    value: Floats
    unit: Integers
    judge: Integers
    per_unit: Integers
    per_judge: Integers
    noise: float
    """Differences smaller than this are rounding."""

    @classmethod
    def of(cls, units: Sequence[Mapping[str, float]]) -> "Grades":
        names = [name for unit in units for name in unit]
        index = {name: position for position, name in enumerate(sorted(set(names)))}
        judge = np.array([index[name] for name in names], dtype=np.int64)
        value = np.array([grade for unit in units for grade in unit.values()], dtype=float)
        require_numbers(value)
        sizes = np.array([len(unit) for unit in units if unit], dtype=np.int64)
        order = _canonical_order(value, judge, sizes)
        per_unit = np.sort(sizes)
        unit = np.repeat(np.arange(len(sizes)), per_unit)
        noise = ROUNDING * np.abs(value).max() + FITTING_ERROR * np.ptp(value) if names else 0.0
        per_judge, least = np.bincount(judge), max(float(noise), SMALLEST)
        return cls(value[order], unit, judge[order], per_unit, per_judge, least)

    @property
    def units(self) -> int:
        return len(self.per_unit)

    @property
    def judges(self) -> int:
        return len(self.per_judge)

    @property
    def crossed(self) -> bool:
        return len(self.value) == self.units * self.judges

    @property
    def centred(self) -> Floats:
        return self.value - float(self.value.mean())

    def unit_totals(self, values: Floats) -> Floats:
        return np.bincount(self.unit, values).astype(float)

    def judge_totals(self, values: Floats) -> Floats:
        return np.bincount(self.judge, values).astype(float)

    def within_units(self, values: Floats) -> Floats:
        return values - (self.unit_totals(values) / self.per_unit)[self.unit]

    def within_judges(self, values: Floats) -> Floats:
        return values - (self.judge_totals(values) / self.per_judge)[self.judge]

    def sum_of_squares(self, deviations: Floats) -> float:
        total = float(np.square(deviations).sum())
        return total if total > len(deviations) * self.noise**2 else 0.0

    def spreads(self) -> Floats:
        """Highest minus lowest grade of each unit that has two or more."""
        starts = np.cumsum(self.per_unit) - self.per_unit
        spread = np.maximum.reduceat(self.value, starts) - np.minimum.reduceat(self.value, starts)
        return np.where(spread > self.noise, spread, 0.0)[self.per_unit > 1]

    def panels(self) -> Iterator[tuple[int, int, Floats]]:
        """For each panel size: the size, its units, and how many each pair of judges shares."""
        sizes = self.per_unit[self.unit]
        for size in np.unique(self.per_unit).tolist():
            seats = self.judge[sizes == size].reshape(-1, size)
            shared = np.zeros(self.judges**2)
            for seat in seats.T:
                np.add.at(shared, (seat[:, None] * self.judges + seats).ravel(), 1.0)
            yield size, len(seats), shared.reshape(self.judges, self.judges)


def _canonical_order(value: Floats, judge: Integers, sizes: Integers) -> Integers:
    """Grades by judge within a unit; units by their size, then their judges and grades."""
    unit = np.repeat(np.arange(len(sizes)), sizes)
    order = np.lexsort((judge, unit, sizes[unit])).astype(np.int64)
    start = 0
    for size, units in zip(*np.unique(sizes, return_counts=True), strict=True):
        rows = order[start : start + size * units].reshape(units, size)
        rows[:] = rows[np.lexsort((*value[rows].T, *judge[rows].T))]
        start += size * units
    return order


def harmonic_mean(sizes: Integers) -> float | None:
    if not len(sizes):
        return None
    return float(sizes[0] if sizes.min() == sizes.max() else len(sizes) / (1 / sizes).sum())
