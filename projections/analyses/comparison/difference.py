"""B minus A: over what both measured, and with every gap filled against B and then for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalledger.projections.analyses.comparison.match import Matched
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.changes import close
from evalledger.projections.scoring.items import ItemScores, score_range, summary_of
from evalledger.projections.statistics.estimate import TAIL
from evalledger.projections.statistics.intervals import (
    UNBOUNDED,
    Range,
    Summary,
    difference_range,
    unpaired_difference,
)


@dataclass(frozen=True)
class Difference:
    """Each side's mean, and B minus A as measured, at worst and at best."""

    a: Summary
    b: Summary
    measured: Summary
    # None where there are gaps, and no range to fill them from.
    worst: Summary | None
    best: Summary | None
    bounds: Range | None
    # Planned episodes without a score, on either side.
    gaps: int

    def lower_limit(self) -> float | None:
        return self.worst.interval().low if self.worst else None

    def upper_limit(self, tail: float = TAIL) -> float | None:
        return self.best.interval(tail).high if self.best else None


def difference(matched: Matched, rules: RuleSet) -> Difference:
    """Works out B minus A over matched items."""
    return difference_within(matched, rules, score_range((*matched.a, *matched.b), rules))


def difference_within(matched: Matched, rules: RuleSet, bounds: Range | None) -> Difference:
    """The same for values with this range, or with none."""
    a, b = matched.a, matched.b
    gaps = sum(item.gaps for item in (*a, *b))

    def between(
        a: Sequence[ItemScores], b: Sequence[ItemScores]
    ) -> tuple[Summary, Summary, Summary]:
        compare = _paired if matched.paired else _unpaired
        return compare(a, b, rules, bounds or UNBOUNDED)

    def filled(in_a: float, in_b: float) -> Summary:
        return between([item.filled(in_a) for item in a], [item.filled(in_b) for item in b])[2]

    first, second, measured = between(a, b)
    if not gaps:
        return Difference(first, second, measured, measured, measured, bounds, gaps)
    worst, best = (filled(*bounds[::-1]), filled(*bounds)) if bounds else (None, None)
    return Difference(first, second, measured, worst, best, bounds, gaps)


def change(a: float, b: float) -> float:
    """B minus A, or exactly 0 where they differ only by rounding."""
    return 0.0 if close(a, b) else b - a


def _paired(
    a: Sequence[ItemScores], b: Sequence[ItemScores], rules: RuleSet, bounds: Range
) -> tuple[Summary, Summary, Summary]:
    both = [(x, y) for x, y in zip(a, b, strict=True) if x.scores and y.scores]
    changes = [y._replace(scores=[change(x.score or 0, y.score or 0)]) for x, y in both]
    first, second = (summary_of([pair[side] for pair in both], rules, bounds) for side in (0, 1))
    return first, second, summary_of(changes, rules, difference_range(bounds))


def _unpaired(
    a: Sequence[ItemScores], b: Sequence[ItemScores], rules: RuleSet, bounds: Range
) -> tuple[Summary, Summary, Summary]:
    both = {item.domain for item in a if item.scores} & {item.domain for item in b if item.scores}
    if rules.weighting != "item":
        # With a domain on one side only, the difference would be that domain's difficulty.
        a, b = ([item for item in side if item.domain in both] for side in (a, b))
    first, second = summary_of(a, rules, bounds), summary_of(b, rules, bounds)
    return first, second, unpaired_difference(first, second)
