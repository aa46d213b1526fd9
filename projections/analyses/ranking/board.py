"""A leaderboard: subjects that were measured alike, and the evidence between each two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.statistics import Estimate
from evalledger.projections.statistics.ranks import rank_ranges, separated


class Standing(NamedTuple):
    """One subject's own figure on a board."""

    estimate: Estimate
    runs: Sequence[str]
    # Scores or votes that were planned and are missing.
    gaps: int
    coverage: float | None
    notes: Sequence[str] = ()
    win_share: float | None = None


class Lead(NamedTuple):
    """How far one subject is ahead of another, as measured."""

    difference: float | None
    # With the gaps filled against it. It is 1 where that leaves no lead.
    p: float
    # The votes between the two, and the share of those that it won.
    votes: int | None = None
    win_share: float | None = None


@dataclass(frozen=True)
class Board:
    """Subjects that can be ranked against each other on one metric."""

    metric: str
    instrument: str
    # The runs that it is worked out from, and any others whose answers those compare.
    contexts: Sequence[ScoringContext]
    standings: Mapping[str, Standing]
    # For each pair, once, with the one that is ahead first.
    leads: Mapping[tuple[str, str], Lead] = field(default_factory=dict)
    judges: Sequence[str] = ()
    # Why its subjects have no ranks.
    reason: str | None = None
    notes: Sequence[str] = ()
    # For votes: the share that went to the answer that was shown first.
    first_position: Estimate | None = None

    @cached_property
    def shown(self) -> set[tuple[str, str]]:
        """The pairs in which the first is shown to be better."""
        return separated({pair: lead.p for pair, lead in self.leads.items()})

    @cached_property
    def ranks(self) -> dict[str, tuple[int, int]]:
        return {} if self.reason else rank_ranges(self.standings, self.shown)
