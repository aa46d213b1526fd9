"""What a check of figures is given: one run, as it stood when its figures were published."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import RunsRestated
from evalledger.ledger.format.leaves import Entry
from evalledger.projections.audit.planned import (
    DEPARTURES,
    Departure,
    episodes_without,
    run_without,
)
from evalledger.projections.audit.siblings import Siblings
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.rules.rule_set import OVERALL, RuleSet
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.items import Results
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.scores import figure_row, score_row


@dataclass(frozen=True)
class AuditedRun:
    """A run, with the history up to its publication. If it has none, that is all of history."""

    # Every run of that history. Its `present` is the whole record.
    query: Query
    run: Run
    # Shared by the runs of one publication, so that each other run is read once.
    siblings: Siblings
    # The ids of the runs with such figures in any publication, and of those audited with this one.
    published_runs: Collection[str] = ()
    # The table that its figures are rows of.
    table: str = "scores"
    # The episodes that a replay could not check, by number, each `erased` or `withheld`.
    unreplayed: Mapping[int, str] = field(default_factory=dict)

    @cached_property
    def scored(self) -> ScoredRun:
        return self.query.measured(self.run)

    @cached_property
    def results(self) -> dict[str, Results]:
        """By metric, each episode with its measurement."""
        return {metric: self.scored.of(metric) for metric in self.scored.context.metrics}

    @cached_property
    def rows(self) -> dict[str, Row]:
        """By metric, its row of `scores`."""
        return {m: figure_row(self.scored, m, r, weighted=True) for m, r in self.results.items()}

    @cached_property
    def restatements(self) -> list[Entry[RunsRestated]]:
        """Those that moved this run."""
        recorded = self.query.snapshot.entries(RunsRestated)
        return [each for each in recorded if any(m.run == self.run.id for m in each.event.runs)]

    def row_without(self, metric: str, *undone: Departure) -> Row | None:
        """The row with some departures from the plan undone. None if there is then no such row."""
        snapshot = self.query.snapshot
        run = run_without(snapshot, self.run, undone)
        episodes = episodes_without(snapshot, run, self.scored.episodes, undone)
        if run == self.run and episodes == self.scored.episodes:
            return self.rows.get(metric)
        return self.row_under(metric, run, scored=replace(self.scored, episodes=episodes))

    def row_under(
        self,
        metric: str,
        run: Run,
        rules: RuleSet | None = None,
        scored: ScoredRun | None = None,
    ) -> Row | None:
        """The row under other graders or rules. None where those do not give this metric."""
        try:
            context = ScoringContext.of(run, rules or self.query.rules_named(run.rules))
            other = replace(scored or self.scored, context=context)
            return score_row(other, metric) if metric in context.metrics else None
        except BadInput:
            return None

    def row_of(self, metric: str, episodes: Sequence[Episode]) -> Row:
        """The row with these episodes in place of the run's own."""
        return score_row(replace(self.scored, episodes=episodes), metric)

    def effect(self, metric: str, other: Row | None) -> float | None:
        """By how many points the score is above that of another row."""
        score, without = self.rows[metric]["score"], other and other["score"]
        return None if score is None or without is None else float(score - without)

    def as_planned(self, metric: str) -> float | None:
        """The score with every departure undone. None where the record does not hold it."""
        planned = self.row_without(metric, *DEPARTURES)
        if planned is None or self.lacks_first_grades(metric):
            return None
        score: float | None = planned["score"]
        return score

    def lacks_first_grades(self, metric: str) -> bool:
        """Whether a discarded answer has no grade. The others alone would flatter the run."""
        first = self.row_without(metric, "retries")
        return first is not None and first["measured"] < self.rows[metric]["measured"]

    def parts_of(self, metric: str) -> tuple[str, ...]:
        """The metric, and those that add up to it if it is a total."""
        return (metric, *(self.scored.context.dimensions if metric == OVERALL else ()))
