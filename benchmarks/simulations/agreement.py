"""How often the intervals of a panel's agreement hold the truth."""

from itertools import combinations
from statistics import fmean

import numpy as np

from evalledger.projections.statistics import agreement
from simulations.results import COVERAGE, Random, Table, cell, holds

TRIALS = 1_000
# Units, judges, and how many of them grade each unit.
PANELS = {
    "Full table, 4 judges, 30 units": (30, 4, 4),
    "4 of 5 judges, 10 units": (10, 5, 4),
    "4 of 5 judges, 30 units": (30, 5, 4),
    "3 of 4 judges, 200 units": (200, 4, 3),
}
# Each trial takes a bootstrap, so the table leaves the larger panels to the tests.
SHOWN = list(PANELS)[:2]


def _non_overlap(seated: list[np.ndarray]) -> float:
    """The q of ICC(Q,k), for panels of one size: from how many judges two units share."""
    seats = len(seated[0])
    shared = fmean(len(a & b) for a, b in combinations([set(each) for each in seated], 2))
    return 1 / seats - shared / seats**2


def _trial(random: Random, n: int, judges: int, seats: int) -> list[bool]:
    """Vs = 1, Vr = 0.25 and Ve = 0.5. Alpha describes the judges drawn, not all judges."""
    leniency = 0.5 * random.randn(judges)
    grades = random.randn(n, 1) + leniency + 0.5**0.5 * random.randn(n, judges)
    seated = [random.permutation(judges)[:seats] for _ in range(n)]
    found = agreement([{str(j): grades[i, j] for j in seated[i]} for i in range(n)], seed=1)
    truths = {
        "icc_2_k": 1 / (1 + 0.75 / seats),
        "icc_2_1": 1 / 1.75,
        "icc_3_k": 1 / (1 + 0.25 * _non_overlap(seated) + 0.5 / seats),
        "alpha_interval": 1 - (0.5 + leniency.var(ddof=1)) / (1.5 + leniency.var()),
    }
    return [holds(found[name], truth) for name, truth in truths.items()]


def coverage(panel: str, trials: int) -> list[float]:
    random = Random(1)
    return np.mean([_trial(random, *PANELS[panel]) for _ in range(trials)], axis=0).tolist()


def table() -> Table:
    rows = {name: [cell(each, COVERAGE) for each in coverage(name, TRIALS)] for name in SHOWN}
    return Table(["Coverage, %", "ICC(2,k)", "ICC(2,1)", "ICC(3,k) or ICC(Q,k)", "Alpha"], rows)
