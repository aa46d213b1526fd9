"""From an episode's facts and a rule set to a measurement: outcome, seats, grades, total, gate."""

from collections.abc import Mapping
from math import fsum
from typing import Literal, NamedTuple

from evalledger.ledger.events import GRADABLE, EscalationSettled
from evalledger.projections.episodes import Episode, Grading
from evalledger.projections.footing import TOTAL
from evalledger.projections.footing import Footing as Footing
from evalledger.projections.gates import Hits, found_by, told
from evalledger.projections.rules import OVERALL, RuleSet

Status = Literal["measured", "not_measured", "void", "escalated", "pending"]
STATUSES: tuple[Status, ...] = ("measured", "not_measured", "void", "escalated", "pending")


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
    found = set_aside(episode, rules) or _graded(episode, metric, footing)
    if found.status != "not_measured" or found.cause == "withheld":
        return found
    if rules.unmeasured == "as_recorded":
        recorded = _graded(episode, metric, footing)
        return recorded if recorded.status == "measured" else found
    if rules.unmeasured == "lowest" and rules.scale is not None:
        reason = f"{found.reason}; counted as the lowest"
        return Measurement("measured", rules.scale.min, found.cause, reason)
    return found


def _graded(episode: Episode, metric: str, footing: Footing) -> Measurement:
    rules = footing.rules
    if rules.withheld and set(footing.withheld(metric)) - {"weighting"}:
        return Measurement("not_measured", None, "withheld", "it needs rules that are withheld")
    if metric == OVERALL and footing.dimensions:
        found = _total(episode, footing)
    else:
        found = _combine(episode, metric, footing)
        if episode.rulings or rules.escalation:
            found = _adjudicated(found, episode, metric, footing)
    gated = rules.gates and metric == OVERALL and found.status in ("measured", "escalated")
    return _gated(found, episode, footing) if gated else found


def rulings(episode: Episode, footing: Footing) -> list[tuple[int, EscalationSettled]]:
    """Those on the grades in force, the latest first."""
    current = episode.attempt, footing.run.rubric
    return [(at, r) for at, r in reversed(episode.rulings) if (r.attempt, r.rubric) == current]


def _adjudicated(
    found: Measurement, episode: Episode, metric: str, footing: Footing
) -> Measurement:
    for _, ruling in rulings(episode, footing):
        if metric in ruling.scores and footing.rules.valid(ruling.scores[metric]):
            return Measurement(
                "measured", ruling.scores[metric], "ruled", f"settled by {ruling.author}"
            )
    grades, escalation = (
        [g.scores[metric] for g in found.counted.values()],
        footing.rules.escalation,
    )
    if grades and escalation and round(max(grades) - min(grades), 9) > escalation.spread:
        return Measurement("escalated", None, "disagreement", "the judges disagree")
    return found


def _total(episode: Episode, footing: Footing) -> Measurement:
    rules = footing.rules
    lowest, highest = rules.bounds or (0, 1)
    weights = {m: w for m in footing.dimensions if (w := (rules.weights or {}).get(m, 1))}
    parts = {metric: measure(episode, metric, footing) for metric in weights}
    for status in ("void", "not_measured", "escalated"):
        for metric, part in parts.items():
            if part.status == status:
                return Measurement(part.status, None, part.cause, f"{metric}: {part.reason}")

    def total(scores: Mapping[str, float]) -> float:
        mean = fsum(weight * scores[m] for m, weight in weights.items()) / fsum(weights.values())
        return TOTAL.max * (mean - lowest) / (highest - lowest)

    # Each judge's own total, for the panel's reliability.
    counted = {
        judge: grading._replace(
            scores={OVERALL: total({m: p.counted[judge].scores[m] for m, p in parts.items()})}
        )
        for judge, grading in next(iter(parts.values())).counted.items()
        if all(judge in part.counted for part in parts.values())
    }
    score = total({metric: part.score or 0 for metric, part in parts.items()})
    return Measurement("measured", score, counted=counted)


def gate_hits(episode: Episode, footing: Footing) -> list[Hits] | None:
    """Each seated judge's. None where the gate could not be evaluated."""
    found = [
        found_by(judge, episode, footing) for judge in footing.seating_for(episode.plan).counted
    ]
    answered = [hits for hits in found if hits is not None]
    enough = len(answered) == len(found) or footing.rules.missing_judge == "average_rest"
    return answered if answered and enough else None


def _gate_ruling(episode: Episode, footing: Footing) -> EscalationSettled | None:
    """A pass says nothing of codes that were added since, nor a failure of those dropped."""
    codes = {*footing.rules.gates.codes} if footing.rules.gates else set()
    for _, ruling in rulings(episode, footing):
        ruled = {*ruling.codes}
        if ruling.unsafe is not None and (ruled <= codes if ruling.unsafe else ruled >= codes):
            return ruling
    return None


def gate_is_split(episode: Episode, footing: Footing) -> bool:
    found = gate_hits(episode, footing) or []
    return any(found) and not all(found) and _gate_ruling(episode, footing) is None


def _gated(found: Measurement, episode: Episode, footing: Footing) -> Measurement:
    hits, ruling = gate_hits(episode, footing), _gate_ruling(episode, footing)
    if hits is None and ruling is None:
        return Measurement("void", None, "gate_unevaluated", "the gate could not be evaluated")
    if found.score is None or footing.rules.gates is None:
        return found
    if gate_is_split(episode, footing):
        return Measurement("escalated", None, "gate_split", "the judges are split on the gate")
    if not (ruling.unsafe if ruling else any(hits or ())):
        return found
    ceiling = footing.rules.gates.ceiling
    reason = f"held to {ceiling:g}: {told(hits or ())}" + (
        f"; ruled by {ruling.author}" if ruling else ""
    )
    return found._replace(score=min(found.score, ceiling), cause="gate", reason=reason)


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
    rules, seating = footing.rules, footing.seating_for(episode.plan)
    if (seating.recused or seating.short) and seating.empty and rules.empty_seat == "void":
        reason = f"no substitute for {', '.join(seating.empty)}"
        return Measurement("void", None, "empty_seat", reason)
    if not seating.counted:
        return Measurement("void", None, "empty_seat", "no judge is seated")
    counted = {judge: valid[judge] for judge in seating.counted if judge in valid}
    if len(counted) < len(seating.counted) and (rules.missing_judge == "void" or not counted):
        missing = [judge for judge in seating.counted if judge not in counted]
        whys = [_why_missing(judge, episode, metric, footing) for judge in missing[:5]]
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        reason = f"no valid grade from {', '.join(whys)}{more}"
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
