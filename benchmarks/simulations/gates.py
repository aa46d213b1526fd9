"""How often the regression gate passes, is inconclusive and fails."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from evalledger.projections.analyses.comparison.difference import difference
from evalledger.projections.analyses.comparison.match import Matched
from evalledger.projections.analyses.comparison.verdicts import decide
from evalledger.projections.scoring.context import MARGIN
from evalledger.projections.scoring.items import ItemScores
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.studies.pools import deal
from simulations.counts import RULES, flipped, flips
from simulations.results import Cell, Random, Table, cell

# The share of items that flip between runs of one model, half of them each way.
NOISE = 0.1
POOL, DRAWN, DOMAINS = 1_065, 151, 42
TRIALS = 1_000


class Chances(NamedTuple):
    passes: float
    fails: float

    def cells(
        self, *, passes: tuple[float, float] = (0, 1), fails_at_most: float = 1
    ) -> list[Cell]:
        rest = max(1 - self.passes - self.fails, 0)
        return [cell(self.passes, *passes), cell(rest), cell(self.fails, most=fails_at_most)]


def frozen(n: int, drop: float, *, proof: bool = False, metrics: int = 1) -> Chances:
    """Exact, for the same n pass/fail items in both runs. The metrics are independent."""
    chances: dict[str, float] = defaultdict(float)
    for falls, rises, chance in flips(n, NOISE / 2 + drop, NOISE / 2):
        found = decide(flipped(n, falls, rises), MARGIN, proof=proof, metrics=metrics)
        chances[found.verdict] += chance
    return Chances(chances["no_worse"] ** metrics, 1 - (1 - chances["worse"]) ** metrics)


@cache
def _draws() -> list[list[int]]:
    """The product's own. Trials share them, since a draw costs more than the rest of a trial."""
    briefs = [ResolvedItem(id=str(n), domain=str(n % DOMAINS), turns=("?",)) for n in range(POOL)]
    return [[index for index, _ in deal(briefs, 1, DRAWN, seed)] for seed in range(100)]


def pool(drop: float, runs: int = 1, trials: int = TRIALS) -> Chances:
    """Each side has so many runs, and each run its own draw. Domains weigh 1 to 5."""
    weights = {str(domain): 1.0 + domain % 5 for domain in range(DOMAINS)}
    rules, random = RULES.model_copy(update={"weighting": weights}), Random(1)
    domains = np.arange(POOL) % DOMAINS

    def side(rates: np.ndarray, draws: np.ndarray) -> list[ItemScores]:
        passed, scores = (random.rand(runs, POOL) < rates).tolist(), defaultdict(list)
        for run, draw in enumerate(draws):
            for index in _draws()[draw]:
                scores[index].append(float(passed[run][index]))
        return [ItemScores(str(n), str(n % DOMAINS), None, found) for n, found in scores.items()]

    verdicts = []
    for _ in range(trials):
        # Domains average 0.7. Most of their items are nearly always passed, or nearly never.
        means = random.uniform(0.45, 0.95, DOMAINS)[domains]
        rates = random.beta(means / 3, (1 - means) / 3)
        first, second = random.permutation(len(_draws()))[: 2 * runs].reshape(2, runs)
        matched = Matched(side(rates, first), side(rates * (1 - drop / 0.7), second), paired=False)
        verdicts.append(decide(difference(matched, rules), MARGIN, proof=False).verdict)
    return Chances(verdicts.count("no_worse") / trials, verdicts.count("worse") / trials)


def table() -> Table:
    rows = {}
    for n in (30, 100, 1_000):
        # The rates of passing are promised from 100 items.
        least, most = (0.9, 1 / 6) if n >= 100 else (0, 1)
        rows[f"{n:,} items, no change"] = frozen(n, 0).cells(passes=(least, 1), fails_at_most=0.05)
        rows[f"{n:,} items, drop of 0.1"] = frozen(n, 0.1).cells(passes=(0, most))
    for n in (100, 300):
        rows[f"{n} items, 10 metrics, no change"] = frozen(n, 0, metrics=10).cells(
            fails_at_most=0.05
        )
    for n in (100, 300, 1_000):
        name = f"`--margin {MARGIN}`, {n:,} items"
        rows[f"{name}, no change"] = frozen(n, 0, proof=True).cells(fails_at_most=0.05)
        rows[f"{name}, drop of {MARGIN}"] = frozen(n, MARGIN, proof=True).cells(passes=(0, 0.05))
    for runs, name in ((1, "Pool, one run a side"), (3, "Pool, three runs a side")):
        rows[f"{name}, no change"] = pool(0, runs).cells(fails_at_most=0.05)
        rows[f"{name}, drop of 0.1"] = pool(0.1, runs).cells(passes=(0, 1 / 6))
    return Table(["Regression gate, %", "Passes", "Inconclusive", "Fails"], rows)
