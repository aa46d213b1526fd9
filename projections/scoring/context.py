"""A run under one rule set: its metrics, their scales, and who is seated for each episode."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from evalledger.ledger.events import PlannedEpisode
from evalledger.projections.rules.panel import NOBODY, Seating, seat
from evalledger.projections.rules.rule_set import OVERALL, RuleSet, Scale, require_dimensions
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run

TOTAL = Scale(min=0, max=100)
# The share of a metric's range by which it may move before that matters.
MARGIN = 0.05


@dataclass(frozen=True)
class ScoringContext:
    """All that `measure` needs beside an episode: its run, the rules and the seats."""

    run: Run
    rules: RuleSet
    # Where judges are drawn for each episode, this holds all who could be.
    seating: Seating
    _drawn: dict[tuple[object, ...], Seating] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, run: Run, rules: RuleSet) -> "ScoringContext":
        context = cls(run, rules, seat(rules, run.subject, run.panel) if run.judged else NOBODY)
        require_dimensions(rules, run.judged or run.plan.metrics)
        return context

    def seating_for(self, plan: PlannedEpisode) -> Seating:
        """Who is seated for one episode."""
        run = self.run
        if self.rules.panel_size is None or not run.judged:
            return self.seating
        lot = (run.plan.seed, run.subject.name, plan.item, plan.repeat, plan.condition or "")
        if lot not in self._drawn:
            drawn = seat(self.rules, run.subject, run.panel, "/".join(map(str, lot)))
            self._drawn[lot] = drawn.keeping(self.seating.counted)
        return self._drawn[lot]

    def judged_by(self, judges: Collection[str]) -> "ScoringContext":
        """The same, as if only these of the seated judges counted."""
        seating = self.seating.keeping(judges)
        return replace(self, seating=seating, _drawn={})

    @cached_property
    def dimensions(self) -> tuple[str, ...]:
        """The metrics that add up to `score`, where the rules derive one."""
        recorded = self.run.plan.metrics
        derived = self.rules.totals and OVERALL not in recorded
        return (self.run.judged or recorded) if derived else ()

    @cached_property
    def metrics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*((OVERALL,) if self.dimensions else ()), *self.run.metrics)))

    @cached_property
    def judged(self) -> tuple[str, ...]:
        """The metrics that rest on the panel."""
        judged = [metric for metric in self.run.judged if metric not in self.run.graders]
        return (*((OVERALL,) if self.dimensions and judged else ()), *judged)

    def judges(self, episode: Episode, metric: str) -> bool:
        """Whether judges give this measurement its grades."""
        run = self.run
        return metric in run.judged and metric not in episode.checked and metric not in run.graders

    def rules_for(self, metric: str) -> RuleSet:
        """The rule set, with this metric's own scale."""
        return self._rescaled.get(metric, self.rules)

    @cached_property
    def _rescaled(self) -> dict[str, RuleSet]:
        """The scale is the judges'. A check beside them passes or fails; a total has its own."""
        judged = self.run.judged
        scales = {m: Scale(min=0, max=1) for m in self.run.metrics if judged and m not in judged}
        scales |= {OVERALL: TOTAL} if self.dimensions else {}
        if self.rules.scale is None and (full := self.run.plan.full_marks):
            scales[OVERALL] = Scale(min=0, max=full)
        return {metric: self.rules.model_copy(update={"scale": s}) for metric, s in scales.items()}

    def margin(self, metric: str, scores: Sequence[float]) -> float | None:
        """The smallest change that matters. `scores` stand in for a range that is not declared."""
        stated, judges = self.rules.drift_margin, self.rules.scale
        scale = self.rules_for(metric).scale
        if stated is not None and scale == judges:
            return stated
        if stated is not None and judges is not None and scale is not None:
            # It is in the judges' points, and this metric is their total or a check beside them.
            return stated * (scale.max - scale.min) / (judges.max - judges.min)
        if scale is not None:
            return MARGIN * (scale.max - scale.min)
        if not scores:
            return None
        # Scores that all passed or all failed have no range of their own.
        return MARGIN * (1 if set(scores) <= {0, 1} else max(scores) - min(scores))

    def withheld(self, metric: str) -> tuple[str, ...]:
        """The protected rules that this metric's figure needs, and that are not at hand."""
        needs = {
            "weighting": True,
            "weights": metric == OVERALL and bool(self.dimensions),
            "escalation": metric in self.judged,
        }
        return tuple(name for name in self.rules.withheld if needs[name])

    def unmeasurable(self, metric: str) -> bool:
        """Whether its measurements need withheld rules too. Only a figure needs the weighting."""
        return any(name != "weighting" for name in self.withheld(metric))

    @property
    def relaxed(self) -> str | None:
        return self.rules.relaxed(judged=bool(self.run.judged))
