"""A run under one rule set: its metrics, their scales, and who is seated for each episode."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import Ends, PlannedEpisode
from evalledger.projections.rules.panel import NOBODY, Seating, seat
from evalledger.projections.rules.rule_set import OVERALL, RuleSet, Scale, require_dimensions
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run, convene

TOTAL = Scale(min=0, max=100)
# The share of a metric's range by which it may move before that matters.
MARGIN = 0.05
# The rules that are about the run's own judges, and so say nothing of a panel that was added.
_OF_OWN_PANEL = (
    "seats",
    "substitutes",
    "panel_size",
    "panel_per",
    "weights",
    "gates",
    "escalation",
    "refusals",
)
# The rules that are about scores, and so say nothing of a vote between two answers.
_OF_SCORES = ("weighting", "weights", "gates", "escalation", "refusals", "bands", "protected")
_OF_ANSWERS = ("unmeasured", "unmeasured_if", "panel_per")
_NO_OWN_SCALES = {"scales": None, "full_marks": None}


@dataclass(frozen=True)
class ScoringContext:
    """All that `measure` needs beside an episode: its run, the rules and the seats."""

    run: Run
    rules: RuleSet
    # Where judges are drawn for each episode, this holds all who could be.
    seating: Seating
    # Whether an added panel stands in for the run's own: see `for_metric`.
    is_added: bool = False
    # If set, only these of an added panel's judges count.
    added_judges: Collection[str] | None = None
    # If set, the one assistant turn whose panel and grades count: see `panels`.
    response: int | None = None
    _drawn: dict[tuple[object, ...], Seating] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, run: Run, rules: RuleSet) -> "ScoringContext":
        if run.pairwise:
            cleared = {n: RuleSet.model_fields[n].default for n in (*_OF_SCORES, *_OF_ANSWERS)}
            rules = rules.model_copy(update=cleared | {"scale": Scale(min=0, max=1)})
            # Who is recused depends on the pair: see `seating_for`.
            return cls(run, rules, seat(rules, [], run.panel) if run.judged else NOBODY)
        context = cls(run, rules, seat(rules, run.subject, run.panel) if run.judged else NOBODY)
        require_dimensions(rules, run.judged or run.plan.metrics)
        return context

    def for_metric(self, metric: str) -> "ScoringContext":
        """The context whose panel is this metric's: this one, unless an added panel counts."""
        return self.added_panels.get(self.run.graders.get(metric, 0), self)

    @cached_property
    def added_panels(self) -> dict[int, "ScoringContext"]:
        """By edition, the run as if each panel that was added were its only grader."""
        found = {}
        cleared = {name: RuleSet.model_fields[name].default for name in _OF_OWN_PANEL}
        for edition, (added, convened) in self.run.added.items():
            if convened:
                run = convene(replace(self.run, judged=(), graders={}, added={}), convened)
                run = replace(run, plan=run.plan.model_copy(update=_NO_OWN_SCALES))
                changes = cleared | {"scale": _scale(added.scale), "protected": ()}
                rules = self.rules.model_copy(update=changes)
                seating = seat(rules, run.subject, run.panel)
                if self.added_judges is not None:
                    seating = seating.keeping(self.added_judges)
                found[edition] = ScoringContext(run, rules, seating, True)
        return found

    @cached_property
    def as_planned(self) -> "ScoringContext":
        """The same, without the graders that were added."""
        return replace(self, run=replace(self.run, graders={})) if self.run.graders else self

    @property
    def by_response(self) -> bool:
        """Whether an episode has a panel for each response, and so none of its own."""
        return self.rules.panel_per == "response" and self.response is None

    @property
    def own_model_judges(self) -> list[str]:
        """The judges who count although they run on the subject's own model."""
        model, panel = self.run.subject.model, self.run.panel
        return [name for name in self.seating.counted if model and panel.party(name).model == model]

    def of_response(self, response: int) -> "ScoringContext":
        """The context in which one assistant turn is scored, as a whole episode otherwise is."""
        if response not in self._of_response:
            self._of_response[response] = replace(self, response=response)
        return self._of_response[response]

    @cached_property
    def _of_response(self) -> dict[int, "ScoringContext"]:
        return {}

    def panels(self, episode: Episode) -> list["ScoringContext"]:
        """A context for each panel that grades an episode: this one, or one for each response."""
        if not self.by_response:
            return [self]
        counts = (g.responses or 1 for g in episode.gradings if g.attempt == episode.attempt)
        return [self.of_response(n) for n in range(1, max(counts, default=1) + 1)]

    def seating_for(self, plan: PlannedEpisode) -> Seating:
        """Who is seated for one episode or, with a panel for each response, who could be."""
        run = self.run
        if plan.pair and run.judged:
            return self._seating_between(sorted(each.subject for each in plan.pair), plan)
        if self.rules.panel_size is None or not run.judged or self.by_response:
            return self.seating
        episode = (run.plan.seed, run.subject.name, plan.item, plan.repeat, plan.condition or "")
        lot = (*episode, self.response) if self.response else episode
        if lot not in self._drawn:
            drawn = seat(self.rules, run.subject, run.panel, "/".join(map(str, lot)))
            self._drawn[lot] = drawn.keeping(self.seating.counted)
        return self._drawn[lot]

    def _seating_between(self, names: Sequence[str], plan: PlannedEpisode) -> Seating:
        """Both orders of a pair get the same judges, or their bias for one would not cancel."""
        run, drawn = self.run, self.rules.panel_size is not None
        lot = (*names, *((run.plan.seed, plan.item, plan.repeat) if drawn else ()))
        if lot not in self._drawn:
            subjects = [party for party in run.plan.compared or () if party.name in names]
            if len(subjects) != 2:
                raise CheckFailed(
                    f"Item {plan.item} of {run.id} is not between two of its subjects."
                )
            self._drawn[lot] = seat(self.rules, subjects, run.panel, "/".join(map(str, lot)))
        return self._drawn[lot]

    def judged_by(self, judges: Collection[str], metric: str | None = None) -> "ScoringContext":
        """The same, as if only these of the seated judges counted: the run's, or a metric's."""
        if metric and self.for_metric(metric).is_added:
            return replace(self, added_judges=judges)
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
        """The metrics that rest on the run's own panel."""
        judged = [metric for metric in self.run.judged if metric not in self.run.graders]
        return (*((OVERALL,) if self.dimensions and judged else ()), *judged)

    @cached_property
    def by_any_panel(self) -> tuple[str, ...]:
        """Those, and the metrics that rest on an added one."""
        return tuple(m for m in self.metrics if m in self.for_metric(m).judged)

    def judges(self, episode: Episode, metric: str) -> bool:
        """Whether judges give this measurement its grades."""
        run = self.run
        settled = metric in episode.checked and not self.is_added
        return metric in run.judged and not settled and metric not in run.graders

    def rules_for(self, metric: str) -> RuleSet:
        """The rule set, with this metric's own scale."""
        return self._rescaled.get(metric, self.rules)

    @cached_property
    def _rescaled(self) -> dict[str, RuleSet]:
        """The scale is the judges'. A check beside them passes or fails; a total has its own."""
        judged = self.run.judged
        scales: dict[str, Scale | None] = {
            m: Scale(min=0, max=1) for m in self.run.metrics if judged and m not in judged
        }
        if self.rules.scale is None and (full := self.run.plan.full_marks):
            scales[OVERALL] = Scale(min=0, max=full)
        scales |= {metric: _scale(ends) for metric, ends in self.run.scales.items()}
        scales |= {OVERALL: TOTAL} if self.dimensions else {}
        return {metric: self.rules.model_copy(update={"scale": s}) for metric, s in scales.items()}

    def margin(self, metric: str, scores: Sequence[float]) -> float | None:
        """The smallest change that matters. `scores` stand in for a range that is not declared."""
        stated, judges = self.rules.drift_margin, self.rules.scale
        scale = self.rules_for(metric).scale
        # Without a scale, it is in the points of the judges' metrics, or of any if there are none.
        in_points = judges is None and (metric in self.run.judged or not self.run.judged)
        if stated is not None and (scale == judges or in_points):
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
        return self.rules.relaxed(judged=bool(self.run.judged or self.by_any_panel))


def _scale(ends: Ends | None) -> Scale | None:
    return ends and Scale(min=ends[0], max=ends[1])
