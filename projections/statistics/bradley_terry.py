"""Bradley-Terry strengths from votes between two subjects, with errors clustered by item."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalledger.projections.statistics.estimate import (
    Estimate,
    Floats,
    Integers,
    rounded,
    t_critical,
)
from evalledger.projections.statistics.ranks import two_sided

# Newton's method stops at steps this small. It needs about seven, so the limit is for rounding.
SMALLEST_STEP, MOST_STEPS = 1e-12, 100
METHOD = "Bradley-Terry strength, t interval clustered by item"


class Vote(NamedTuple):
    """How one subject fared against another: 1 for a win, a half for a tie and 0 for a loss."""

    subject: str
    rival: str
    share: float
    # Its item, or the item's cluster. Votes that share one are not independent.
    cluster: Hashable


@dataclass(frozen=True)
class Strengths:
    """Strengths that add up to 0. A lead of d wins 1 / (1 + exp(-d)) of the time."""

    places: dict[str, int]
    values: Floats
    covariance: Floats
    # For each subject, in how many clusters it has a vote.
    clusters: Sequence[int]
    # Whether each pair that met got an imaginary tie, without which a strength would be infinite.
    imaginary_ties: bool

    def estimate(self, subject: str) -> Estimate:
        at = self.places[subject]
        value, n, variance = float(self.values[at]), self.clusters[at], self.covariance[at, at]
        if n < 2 or not _varies(variance):
            reason = "one item is too few" if n < 2 else "its votes vary too little"
            return Estimate(value, None, None, n, METHOD, f"{reason} for an interval")
        margin = t_critical(n - 1) * math.sqrt(variance)
        return Estimate(value, value - margin, value + margin, n, METHOD)

    def difference(self, subject: str, rival: str) -> tuple[float, float, int]:
        """The subject's lead, its variance, and the degrees of freedom of that."""
        i, j, cov = self.places[subject], self.places[rival], self.covariance
        variance = float(cov[i, i] + cov[j, j] - 2 * cov[i, j])
        # The error of a subject with few votes rests on those few, however many the others have.
        df = min(self.clusters[i], self.clusters[j]) - 1
        return float(self.values[i] - self.values[j]), variance, df

    def p_ahead(self, subject: str, rival: str) -> float:
        """The two-sided p-value of the subject's lead, or 1 if nothing shows one."""
        lead, variance, df = self.difference(subject, rival)
        return two_sided(lead, variance, df) if lead > 0 and df and _varies(variance) else 1.0


def _varies(variance: float) -> bool:
    return rounded(math.sqrt(max(variance, 0))) > 0


def groups_that_met(pairs: Iterable[tuple[str, str]]) -> list[list[str]]:
    """The groups within which a chain of votes joins any two subjects, the largest first."""
    met = set(pairs)
    both_ways, found = met | {(b, a) for a, b in met}, []
    left = {subject for subject, _ in both_ways}
    while left:
        found.append(sorted(_reached(min(left), both_ways)))
        left.difference_update(found[-1])
    return sorted(found, key=len, reverse=True)


def _reached(start: str, arrows: Collection[tuple[str, str]]) -> set[str]:
    onward, found, todo = defaultdict(set), {start}, [start]
    for tail, head in arrows:
        onward[tail].add(head)
    while todo:
        new = onward[todo.pop()] - found
        found |= new
        todo += new
    return found


def _any_unbeaten(votes: Sequence[Vote], subjects: Sequence[str]) -> bool:
    """Whether some group never gave a win or a tie to anyone outside it."""
    gains = {(v.subject, v.rival) for v in votes if v.share > 0}
    gains |= {(v.rival, v.subject) for v in votes if v.share < 1}
    both = gains, {(b, a) for a, b in gains}
    return any(len(_reached(subjects[0], arrows)) < len(subjects) for arrows in both)


def fit(votes: Sequence[Vote], *, always_tie: bool = False) -> Strengths:
    """Fits votes that join all their subjects. `always_tie` adds the ties even where not needed."""
    met = sorted({(min(v.subject, v.rival), max(v.subject, v.rival)) for v in votes})
    subjects, *others = groups_that_met(met)
    if others:
        raise ValueError("the votes do not join all subjects")
    tied = always_tie or _any_unbeaten(votes, subjects)
    rows = [*votes, *(Vote(a, b, 0.5, None) for a, b in met if tied)]
    places, size = {subject: at for at, subject in enumerate(subjects)}, len(subjects)
    first, second = np.array([(places[row.subject], places[row.rival]) for row in rows]).T
    shares, values = np.array([row.share for row in rows]), np.zeros(size)
    for _ in range(MOST_STEPS):
        expected = 0.5 + np.tanh((values[first] - values[second]) / 2) / 2
        residuals = shares - expected
        inverse = _pseudo_inverse(_outer_sum(first, second, expected * (1 - expected), size))
        step = inverse @ (
            np.bincount(first, residuals, size) - np.bincount(second, residuals, size)
        )
        values = values + step
        if np.abs(step).max() < SMALLEST_STEP:
            break

    numbers: dict[Hashable, int] = {}
    cluster = np.array([numbers.setdefault(vote.cluster, len(numbers)) for vote in votes])
    real, count = len(votes), len(numbers)
    sums, present = np.zeros((count, size)), np.zeros((count, size), dtype=bool)
    for side, sign in ((first, 1), (second, -1)):
        np.add.at(sums, (cluster, side[:real]), sign * residuals[:real])
        present[cluster, side[:real]] = True
    spread = count / max(count - 1, 1) * sums.T @ sums
    spread += _outer_sum(first[real:], second[real:], np.full(len(rows) - real, 0.25), size)
    return Strengths(places, values, inverse @ spread @ inverse, present.sum(0).tolist(), tied)


def _outer_sum(first: Integers, second: Integers, weights: Floats, size: int) -> Floats:
    """The weighted sum of xx', where each x is 1 for the first subject and -1 for the second."""
    between = np.bincount(first * size + second, weights, size * size).reshape(size, size)
    between = between + between.T
    return np.asarray(np.diag(between.sum(axis=1)) - between, dtype=float)


def _pseudo_inverse(information: Floats) -> Floats:
    """Only moving all strengths together changes nothing, so no rank has to be guessed."""
    together = 1 / len(information)
    return np.asarray(np.linalg.inv(information + together) - together, dtype=float)
