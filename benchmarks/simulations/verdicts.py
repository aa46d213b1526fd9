"""How often one run is called drifted, in seeded histories with run-wide noise."""

from datetime import UTC, datetime

import numpy as np

from evalledger.ledger.events import Party, RunPlanned
from evalledger.projections.analyses.drift import verdicts
from evalledger.projections.analyses.drift.baselines import Observation, Period, RunScore
from evalledger.projections.analyses.drift.series import Step
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.runs import Run
from simulations.results import Table, cell

ITEMS, DOMAINS, POOL = 30, 10, 300
SHOCK, JITTER, DIFFICULTY = 1.0, 3.0, 10.0


def deviation(pool):
    """Of a run's mean."""
    drawn = DIFFICULTY**2 * (1 - ITEMS / POOL) if pool else 0
    return (SHOCK**2 + (JITTER**2 + drawn) / ITEMS) ** 0.5


def history(random, shifts, pool=False):
    """For each shift, in noise deviations, a run: its items' scores by their numbers."""
    worth = random.normal(50, DIFFICULTY, POOL)
    for shift in shifts:
        items = random.permutation(POOL)[:ITEMS] if pool else np.arange(ITEMS)
        level = random.normal(shift * deviation(pool), SHOCK)
        scores = worth[items] + level + random.normal(0, JITTER, ITEMS)
        yield dict(zip(map(str, items), scores.tolist(), strict=True))


def _scored(pairs):
    return RunScore(sum(score for _, score in pairs) / len(pairs), dict(pairs))


def drift_rate(trials, baseline_runs, shift, *, pool=False, domains=False, seed=0):
    """The share of histories in which the run after the baseline is called drifted.

    The margin is negligible, so that it hides no false alarm.
    """
    random = np.random.RandomState(seed)
    rules = RuleSet(name="r", version="1", baseline_runs=baseline_runs, drift_margin=1e-6)
    fields = {"battery": "b", "metrics": ("score",), "rules": "r@1", "draw": 1 if pool else None}
    run = Run("r", RunPlanned(subject=Party(name="s"), **fields), datetime.now(UTC), "r@1")
    step, called = Step(ScoringContext.of(run, rules), None, {}, {}), 0
    for _ in range(trials):
        runs = []
        for scores in history(random, [0] * baseline_runs + [shift], pool):
            pairs = list(scores.items())
            parts = {str(n): _scored(pairs[n::DOMAINS]) for n in range(DOMAINS * domains)}
            runs.append(Observation(step, _scored(pairs), parts, None, frozenset(scores)))
        judged = Period("score", runs), runs[-1]
        found = verdicts.in_domains(*judged).values() if domains else [verdicts.overall(*judged)]
        called += any(finding.verdict == "drift" for finding in found)
    return called / trials


def table() -> Table:
    settings = {
        "No change, baseline of 3": (4_000, 3, 0, False),
        "No change, baseline of 10": (1_000, 10, 0, False),
        "No change, baseline of 3, in any of 10 domains": (1_000, 3, 0, True),
        "A shift of 5, baseline of 3": (1_000, 3, 5, False),
        "A shift of 5, baseline of 10": (1_000, 10, 5, False),
    }
    rows = {}
    for name, (trials, runs, shift, domains) in settings.items():
        rates = (drift_rate(trials, runs, shift, pool=p, domains=domains) for p in (False, True))
        rows[name] = [cell(rate, most=1 if shift else 0.05) for rate in rates]
    return Table(["Called drifted, %", "Frozen exam", "Pool"], rows)
