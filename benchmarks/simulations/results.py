"""Measured shares, their limits, and the Markdown table that shows them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from evalledger.projections.statistics.estimate import Estimate, Interval

Random = np.random.RandomState
# What a 95% interval has to cover.
COVERAGE = 0.93


class Cell(NamedTuple):
    """A share in each of several named settings, or in one."""

    shares: Mapping[str, float]
    least: float = 0.0
    most: float = 1.0

    def misses(self) -> dict[str, float]:
        return {k: v for k, v in self.shares.items() if not self.least <= round(v, 9) <= self.most}

    def __str__(self) -> str:
        lowest = f"{100 * min(self.shares.values()):.1f}"
        shown = f"**{lowest}**" if self.misses() else lowest
        if len(self.shares) == 1:
            return shown
        return f"{100 * fmean(self.shares.values()):.1f} ({shown})"


def cell(share: float, least: float = 0.0, most: float = 1.0) -> Cell:
    return Cell({"": share}, least, most)


class Table(NamedTuple):
    header: Sequence[str]
    rows: Mapping[str, Sequence[Cell | str]]

    def misses(self) -> Iterator[str]:
        for name, cells in self.rows.items():
            for column, found in zip(self.header[1:], cells, strict=True):
                if isinstance(found, Cell) and (missed := found.misses()):
                    each = "; ".join(f"{k} {share:.2%}".strip() for k, share in missed.items())
                    yield f"{name}. {column}: {each}"

    def __str__(self) -> str:
        rows = ([name, *map(str, cells)] for name, cells in self.rows.items())
        lines = [f"| {' | '.join(row)} |" for row in (self.header, *rows)]
        return "\n".join([lines[0], "|---" * len(self.header) + "|", *lines[1:]])


def holds(found: Estimate | Interval, truth: float) -> bool:
    """A missing interval holds nothing."""
    return found.low is not None and found.high is not None and found.low <= truth <= found.high


def share(trial: Callable[[Random], bool], trials: int) -> float:
    random = Random(1)
    return fmean(trial(random) for _ in range(trials))
