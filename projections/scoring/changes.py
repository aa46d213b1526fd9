"""One run before and after a restatement: which measurements differ, and which rule is why."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import isclose
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.combine import Measurement
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run

TOLERANCE = 1e-9
# What a restatement changes beside the rules.
_OF_RUN = ("rubric", "graders")


def close(first: float | None, second: float | None) -> bool:
    """Whether two values are equal but for rounding."""
    if first is None or second is None:
        return first is second
    return isclose(first, second, rel_tol=TOLERANCE, abs_tol=TOLERANCE)


def alike(first: Measurement, second: Measurement) -> bool:
    """Whether two measurements have the same status and score."""
    return first.status == second.status and close(first.score, second.score)


class MeasurementChange(NamedTuple):
    """A measurement that a restatement changes, and the fields that cause it."""

    episode: Episode
    before: Measurement
    after: Measurement
    causes: tuple[str, ...]


def moved(run: Run, rubric: int | None = None) -> Run:
    """The run under its latest graders, and a rubric that is by default its latest too."""
    edition = run.latest_rubric if rubric is None or not run.judged else rubric
    return replace(run, rubric=edition, graders=run.latest_graders)


@dataclass(frozen=True)
class Restated:
    """A run's episodes, with their scoring contexts before and after a restatement."""

    episodes: Sequence[Episode]
    before: ScoringContext
    after: ScoringContext

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys((*self.after.metrics, *self.before.metrics)))

    @cached_property
    def differences(self) -> list[str]:
        old, new = self.before.rules, self.after.rules
        fields = [f for f in RuleSet.model_fields if getattr(old, f) != getattr(new, f)]
        fields += [f for f in _OF_RUN if getattr(self.before.run, f) != getattr(self.after.run, f)]
        return [field for field in fields if field not in ("name", "version")]

    @cached_property
    def _undone(self) -> dict[str, ScoringContext]:
        return _one_at_a_time(self.after, self.before, self.differences)

    @cached_property
    def _alone(self) -> dict[str, ScoringContext]:
        return _one_at_a_time(self.before, self.after, self.differences)

    def changes(self, metric: str) -> Iterator[MeasurementChange]:
        """Each measurement of a metric that differs."""
        for episode in self.episodes:
            before = measure(episode, metric, self.before)
            after = measure(episode, metric, self.after)
            if not alike(before, after):
                # The differences without which the result would be another. Where each of two
                # would be enough, neither is needed, and so both are named.
                causes = _altering(episode, metric, self._undone, after)
                causes = causes or _altering(episode, metric, self._alone, before)
                yield MeasurementChange(episode, before, after, causes or tuple(self.differences))


def _one_at_a_time(
    base: ScoringContext, other: ScoringContext, fields: Sequence[str]
) -> dict[str, ScoringContext]:
    """`base` with one field taken from `other`, wherever that makes a usable rule set."""
    mixed = {}
    for field in fields:
        with suppress(BadInput):
            if field in _OF_RUN:
                run = replace(base.run, **{field: getattr(other.run, field)})
                mixed[field] = ScoringContext.of(run, base.rules)
            else:
                rules = base.rules.model_copy(update={field: getattr(other.rules, field)})
                mixed[field] = ScoringContext.of(base.run, rules)
    return mixed


def _altering(
    episode: Episode, metric: str, contexts: dict[str, ScoringContext], result: Measurement
) -> tuple[str, ...]:
    return tuple(f for f, on in contexts.items() if not alike(measure(episode, metric, on), result))


def tally(changes: Sequence[MeasurementChange]) -> list[str]:
    """Each cause of these changes with its count, the commonest first."""
    counts = Counter(cause for change in changes for cause in change.causes)
    return [f"{cause} ({count})" for cause, count in counts.most_common()]
