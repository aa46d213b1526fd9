"""A corrected import as rows of the restatement tables: the misread run, and the one after it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from evalledger.ledger.events import PlannedEpisode
from evalledger.projections.query import ScoredRun
from evalledger.projections.scoring.changes import alike
from evalledger.projections.scoring.combine import Measurement
from evalledger.projections.state.runs import Run
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.scores import score_if_any

CAUSE = "import"
UNRANKED = {"rank_before": None, "rank_after": None}
Change = tuple[PlannedEpisode, Measurement | None, Measurement | None]


@dataclass(frozen=True)
class Correction:
    """The runs of a misread import, and the runs that replace them."""

    # When it was made, and why.
    about: Row
    old: list[ScoredRun]
    new: list[ScoredRun]

    def summary(self) -> Iterator[Row]:
        """Gives each figure before and after."""
        for row, old, new in self._figures():
            metric = row["metric"]
            changed = len(list(_changes(old, new, metric)))
            causes = f"{CAUSE} ({changed})" if changed else None
            counts = {"changed": changed, "causes": causes, "planned": len(new.episodes)}
            before, after = (score_if_any(side, metric) for side in (old, new))
            sides = as_side("before", before, old.run) | as_side("after", after, new.run)
            yield row | counts | sides

    def by_item(self) -> Iterator[Row]:
        """Gives each measurement that changed."""
        for row, old, new in self._figures():
            for plan, before, after in _changes(old, new, row["metric"]):
                yield row | as_change(plan, before, after) | {"causes": CAUSE}

    def _figures(self) -> Iterator[tuple[Row, ScoredRun, ScoredRun]]:
        for new, old in product(self.new, self.old):
            rules = {"rules_before": old.rules.label, "rules_after": new.rules.label}
            row = c.about(new.context) | self.about | rules | {"replaces": old.run.id} | UNRANKED
            for metric in dict.fromkeys((*new.context.metrics, *old.context.metrics)):
                yield row | {"metric": metric}, old, new


def as_side(side: str, score: Row, run: Run) -> Row:
    """A row of `scores`, as the columns of `before` or `after`."""
    # The mean of votes is only the share that went to whichever answer was shown first.
    if run.pairwise:
        score = score | dict.fromkeys(("score", "worst", "best"))
    beside = {f"{name}_{side}": score[name] for name in ("n", "worst", "best", "bands")}
    return {side: score["score"], **beside}


def as_change(plan: PlannedEpisode, before: Measurement | None, after: Measurement | None) -> Row:
    """The columns of a measurement that changed."""
    return c.placed(plan) | {
        "status_before": before and before.status,
        "status_after": after and after.status,
        "before": before and before.score,
        "after": after and after.score,
    }


def _changes(old: ScoredRun, new: ScoredRun, metric: str) -> Iterator[Change]:
    """An episode that only one of the runs has is None in the other."""
    before, after = (
        {(e.plan.item, e.plan.repeat): (e.plan, m) for e, m in side.of(metric)}
        if metric in side.context.metrics
        else {}
        for side in (old, new)
    )
    for key, (plan, _) in (before | after).items():
        first, second = (side[key][1] if key in side else None for side in (before, after))
        if first is None or second is None or not alike(first, second):
            yield plan, first, second
