"""One metric of one run against people's labels: which labels count, and the corrected score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import fsum
from statistics import fmean
from typing import NamedTuple

from evalledger.projections.groups import grouped
from evalledger.projections.query import ScoredRun
from evalledger.projections.scoring.combine import Measurement
from evalledger.projections.scoring.figures import Figure, figure
from evalledger.projections.scoring.items import Results, score_range, weight_of
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.labels import GivenLabel, Labelling, latest_labels
from evalledger.projections.statistics import Estimate
from evalledger.projections.statistics.calibration import (
    Stratum,
    corrected_mean,
    judge_weight,
    mean_of_labels,
)
from evalledger.projections.statistics.intervals import Range

FEWEST_LABELS = 20
# The reasons why the judge's scores of the other items are not used.
REGRADED = "the run was graded or restated once labelling had begun, perhaps to fit the labels"
CLUSTERED = "its items are clustered"
WEIGHTED = "its domains or items are weighted"


class Scored(NamedTuple):
    """An episode that counts in the score."""

    episode: Episode
    measurement: Measurement
    score: float

    @property
    def by_rule(self) -> bool:
        """Whether the rules count it as the lowest, as they would whoever graded."""
        return self.measurement.cause not in (None, "ruled", "gate")


class Corrected(NamedTuple):
    """The corrected score. Its interval holds whatever the skipped labels would have been."""

    estimate: Estimate
    worst: float | None = None
    best: float | None = None
    judge_weight: float | None = None


@dataclass(frozen=True)
class Calibration:
    scored: ScoredRun
    metric: str
    labelling: Labelling

    @cached_property
    def results(self) -> Results:
        return self.scored.of(self.metric)

    @cached_property
    def figure(self) -> Figure:
        return figure(self.results, self.scored.context.rules_for(self.metric))

    @cached_property
    def bounds(self) -> Range | None:
        return score_range(self.figure.items, self.scored.context.rules_for(self.metric))

    @cached_property
    def measured(self) -> dict[int, Scored]:
        return {e.number: Scored(e, m, m.score) for e, m in self.results if m.score is not None}

    @cached_property
    def given(self) -> list[GivenLabel]:
        """Each person's latest label of each episode."""
        own = (label for label in self.labelling.labels if label.metric == self.metric)
        return list(latest_labels(own).values())

    def on_scale(self, label: GivenLabel) -> bool:
        """A 4 out of 5 is no 4 out of 10."""
        if label.scale is not None:
            return label.scale == self.bounds
        return self.bounds is None or self.bounds[0] <= label.value <= self.bounds[1]

    @cached_property
    def counted(self) -> list[GivenLabel]:
        """The labels of answers that have a grade to be compared with."""
        return [
            label
            for label in self.given
            if (found := self.measured.get(label.episode)) and not found.by_rule
            if label.attempt == found.episode.attempt and self.on_scale(label)
        ]

    @cached_property
    def human(self) -> dict[int, float]:
        """By episode, the mean of people's labels."""
        return _means(self.counted)

    @cached_property
    def drawn_items(self) -> frozenset[str]:
        draws = self.labelling.draws
        return frozenset(draws[-1].items if draws else ())

    @cached_property
    def asked(self) -> set[int]:
        """The drawn episodes that need a label."""
        graded = (each.episode for each in self.measured.values() if not each.by_rule)
        return {episode.number for episode in graded if episode.plan.item in self.drawn_items}

    @cached_property
    def of_draw(self) -> list[GivenLabel]:
        """The only labels that correct the score."""
        asked = (label for label in self.counted if label.episode in self.asked)
        return list(filter(self.labelling.follows_a_draw, asked))

    @cached_property
    def answered(self) -> dict[int, float]:
        """By drawn episode, the mean of those labels."""
        return _means(self.of_draw)

    @property
    def skipped(self) -> int:
        return len(self.asked) - len(self.answered)

    @cached_property
    def labels_alone(self) -> str | None:
        """Why PPI++ cannot lean on the judge. The drawn labels' own mean is still unbiased."""
        if self.regraded:
            return REGRADED
        # With few labels in a heavy domain, PPI++ covered only 90% in simulation.
        if len(self._strata({})) > 1:
            return WEIGHTED
        # The drawn and the other items then share errors, which PPI++'s variance leaves out.
        clusters = [item.cluster for item in self.figure.items if item.cluster is not None]
        return CLUSTERED if len(set(clusters)) < len(clusters) else None

    @cached_property
    def regraded(self) -> bool:
        """Whether a score may have been made, or chosen, in the knowledge of a label."""
        run, first = self.scored.run, self.labelling.began
        if first is None:
            return False
        if run.restated_after(first) or self.scored.rules.label != run.rules:
            return True
        positions = (
            position
            for episode, measurement, _ in self.measured.values()
            for position in (
                *(grading.position for grading in measurement.panel.values()),
                *(at for at, _ in episode.rulings),
            )
        )
        return any(position > first for position in positions)

    @cached_property
    def corrected(self) -> Corrected:
        n = len({self.measured[number].episode.plan.item for number in self.answered})
        if reason := self._obstacle(n):
            return Corrected(Estimate(None, None, None, n, "PPI++", reason))
        found, weight = self._estimate(self.answered)
        found = replace(found, n=n)
        if not self.skipped:
            return Corrected(found, found.value, found.value, weight)
        if self.bounds is None:
            reason = "skipped labels cannot be bounded without a `scale` in the rules"
            return Corrected(replace(found, low=None, high=None, reason=reason), None, None, weight)
        filled = (dict.fromkeys(self.asked, end) | self.answered for end in self.bounds)
        cases = [found, *(self._estimate(labels)[0] for labels in filled)]
        values = [case.value for case in cases if case.value is not None]
        limits = [limit for case in cases for limit in (case.low, case.high) if limit is not None]
        if len(limits) < 2 * len(cases):
            reason = next(case.reason for case in cases if case.low is None)
            found = replace(found, low=None, high=None, reason=reason)
        else:
            found = replace(found, low=min(limits), high=max(limits))
        return Corrected(found, min(values), max(values), weight)

    def _obstacle(self, labelled: int) -> str | None:
        """Why there is no corrected score."""
        if self.figure.estimate.value is None:
            return self.figure.estimate.reason
        if self.given and not any(map(self.on_scale, self.given)):
            return "the labels were given on another scale than the present one"
        if not self.labelling.draws:
            return "the labels are not from a recorded draw, so they give agreement only"
        if self.counted and not self.of_draw:
            return (
                "no label is of a drawn item and later than the draw, so they give agreement only"
            )
        if labelled < FEWEST_LABELS:
            return f"a corrected score needs labels on {FEWEST_LABELS} drawn items, not {labelled}"
        if self.figure.probes and self.figure.probes.flagged:
            return "the score is held under a ceiling, which labels do not correct"
        empty = [name for name, s in self._strata(self.answered).items() if not s.human]
        return f"{empty[0]} has no drawn item with a label" if empty else None

    @property
    def undrawn(self) -> str | None:
        """A group of items that has weight in the score, and of which the draw holds none."""
        strata = self._strata(dict.fromkeys(self.asked, 0)) if self.measured else {}
        return next((name for name, stratum in strata.items() if not stratum.human), None)

    def _estimate(self, human: Mapping[int, float]) -> tuple[Estimate, float]:
        strata = list(self._strata(human).values())
        if self.labels_alone:
            return mean_of_labels(strata, self.bounds).estimate(), 0.0
        return corrected_mean(strata[0], self.bounds).estimate(), judge_weight(strata[0])

    def _strata(self, human: Mapping[int, float]) -> dict[str, Stratum]:
        """The items in groups of equal weight. An item's score is the mean of its episodes."""
        weighted = self.scored.rules.weighting != "item"
        items = grouped((each.episode.plan.item, each) for each in self.measured.values())
        groups = grouped(
            (item[0].episode.plan.domain if weighted else None, item) for item in items.values()
        )
        shares: Mapping[str | None, float] = self.figure.weights if weighted else {None: 1.0}
        strata = {}
        for domain in (domain for domain, share in shares.items() if share):
            alike = grouped((weight_of(item[0].episode.plan), item) for item in groups[domain])
            total = fsum(weight * len(own) for weight, own in alike.items())
            for weight, own in alike.items():
                whole = "the group without a domain" if weighted else "the run"
                name = f"the weighted domain {domain}" if domain else whole
                name += f", at the weight {weight}," if len(alike) > 1 else ""
                share = shares[domain] * (weight * len(own) / total)
                strata[name] = self._stratum(share, own, human)
        return strata

    def _stratum(
        self, share: float, items: Sequence[Sequence[Scored]], human: Mapping[int, float]
    ) -> Stratum:
        people, judged, clusters, others = [], [], [], []
        for item in items:
            plan = item[0].episode.plan
            if plan.item not in self.drawn_items:
                others.append(fmean(each.score for each in item))
            elif known := [each for each in item if each.by_rule or each.episode.number in human]:
                people.append(fmean(human.get(each.episode.number, each.score) for each in known))
                judged.append(fmean(each.score for each in known))
                clusters.append(plan.cluster)
        return Stratum(share, people, judged, clusters, others)


def _means(labels: Sequence[GivenLabel]) -> dict[int, float]:
    values = grouped((label.episode, label.value) for label in labels)
    return {episode: fmean(values[episode]) for episode in sorted(values)}
