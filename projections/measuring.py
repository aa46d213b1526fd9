"""From an episode's facts and a rule set to a measurement: outcome, seats, combined grades."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import fsum
from typing import Literal, NamedTuple

from evalledger.ledger.events import GRADABLE
from evalledger.projections.episodes import Episode, Grading
from evalledger.projections.history import Run
from evalledger.projections.rules import RuleSet, Scale
from evalledger.projections.seating import NOBODY, Seating, seat

Status = Literal["measured", "not_measured", "void", "escalated", "pending"]
STATUSES: tuple[Status, ...] = ("measured", "not_measured", "void", "escalated", "pending")


@dataclass(frozen=True)
class Footing:
    """A run under one rule set."""

    run: Run
    rules: RuleSet
    seating: Seating

    @classmethod
    def of(cls, run: Run, rules: RuleSet) -> "Footing":
        seating = seat(rules, run.subject, run.panel) if run.judged else NOBODY
        return cls(run, rules, seating)

    def judges(self, episode: Episode, metric: str) -> bool:
        return metric in self.run.judged and metric not in episode.checked

    def rules_for(self, metric: str) -> RuleSet:
        """The scale is the judges'. A check beside them passes or fails."""
        judged = self.run.judged
        return self._for_checks if judged and metric not in judged else self.rules

    @cached_property
    def _for_checks(self) -> RuleSet:
        return self.rules.model_copy(update={"scale": Scale(min=0, max=1)})

    @property
    def relaxed(self) -> str | None:
        return self.rules.relaxed(judged=bool(self.run.judged))


class Measurement(NamedTuple):
    status: Status
    score: float | None = None
    # A code, and the same in words. A measured episode has them only where a rule bent.
    cause: str | None = None
    reason: str | None = None
    # The grading that counts for each grader.
    counted: Mapping[str, Grading] = {}


def set_aside(episode: Episode, rules: RuleSet) -> Measurement | None:
    """Why there is nothing to grade, whatever the metric."""
    end = episode.end
    if end is None:
        return Measurement("pending", None, "pending", "not run yet")
    if end.outcome not in GRADABLE:
        return Measurement("not_measured", None, end.outcome, end.outcome)
    if rules.unmeasured_if and end.length is not None:
        found = {p: episode.matches.get((end.attempt, p)) for p in rules.unmeasured_if}
        if pattern := next((p for p, matched in found.items() if matched), None):
            return Measurement(
                "not_measured", None, "unmeasured_if", f"the response matches {pattern}"
            )
        if None in found.values():
            return Measurement("void", None, "unsearched", "its text could not be searched")
    return None


def measure(episode: Episode, metric: str, footing: Footing) -> Measurement:
    if episode.struck and metric in episode.struck:
        return Measurement("void", None, "struck", f"struck by {episode.struck[metric]}")
    rules = footing.rules_for(metric)
    found = set_aside(episode, rules) or _combine(episode, metric, footing)
    if found.status != "not_measured":
        return found
    if rules.unmeasured == "as_recorded":
        recorded = _combine(episode, metric, footing)
        return recorded if recorded.status == "measured" else found
    if rules.unmeasured == "lowest" and rules.scale is not None:
        reason = f"{found.reason}; counted as the lowest"
        return Measurement("measured", rules.scale.min, found.cause, reason)
    return found


def first_valid(episode: Episode, metric: str, footing: Footing) -> dict[str, Grading]:
    """Each grader's first valid grade, in the attempt that counts and under the run's rubric."""
    found: dict[str, Grading] = {}
    rubric, valid = footing.run.rubric, footing.rules_for(metric).valid
    attempt, by_judge = episode.attempt, footing.judges(episode, metric)
    for grading in episode.gradings:
        value = grading.scores.get(metric)
        if value is None or grading.attempt != attempt or grading.by_judge != by_judge:
            continue
        if (not by_judge or grading.rubric == rubric) and valid(value):
            found.setdefault(grading.grader, grading)
    return found


def _combine(episode: Episode, metric: str, footing: Footing) -> Measurement:
    attempt = episode.attempt
    valid = first_valid(episode, metric, footing)
    if not footing.judges(episode, metric):
        if valid:
            return _mean(valid, metric)
        if any(metric in g.scores and g.attempt == attempt for g in episode.gradings):
            return Measurement("void", None, "scale", "the score is outside the scale")
        return Measurement("not_measured", None, "unscored", "no score")
    rules, seating = footing.rules, footing.seating
    if seating.recused and seating.empty and rules.empty_seat == "void":
        reason = f"no substitute for {', '.join(seating.empty)}"
        return Measurement("void", None, "empty_seat", reason)
    if not seating.counted:
        return Measurement("void", None, "empty_seat", "no judge is seated")
    counted = {judge: valid[judge] for judge in seating.counted if judge in valid}
    if len(counted) < len(seating.counted) and (rules.missing_judge == "void" or not counted):
        missing = [judge for judge in seating.counted if judge not in counted]
        told = [_why_missing(judge, episode, metric, footing) for judge in missing[:5]]
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        reason = f"no valid grade from {', '.join(told)}{more}"
        return Measurement("void", None, "missing_judge", reason)
    return _mean(counted, metric)


def _why_missing(judge: str, episode: Episode, metric: str, footing: Footing) -> str:
    if judge not in footing.run.panel.judges:
        return f"{judge} (not in this run)"
    tries = [g for g in episode.gradings if (g.grader, g.rubric) == (judge, footing.run.rubric)]
    cause = tries and ("outside the scale" if metric in tries[-1].scores else tries[-1].cause)
    return f"{judge} ({cause})" if cause and cause != "missing" else judge


def _mean(counted: Mapping[str, Grading], metric: str) -> Measurement:
    total = fsum(grading.scores[metric] for grading in counted.values())
    return Measurement("measured", total / len(counted), counted=counted)
