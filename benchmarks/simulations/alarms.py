"""How often the lifetime drift alarm is raised: with no change, and after a lasting drop."""

from collections.abc import Callable
from functools import partial

import numpy as np

from evalledger.projections.scoring.context import MARGIN
from evalledger.projections.statistics.alarm import evidence, first_alarm
from simulations.results import Random, Table, cell

BASELINE, LIFETIME = 3, 100
# Histories with no change, and with a drop.
TRIALS, DROPS = 500, 200

# From each run's drop, a row of scores for each run.
Series = Callable[[Random, np.ndarray], np.ndarray]


def pass_fail(shock: float, random: Random, drops: np.ndarray) -> np.ndarray:
    """100 items that average 0.7. A sixth of them flip between runs."""
    rates = random.beta(0.47, 0.2, 100)
    change = random.normal(-drops, shock)[:, None]
    # A fall takes a share of the passes, and a rise a share of the failures.
    room = np.where(change < 0, rates / rates.mean(), (1 - rates) / (1 - rates.mean()))
    return 1.0 * (random.rand(len(drops), 100) < rates + change * room)


def graded(random: Random, drops: np.ndarray) -> np.ndarray:
    levels = random.normal(-drops, 0.05)[:, None]
    return random.normal(random.normal(0.7, 0.1, 30) + levels, 0.1).clip(0, 1)


def pool(random: Random, drops: np.ndarray) -> np.ndarray:
    return (random.binomial(151, 0.7 - drops) / 151)[:, None]


SERIES: dict[str, Series] = {
    "100 pass/fail items": partial(pass_fail, 0),
    "The same, with run-wide shocks of SD 0.03": partial(pass_fail, 0.03),
    "30 graded items, with shocks of SD 0.05": graded,
    "A pool, 151 pass/fail items a run": pool,
}


def raised(series: Series, steady: int, changed: int, drop: float, trials: int = TRIALS) -> float:
    """After the baseline come `steady` runs like it, and then `changed` runs with the drop.

    With a drop, an alarm that came before it counts as a miss.
    """
    random, alarms = Random(1), 0
    drops = np.repeat([0, drop], [BASELINE + steady, changed])
    for _ in range(trials):
        alarm = first_alarm(evidence(series(random, drops), BASELINE), MARGIN)
        alarms += alarm is not None and (not drop or alarm.run >= BASELINE + steady)
    return alarms / trials


def table() -> Table:
    changes = [(drop, steady) for drop in (0.1, 0.2) for steady in (0, 20)]
    rows = {
        name: [
            cell(raised(series, LIFETIME, 0, 0), most=0.05),
            *(cell(raised(series, steady, 5, drop, DROPS)) for drop, steady in changes),
        ]
        for name, series in SERIES.items()
    }
    found = (f"Drop of {drop} {'after 20 runs' if runs else 'at once'}" for drop, runs in changes)
    return Table(["Alarm raised, %", f"No change, {LIFETIME} runs", *found], rows)
