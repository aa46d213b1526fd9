"""How often a comparison of the size that `power` asks for detects the change."""

import numpy as np

from evalledger.projections.statistics.intervals import Summary
from evalledger.projections.statistics.means import summarize
from evalledger.projections.statistics.power import items_needed, repeat_noise, variance_with
from simulations.results import Random, Table, cell, share

TRIALS, PILOT_REPEATS = 400, 2


def _passes(random: Random, items: int, repeats: int, drop: float) -> list[np.ndarray]:
    """Both sides' repeats. Items pass at a mean rate of 0.7, some far more often than others."""
    rates = random.beta(1.4, 0.6, (items, 1))
    return [1.0 * (random.rand(items, repeats) < p) for p in (rates, rates * (1 - drop / 0.7))]


def _difference(a: np.ndarray, b: np.ndarray) -> Summary:
    return summarize([(1.0, (b - a).mean(axis=1, keepdims=True).tolist())], (-1.0, 1.0))


def achieved(pilot: int, drop: float, repeats: int) -> float:
    def trial(random: Random) -> bool:
        sides = _passes(random, pilot, PILOT_REPEATS, drop)
        observed = (pilot + 2) * _difference(*sides).variance
        noise = [repeat_noise(side.tolist()) for side in sides]
        items = items_needed(variance_with(repeats, observed, noise), drop)
        return _difference(*_passes(random, items, repeats, drop)).interval().high < 0

    return share(trial, TRIALS)


def table() -> Table:
    rows = {
        f"From {pilot} items, a drop of {drop}": [
            cell(achieved(pilot, drop, repeats), least=0.75) for repeats in (1, 4)
        ]
        for pilot in (30, 100)
        for drop in (0.05, 0.1)
    }
    return Table(["Drops detected as planned, %", "1 repeat", "4 repeats"], rows)
