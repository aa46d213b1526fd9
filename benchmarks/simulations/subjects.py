"""Coverage of the contrasts of two models in an experiment with one factor, paired by seed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from evalledger.projections.analyses.subject_effects import Weights, mean_change
from evalledger.projections.statistics.estimate import Floats
from evalledger.projections.statistics.intervals import Range
from simulations.results import COVERAGE, Random, Table, cell, holds, share

TRIALS = 2000
SIZES = (12, 30, 100)
EFFECTS: dict[str, Weights] = {
    "subject": {"off": 0.5, "on": 0.5},
    "subject*factor": {"off": -1, "on": 1},
}
# From each model's mean in each cell, to a value for each seed, model and cell.
Outcome = Callable[[Random, int, Floats], Floats]


def _counts(shape: float, random: Random, seeds: int, means: Floats) -> Floats:
    """Poisson, with a gamma rate that both models meet on a seed."""
    return random.poisson(random.gamma(shape, 1 / shape, (seeds, 1, 1)) * means).astype(float)


def _yes_or_no(random: Random, seeds: int, means: Floats) -> Floats:
    return (random.uniform(size=(seeds, 2, 2)) < means).astype(float)


def _ratings(random: Random, seeds: int, means: Floats) -> Floats:
    return 1.0 + random.binomial(6, (means - 1) / 6, (seeds, 2, 2))


_OUTCOMES: dict[str, tuple[Outcome, list[list[float]], Range | None]] = {
    "Counts": (partial(_counts, 5), [[2, 3], [2, 4]], None),
    "Skewed counts": (partial(_counts, 0.5), [[2, 3], [2, 4]], None),
    "Yes or no": (_yes_or_no, [[0.3, 0.5], [0.3, 0.8]], (0, 1)),
    "Ratings from 1 to 7": (_ratings, [[5, 6], [5, 6.8]], (1, 7)),
}


def _covers(name: str, weights: Weights, seeds: int, random: Random) -> bool:
    outcome, given, bounds = _OUTCOMES[name]
    means, along = np.array(given), np.array([*weights.values()])
    values = outcome(random, seeds, means) @ along
    changes = {str(seed): b - a for seed, (a, b) in enumerate(values.tolist())}
    found = mean_change(changes, weights, bounds, dict.fromkeys(changes))
    return holds(found, float((means[1] - means[0]) @ along))


def table() -> Table:
    rows = {
        f"{name}, `{effect}`": [
            cell(share(partial(_covers, name, weights, seeds), TRIALS), COVERAGE) for seeds in SIZES
        ]
        for name in _OUTCOMES
        for effect, weights in EFFECTS.items()
    }
    return Table(["Coverage, %", *(f"{seeds} seeds" for seeds in SIZES)], rows)
