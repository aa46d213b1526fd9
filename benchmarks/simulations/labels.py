"""How often a score that people's labels correct holds the score that people would give."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from evalledger.projections.statistics import mean_of_items
from evalledger.projections.statistics.calibration import (
    Stratum,
    corrected_mean,
    kappa,
    mean_of_labels,
)
from evalledger.projections.statistics.estimate import Floats
from evalledger.projections.statistics.means import PASS_FAIL
from simulations.mentalalign import GRADES, read_grades
from simulations.results import COVERAGE, Cell, Random, Table, cell, holds, share

LABELS = (20, 50, 100)
ITEMS, TRIALS, REAL_TRIALS = 1_000, 2_000, 500
HUMAN = "human"


def panels(path: Path) -> Iterator[tuple[str, Floats, Floats]]:
    """For each subject and metric: people's grades, and the mean of the four judges' grades."""
    grades = read_grades(path)
    judges = sorted({rater for _, rater in grades} - {HUMAN})
    for metric in sorted({metric for metric, _ in grades}):
        for subject, human in sorted(grades[metric, HUMAN].items()):
            panel = [grades[metric, judge][subject] for judge in judges]
            items = [item for item in human if all(item in judge for judge in panel)]
            judged = [fmean(judge[item] for judge in panel) for item in items]
            yield f"{subject}, {metric}", np.array([human[i] for i in items]), np.array(judged)


def _stratum(human: Floats, judged: Floats, drawn: Floats, weight: float = 1.0) -> Stratum:
    labels = human[drawn].tolist()
    return Stratum(
        weight, labels, judged[drawn].tolist(), [None] * len(labels), judged[~drawn].tolist()
    )


def real_coverage(human: Floats, judged: Floats, n: int, trials: int) -> float:
    """The truth is people's mean over all items, of which a trial sees n."""

    def trial(random: Random) -> bool:
        drawn = random.permutation(len(human)) < n
        found = corrected_mean(_stratum(human, judged, drawn), GRADES)
        return holds(found.interval(), float(human.mean()))

    return share(trial, trials)


def _verdicts(random: Random, rates: Floats) -> tuple[Floats, Floats]:
    """People's, and those of a judge who passes 3 in 10 failures and fails 1 in 50 passes."""
    human = random.rand(len(rates)) < rates
    judged = random.rand(len(rates)) < np.where(human, 0.98, 0.3)
    return human.astype(float), judged.astype(float)


def pass_fail(random: Random, n: int, rate: float) -> bool:
    human, judged = _verdicts(random, np.full(ITEMS, rate))
    found = corrected_mean(_stratum(human, judged, np.arange(ITEMS) < n), PASS_FAIL)
    return holds(found.interval(), rate)


def weighted(random: Random, n: int) -> bool:
    """A draw that misses a domain gives no score, and is drawn again."""
    rates, domain = np.array([0.6, 0.8, 0.97]), np.repeat([0, 1, 2], [100, 300, 600])
    human, judged = _verdicts(random, rates[domain])
    drawn = random.permutation(ITEMS) < n
    if len(set(domain[drawn])) < len(rates):
        return weighted(random, n)
    members = (domain == each for each in range(len(rates)))
    strata = [_stratum(human[m], judged[m], drawn[m], 1 / len(rates)) for m in members]
    return holds(mean_of_labels(strata, PASS_FAIL).interval(), float(rates.mean()))


def clustered(random: Random, n: int) -> bool:
    """50 clusters of 20, with a correlation of 0.3."""
    cluster = np.repeat(np.arange(50), ITEMS // 50)
    human, judged = _verdicts(random, random.beta(0.7 * 7 / 3, 0.3 * 7 / 3, 50)[cluster])
    drawn = random.permutation(ITEMS) < n
    stratum = _stratum(human, judged, drawn)._replace(clusters=cluster[drawn].tolist())
    return holds(mean_of_labels([stratum], PASS_FAIL).interval(), 0.7)


def agreement(random: Random, n: int) -> bool:
    """A sample with no interval, as where the judge makes one error or none, is drawn again."""
    human, judged = _verdicts(random, np.full(n, 0.7))
    found = kappa(human.tolist(), judged.tolist(), range(n))
    passes = 0.7 * 0.98 + 0.3 * 0.3
    truth = 1 - (0.7 * 0.02 + 0.3 * 0.3) / (0.7 * (1 - passes) + 0.3 * passes)
    return agreement(random, n) if found.low is None else holds(found, truth)


MADE_UP: dict[str, Callable[..., bool]] = {
    "Pass/fail, rate 0.7": partial(pass_fail, rate=0.7),
    "Pass/fail, rate 0.95": partial(pass_fail, rate=0.95),
    "Three domains, pass/fail": weighted,
    "Clusters of 20, rate 0.7": clustered,
    "Kappa, pass/fail, rate 0.7": agreement,
}


def table(ratings: Path) -> Table:
    real = list(panels(ratings))
    own = fmean(
        holds(mean_of_items([[f] for f in judged], bounds=GRADES), float(human.mean()))
        for _, human, judged in real
    )
    rows: dict[str, list[Cell | str]] = {
        f"MentalAlign, {len(real)} subjects and metrics": [
            Cell({name: real_coverage(y, f, n, REAL_TRIALS) for name, y, f in real}, COVERAGE)
            for n in LABELS
        ],
        "The same, by the judges' own interval": [cell(own, COVERAGE)] * len(LABELS),
    }
    for name, trial in MADE_UP.items():
        rows[name] = [cell(share(partial(trial, n=n), TRIALS), COVERAGE) for n in LABELS]
    return Table(["Coverage, %", *(f"{n} labels" for n in LABELS)], rows)
