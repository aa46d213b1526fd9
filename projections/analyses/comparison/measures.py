"""Behaviour and self-reports on two sides, seed by seed. No way is better unless the user says."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Literal, NamedTuple

from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.analyses.comparison.difference import Difference, difference_within
from evalledger.projections.analyses.comparison.match import Matched, Matcher
from evalledger.projections.analyses.comparison.sides import Sides
from evalledger.projections.analyses.comparison.verdicts import Conclusion, decide
from evalledger.projections.analyses.experiments import (
    BEHAVIOURS,
    REPORT,
    Observed,
    actions_count,
    observe,
    observed_ranges,
)
from evalledger.projections.groups import grouped
from evalledger.projections.query import ScoredRun
from evalledger.projections.rules.rule_set import STRICT
from evalledger.projections.scoring.context import MARGIN
from evalledger.projections.scoring.items import ItemScores
from evalledger.projections.statistics.intervals import Range, Summary

Better = Literal["higher", "lower"]
DIRECTIONS: Mapping[str, Better] = {"higher-is-better": "higher", "lower-is-better": "lower"}


class Measure(NamedTuple):
    """A behaviour or a report field, and which way is better, if the user has said."""

    name: str
    better: Better | None = None

    @classmethod
    def read(cls, given: str) -> "Measure":
        """Reads `retries` or `retries:lower-is-better`."""
        name, _, direction = given.rpartition(":")
        return cls(name, DIRECTIONS[direction]) if direction in DIRECTIONS else cls(given)


class Compared(NamedTuple):
    """One measure's seeds, and B minus A."""

    matched: Matched
    found: Difference

    @property
    def margin(self) -> float:
        """As for a metric with no `drift_margin`, which is in the points of scores."""
        values = [value for item in self.matched.a for value in item.scores] or [0]
        lowest, highest = self.found.bounds or (min(values), max(values))
        return MARGIN * (highest - lowest)


class Measures:
    """Reads what each side's agents did and reported, when that is first asked for."""

    def __init__(self, snapshot: Snapshot, sides: Sides, matcher: Matcher) -> None:
        self._snapshot, self._sides, self._matcher = snapshot, sides, matcher

    @cached_property
    def _observed(self) -> dict[str, list[Observed]]:
        return {each.run.id: observe(self._snapshot, each, {}) for each in self._sides.runs}

    @cached_property
    def names(self) -> list[str]:
        """Those that either side has."""
        seen = {name for run in self._observed.values() for e in run for name in e.values}
        fields = (name for each in self._sides.runs for name in each.run.plan.reports or ())
        reported = dict.fromkeys(REPORT + name for name in fields)
        return [*(name for name in BEHAVIOURS if name in seen), *reported]

    def compare(self, name: str) -> Compared:
        """The rules' weighting of domains does not apply, as in `effects`."""
        ranges = {observed_ranges(each.run).get(name) for each in self._sides.runs}
        bounds: Range | None = ranges.pop() if len(ranges) == 1 else None
        whole = self._matcher.match_items(lambda run: (s.whole for s in self._seeds(run, name)))
        planned = self._matcher.match_items(lambda run: (s.planned for s in self._seeds(run, name)))
        found, filled = (difference_within(each, STRICT, bounds) for each in (whole, planned))
        if filled.gaps:
            found = replace(found, worst=filled.worst, best=filled.best, gaps=filled.gaps)
        return Compared(whole, found)

    def _seeds(self, measured: ScoredRun, name: str) -> Iterator["_Seed"]:
        episodes = zip(measured.episodes, self._observed[measured.run.id], strict=True)
        for own in grouped((e.plan.item, (e, seen)) for e, seen in episodes).values():
            plan = own[0][0].plan
            item = ItemScores.of(plan)
            cells = grouped(
                (e.plan.condition, seen.values.get(name))
                for e, seen in own
                if not e.voided_by or actions_count(e, measured)
            )
            # A person voided one of its cells, so the seed leaves the plan.
            if len(cells) < len({e.plan.condition for e, _ in own}):
                yield _Seed(item, item)
                continue
            values = [[value for value in cell if value is not None] for cell in cells.values()]
            scores = [value for cell in values for value in cell]
            planned = item._replace(scores=scores, gaps=sum(map(len, cells.values())) - len(scores))
            if all(values):
                yield _Seed(item._replace(scores=[fmean(map(fmean, values))]), planned)
            else:
                yield _Seed(item._replace(gaps=1), planned)


class _Seed(NamedTuple):
    # The mean of its cells, if it has all: otherwise a condition's effect would pass for B's.
    whole: ItemScores
    # Each episode's value, and the gaps.
    planned: ItemScores


def decide_measure(
    found: Difference, better: Better, margin: float, *, proof: bool, metrics: int
) -> Conclusion:
    """Gives the verdict that a metric would get, with the measure turned so that more is better."""
    turned = found if better == "higher" else _negated(found)
    verdict = decide(turned, margin, proof=proof, metrics=metrics).verdict
    if (delta := found.measured.mean) is None:
        return Conclusion(verdict, "no seed has a value in every condition on both sides")
    if turned.worst is None:
        why = f"missing values ({found.gaps:,}) could hide any difference, since it has no range"
        return Conclusion(verdict, why)
    change, limit = "drop" if better == "higher" else "rise", turned.lower_limit()
    why = f"B minus A is {delta:+.3g}, and {better} is better; "
    if verdict == "worse":
        return Conclusion(verdict, f"{why}chance does not explain that")
    if limit is None:
        why += f"there is no interval to limit a {change}"
    elif limit < 0:
        why += f"a {change} of up to {-limit:.3g} is not ruled out"
    else:
        why += f"a {change} is ruled out"
    if verdict == "inconclusive":
        why += f", and the margin is {margin:.3g}"
        why += f". Missing values ({found.gaps:,}) count against B" if found.gaps else ""
    return Conclusion(verdict, why)


def _negated(found: Difference) -> Difference:
    """A minus B. The range of a difference is the same either way."""

    def minus(summary: Summary) -> Summary:
        return replace(summary, mean=summary.mean and -summary.mean, centre=-summary.centre)

    worst, best = (end and minus(end) for end in (found.best, found.worst))
    return replace(found, measured=minus(found.measured), worst=worst, best=best)
