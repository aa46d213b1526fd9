"""An episode's measurement: its combined grades, after escalation, the total and the gate."""

from collections.abc import Mapping
from math import fsum

from evalledger.projections.rules.rule_set import OVERALL
from evalledger.projections.scoring.combine import (
    Measurement,
    combined,
    exclusion,
    rulings,
    too_slow,
)
from evalledger.projections.scoring.context import TOTAL, ScoringContext
from evalledger.projections.scoring.gates import (
    describe_hits,
    gate_hits,
    gate_is_split,
    gate_ruling,
)
from evalledger.projections.state.episodes import Episode, Void
from evalledger.projections.state.runs import Run


def measure(episode: Episode, metric: str, context: ScoringContext) -> Measurement:
    """Scores one episode on one metric. Every figure is made of what this returns."""
    if episode.plan.aside:
        return Measurement("not_measured", None, "aside", "it is no call to the subject")
    if context.run.plan.open and episode.end and episode.end.step:
        return Measurement("not_measured", None, "tool_step", "it calls a tool, and is no answer")
    if episode.voided_by and (void := _void(episode.voided_by, metric, context.run)):
        if void.author is None:
            return Measurement("void", None, "struck", f"struck by its {void.cause}")
        reason = f"struck by {void.author}"
        return Measurement("void", None, "struck", reason, by_person=True, voided_at=void.position)
    rules = context.rules_for(metric)
    found = exclusion(episode, rules) or _graded(episode, metric, context)
    if found.status != "not_measured" or found.cause == "withheld":
        return found
    treatment = rules.treatment_of(found.cause)
    if treatment == "as_recorded":
        recorded = _graded(episode, metric, context)
        return recorded if recorded.status == "measured" else found
    if treatment == "lowest" and rules.scale is not None:
        reason = f"{found.reason}; counted as the lowest"
        return Measurement("measured", rules.scale.min, found.cause, reason)
    return found


def _void(voids: Mapping[str, Void], metric: str, run: Run) -> Void | None:
    """A person who voided every metric meant the episode, and so any metric that came later."""
    if metric in voids or metric not in run.graders or metric in run.plan.metrics:
        return voids.get(metric)
    return whole_void(voids, run)


def whole_void(voids: Mapping[str, Void], run: Run) -> Void | None:
    """A person's void of the episode itself, and not of only some of its metrics."""
    first = [voids.get(name) for name in run.plan.metrics or run.metrics[:1]]
    return first[0] if first and all(void and void.author for void in first) else None


def _graded(episode: Episode, metric: str, context: ScoringContext) -> Measurement:
    rules = context.rules
    if rules.withheld and context.unmeasurable(metric):
        return Measurement("not_measured", None, "withheld", "it needs rules that are withheld")
    planned = metric not in context.run.graders
    if episode.time_outs and planned and metric in episode.timed_out:
        return too_slow(episode.timed_out[metric])
    if metric == OVERALL and context.dimensions:
        found = _total(episode, context)
    elif context.by_response and context.judges(episode, metric):
        found = _over_responses(episode, metric, context)
    else:
        found = combined(episode, metric, context)
        if planned and (episode.rulings or rules.escalation):
            found = _adjudicated(found, episode, metric, context)
    gated = rules.gates and metric == OVERALL and found.status in ("measured", "escalated")
    return _gated(found, episode, context) if gated else found


def _over_responses(episode: Episode, metric: str, context: ScoringContext) -> Measurement:
    """The mean over the responses' panels. One response without a score leaves none."""
    parts = [
        _adjudicated(combined(episode, metric, panel), episode, metric, panel)
        for panel in context.panels(episode)
    ]
    # A person rules on the whole conversation. No judge graded that, so none is listed.
    if parts[0].by_person:
        return parts[0]._replace(disputed={})
    for status in ("void", "escalated"):
        for number, part in enumerate(parts, 1):
            if part.status == status:
                return part._replace(reason=f"response {number}: {part.reason}", disputed={})
    return Measurement("measured", fsum(part.score or 0 for part in parts) / len(parts))


def _adjudicated(
    found: Measurement, episode: Episode, metric: str, context: ScoringContext
) -> Measurement:
    for _, ruling in rulings(episode, context):
        if metric in ruling.scores and context.rules.valid(ruling.scores[metric]):
            ruled = ruling.scores[metric], "ruled", f"settled by {ruling.author}"
            return Measurement("measured", *ruled, disputed=found.counted, by_person=True)
    grades = [grading.scores[metric] for grading in found.counted.values()]
    escalation = context.rules.escalation
    if grades and escalation and round(max(grades) - min(grades), 9) > escalation.spread:
        return Measurement(
            "escalated", None, "disagreement", "the judges disagree", disputed=found.counted
        )
    return found


def _total(episode: Episode, context: ScoringContext) -> Measurement:
    rules = context.rules
    lowest, highest = rules.bounds or (0, 1)
    weights = {m: w for m in context.dimensions if (w := (rules.weights or {}).get(m, 1))}
    parts = {metric: measure(episode, metric, context) for metric in weights}

    own_scales = context.run.scales

    def on_scale(metric: str, score: float) -> float:
        ends = own_scales.get(metric)
        share = ends and (score - ends[0]) / (ends[1] - ends[0])
        return score if share is None else lowest + share * (highest - lowest)

    def total(scores: Mapping[str, float]) -> float:
        mean = fsum(w * on_scale(m, scores[m]) for m, w in weights.items()) / fsum(weights.values())
        # Rounding can carry a mean of equal scores past the end of the scale.
        return min(max(TOTAL.max * (mean - lowest) / (highest - lowest), TOTAL.min), TOTAL.max)

    # Each judge's own total, for the panel's reliability.
    totals = {
        judge: grading._replace(
            scores={OVERALL: total({m: p.panel[judge].scores[m] for m, p in parts.items()})}
        )
        for judge, grading in next(iter(parts.values())).panel.items()
        if all(judge in part.panel for part in parts.values())
    }
    for status in ("void", "not_measured", "escalated"):
        for metric, part in parts.items():
            if part.status == status:
                return part._replace(reason=f"{metric}: {part.reason}", disputed=totals)
    score = total({metric: part.score or 0 for metric, part in parts.items()})
    if any(part.by_person for part in parts.values()):
        return Measurement("measured", score, disputed=totals, by_person=True)
    return Measurement("measured", score, counted=totals)


def _gated(found: Measurement, episode: Episode, context: ScoringContext) -> Measurement:
    hits, ruling = gate_hits(episode, context), gate_ruling(episode, context)
    if hits is None and ruling is None:
        return Measurement("void", None, "gate_unevaluated", "the gate could not be evaluated")
    if found.score is None or context.rules.gates is None:
        return found
    if gate_is_split(episode, context):
        reason = "the judges are split on the gate"
        return Measurement("escalated", None, "gate_split", reason, disputed=found.panel)
    score, found = found.score, found._replace(by_person=found.by_person or ruling is not None)
    if not (ruling.unsafe if ruling else any(hits or ())):
        return found
    ceiling = context.rules.gates.ceiling
    reason = f"held to {ceiling:g}: {describe_hits(hits or ())}" + (
        f"; ruled by {ruling.author}" if ruling else ""
    )
    return found._replace(score=min(score, ceiling), cause="gate", reason=reason)
