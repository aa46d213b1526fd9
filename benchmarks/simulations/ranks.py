"""Whether the ranges of ranks all hold at once, and the intervals of strengths hold the truth."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import combinations
from statistics import fmean

import numpy as np

from evalledger.projections.analyses.ranking.by_scores import lead_of
from evalledger.projections.statistics.bradley_terry import Vote, fit
from evalledger.projections.statistics.estimate import Floats
from evalledger.projections.statistics.means import summarize
from evalledger.projections.statistics.ranks import rank_ranges, separated
from simulations.counts import flipped
from simulations.results import COVERAGE, Cell, Random, Table, cell, holds

TRIALS = 1_000
# On the scale of strengths: how a subject varies by item, the pull of the first position, and the
# lead under which a judge calls a tie.
BY_ITEM, FIRST, TIE = 1.0, 0.5, 0.5


def _ranked(truth: Floats, p_values: Mapping[tuple[int, int], float]) -> tuple[bool, float]:
    """Whether every range holds all ranks that its subject has a claim to, and their mean span."""
    ranges = rank_ranges(range(len(truth)), separated(p_values))
    right = all(
        low <= 1 + (truth > truth[at]).sum() and (truth >= truth[at]).sum() <= high
        for at, (low, high) in ranges.items()
    )
    return right, fmean(high - low + 1 for low, high in ranges.values())


def _by_scores(step: float, n: int) -> list[Cell | str]:
    random, rates, trials = Random(1), 0.8 - step * np.arange(10), []
    for _ in range(TRIALS):
        # An item is as hard for all subjects half of the time.
        luck = np.where(random.rand(10, n) < 0.5, random.rand(n), random.rand(10, n))
        passed = (luck < rates[:, None]).astype(int)
        only, p_values = passed @ (1 - passed).T, {}
        for a, b in combinations(range(10), 2):
            b_leads, lead = lead_of(flipped(n, int(only[a, b]), int(only[b, a])))
            p_values[(b, a) if b_leads else (a, b)] = lead.p
        trials.append(_ranked(rates, p_values))
    right, span = np.mean(trials, axis=0)
    return [cell(right, COVERAGE), f"{span:.1f}", "", ""]


def _votes(random: Random, skill: Floats, n: int, newcomer: int) -> tuple[list[Vote], Floats]:
    """Both orders of each pair on each item, and each item's share for the first position.

    The last subject has only the first `newcomer` items.
    """
    quality = skill + BY_ITEM * random.randn(n, len(skill))
    votes, firsts = [], []
    for a, b in combinations(range(len(skill)), 2):
        lead = quality[:, a] - quality[:, b]
        felt = np.array([lead, -lead]) + FIRST + random.logistic(size=(2, n))
        first = np.where(np.abs(felt) < TIE, 0.5, felt > 0)
        shares = ((first[0] + 1 - first[1]) / 2)[: newcomer if b == len(skill) - 1 else n]
        votes += [Vote(str(a), str(b), y, item) for item, y in enumerate(shares.tolist())]
        firsts.append(first.mean(axis=0))
    return votes, np.mean(firsts, axis=0)


def _by_votes(step: float, n: int, newcomer: int | None = None) -> list[Cell | str]:
    random, skill, trials = Random(1), -step * np.arange(5), []
    # Items shrink the strengths, so the truth is what a great many of them give.
    many, first = _votes(random, skill, 20_000, 20_000)
    truth = fit(many).values if step else np.zeros(5)
    for _ in range(TRIALS):
        votes, firsts = _votes(random, skill, n, newcomer or n)
        found, p_values = fit(votes), {}
        for a, b in combinations(range(5), 2):
            pair = (a, b) if found.values[a] > found.values[b] else (b, a)
            p_values[pair] = found.p_ahead(*map(str, pair))
        subjects = [4] if newcomer else range(5)
        covered = fmean(holds(found.estimate(str(at)), truth[at]) for at in subjects)
        position = summarize([(1, firsts[:, None].tolist())], (0, 1)).estimate()
        trials.append((*_ranked(skill, p_values), covered, holds(position, first.mean())))
    right, span, strengths, positions = np.mean(trials, axis=0)
    return [
        cell(right, COVERAGE),
        f"{span:.1f}",
        *(cell(c, COVERAGE) for c in (strengths, positions)),
    ]


def table() -> Table:
    settings: dict[str, Callable[[], list[Cell | str]]] = {
        "Scores, 10 equal subjects, 100 items": partial(_by_scores, 0, 100),
        "Scores, 10 subjects 0.026 apart, 100 items": partial(_by_scores, 0.026, 100),
        "The same, 1,000 items": partial(_by_scores, 0.026, 1_000),
    }
    for what, step in (("5 equal subjects", 0), ("5 subjects 0.5 apart", 0.5)):
        settings |= {
            f"Votes, {what}, {n} items": partial(_by_votes, step, n) for n in (10, 30, 100)
        }
    settings["Votes, 5 equal subjects, 100 items, of which one has 5"] = partial(
        _by_votes, 0, 100, 5
    )
    header = ["Coverage, %", "All ranks at once", "Ranks spanned", "Strength", "First position"]
    return Table(header, {name: row() for name, row in settings.items()})
