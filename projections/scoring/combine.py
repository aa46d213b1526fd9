"""One metric of one episode, from the grades that count: outcome, seats, mean."""

from collections.abc import Mapping
from math import fsum
from typing import Literal, NamedTuple

from evalledger.ledger.events import GRADABLE, EscalationSettled
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import Episode, Grading

Status = Literal["measured", "not_measured", "void", "escalated", "pending"]
STATUSES: tuple[Status, ...] = ("measured", "not_measured", "void", "escalated", "pending")


class Measurement(NamedTuple):
    """One episode's score on one metric, or why it has none."""

    status: Status
    score: float | None = None
    # A code, and the same in words. A measured episode has them only where a rule bent.
    cause: str | None = None
    reason: str | None = None
    # The grading that counts for each grader.
    counted: Mapping[str, Grading] = {}
    # The panel's gradings, where they do not count because the case went to a person.
    disputed: Mapping[str, Grading] = {}
    # Whether a person voided it or, where it has a score, settled it.
    by_person: bool = False
    # The position of a person's void. Their reason can be erased, so it is read only when shown.
    voided_at: int | None = None

    @property
    def panel(self) -> Mapping[str, Grading]:
        return self.counted or self.disputed

    @property
    def is_gap(self) -> bool:
        """Whether the plan has a score here that the record lacks. A person's void ends that."""
        return self.score is None and not self.by_person


def exclusion(episode: Episode, rules: RuleSet) -> Measurement | None:
    """Why an episode has nothing to grade, whatever the metric. None if it has."""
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
        if unknown := next((p for p, matched in found.items() if matched is None), None):
            if (end.attempt, unknown) in episode.matches:
                return too_slow(unknown)
            return Measurement("void", None, "unsearched", "its text could not be searched")
    if episode.time_outs and None in episode.timed_out:
        return too_slow(episode.timed_out[None])
    return None


def too_slow(pattern: str) -> Measurement:
    """The void for a search that ran out of time."""
    return Measurement("void", None, "slow_pattern", f"the search for {pattern} ran out of time")


_UNSCORED = Measurement("not_measured", None, "unscored", "no score")
_AFTER_FAILURE = {
    "exception": Measurement("void", None, "scorer_failed", "its Python scorer failed"),
    "slow_pattern": too_slow("its scorer's pattern"),
    "no_grade": _UNSCORED,
}


def rulings(episode: Episode, context: ScoringContext) -> list[tuple[int, EscalationSettled]]:
    """People's rulings on the grades in force, the latest first."""
    current = episode.attempt, context.run.rubric
    return [(at, r) for at, r in reversed(episode.rulings) if (r.attempt, r.rubric) == current]


def verdicts(judge: str, episode: Episode, context: ScoringContext) -> list[Grading]:
    """All that a judge said, valid or not, in the attempt and under the rubric that count."""
    current = judge, episode.attempt, context.run.rubric, context.response
    return [g for g in episode.gradings if (g.grader, g.attempt, g.rubric, g.response) == current]


def lacks_a_seat(episode: Episode, context: ScoringContext) -> bool:
    """Whether the panel has an empty seat, under rules by which that voids."""
    return bool(context.seating_for(episode.plan).empty) and context.rules.empty_seat == "void"


def is_gradable(episode: Episode, rules: RuleSet) -> bool:
    """Whether the subject gave an answer that these rules would count."""
    if episode.end is None or episode.end.outcome not in GRADABLE:
        return False
    aside = exclusion(episode, rules)
    return not aside or rules.treatment_of(aside.cause) == "as_recorded"


def first_valid(episode: Episode, metric: str, context: ScoringContext) -> dict[str, Grading]:
    """Each grader's first valid grade, in the attempt and under the edition that count."""
    found: dict[str, Grading] = {}
    run, valid = context.run, context.rules_for(metric).valid
    attempt, by_judge = episode.attempt, context.judges(episode, metric)
    edition = (run.rubric, context.response) if by_judge else (run.graders.get(metric), None)
    for grading in episode.gradings:
        value = grading.scores.get(metric)
        if value is None or grading.attempt != attempt or grading.by_judge != by_judge:
            continue
        if (grading.rubric, grading.response) == edition and valid(value):
            found.setdefault(grading.grader, grading)
    return found


def combined(episode: Episode, metric: str, context: ScoringContext) -> Measurement:
    """The mean of the grades that count, or the void for those that are missing."""
    attempt, context = episode.attempt, context.for_metric(metric)
    valid = first_valid(episode, metric, context)
    if not context.judges(episode, metric):
        if valid:
            return _mean(valid, metric)
        current = attempt, context.run.graders.get(metric)
        if any(metric in g.scores and (g.attempt, g.rubric) == current for g in episode.gradings):
            return Measurement("void", None, "scale", "the score is outside the scale")
        for failure in episode.scorer_failures:
            if (failure.attempt, failure.grader, failure.metric) == (*current, metric):
                return _AFTER_FAILURE[failure.cause]
        return _UNSCORED
    rules, seating = context.rules, context.seating_for(episode.plan)
    if (seating.recused or seating.short) and lacks_a_seat(episode, context):
        reason = f"no substitute for {', '.join(seating.empty)}"
        return Measurement("void", None, "empty_seat", reason)
    if not seating.counted:
        return Measurement("void", None, "empty_seat", "no judge is seated")
    counted = {judge: valid[judge] for judge in seating.counted if judge in valid}
    if len(counted) < len(seating.counted) and (rules.missing_judge == "void" or not counted):
        missing = [judge for judge in seating.counted if judge not in counted]
        whys = [_why_missing(judge, episode, metric, context) for judge in missing[:5]]
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        reason = f"no valid grade from {', '.join(whys)}{more}"
        return Measurement("void", None, "missing_judge", reason)
    return _mean(counted, metric)


def _why_missing(judge: str, episode: Episode, metric: str, context: ScoringContext) -> str:
    if judge not in context.run.panel.judges:
        return f"{judge} (not in this run)"
    tries = verdicts(judge, episode, context)
    cause = tries and ("outside the scale" if metric in tries[-1].scores else tries[-1].cause)
    return f"{judge} ({cause})" if cause and cause != "missing" else judge


def _mean(counted: Mapping[str, Grading], metric: str) -> Measurement:
    total = fsum(grading.scores[metric] for grading in counted.values())
    return Measurement("measured", total / len(counted), counted=counted)
