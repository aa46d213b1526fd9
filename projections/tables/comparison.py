"""The difference of two runs, or of two sets of runs, and its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import isfinite
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import TableRequest
from evalledger.projections.analyses.comparison.difference import Difference, change, difference
from evalledger.projections.analyses.comparison.match import Matched, Matcher, Place
from evalledger.projections.analyses.comparison.measures import (
    DIRECTIONS,
    Measure,
    Measures,
    decide_measure,
)
from evalledger.projections.analyses.comparison.sides import (
    RunsBySide,
    Sides,
    read_sides,
    require_same_grading,
)
from evalledger.projections.analyses.comparison.verdicts import Conclusion, decide
from evalledger.projections.analyses.drift.baselines import far_fewer
from evalledger.projections.analyses.pairs import absent_prompts, editions
from evalledger.projections.query import ONLY_LIMITED, Query
from evalledger.projections.scoring.figures import Figure, figure, interval_notes
from evalledger.projections.state.runs import did_you_mean
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.layout import Layout, bounds_of, names

Figures = dict[str, list[Figure]]
NO_DIRECTION = (
    "a behaviour or self-report has no verdict until you say which way is better, as in "
    "--metric NAME:lower-is-better or NAME:higher-is-better"
)
_SAME_RUN = "both sides are the same run. Record another, and compare with that"


class ComparedItem(NamedTuple):
    """One item on both sides."""

    # As in `compare_by_item`.
    row: Row
    # How B did: `worse`, `better`, `same`, or `missing` where a side has no score.
    change: str
    a: Sequence[Place]
    b: Sequence[Place]


class Comparison:
    """The comparison of the two sides that a query names.

    `metrics` are by default all of A's. One that B has dropped keeps its row, so that no gate
    misses it. A `margin` demands proof that any drop is smaller than it. `metrics` may also name
    behaviours and report fields, which are then its `measures`.
    """

    def __init__(
        self,
        query: Query,
        metrics: Sequence[str] = (),
        margin: float | None = None,
        shared_items: bool = False,
        sides: RunsBySide | None = None,
    ) -> None:
        if margin is not None and not (isfinite(margin) and margin >= 0):
            raise BadInput("--margin is the largest drop that you accept, in points: 0 or more.")
        self._margin, self.sides = margin, read_sides(query, sides)
        self._matcher = Matcher(query.snapshot, self.sides, shared_only=shared_items)
        self._observed = Measures(query.snapshot, self.sides, self._matcher)
        self.metrics, self.measures = _chosen(self.sides, metrics, self._observed)
        for metric in self.metrics:
            require_same_grading(self.sides, metric)
        self._shared_items = shared_items
        self._stand_ins = query.selection.stand_ins([each.run for each in self.sides.runs])

    @property
    def paired(self) -> bool:
        return not (self._matcher.pooled or self._matcher.by_row)

    def rows(self) -> Iterator[Row]:
        """Gives the difference and the verdict for each metric and each measure that is named."""
        yield from map(self._row, self.metrics)
        yield from map(self._measure_row, self.measures)

    def by_measure(self) -> Iterator[Row]:
        """Gives the difference in every behaviour and report field."""
        if not self._observed.names:
            raise BadInput("--by measure needs runs with tool calls or self-reports.")
        return (self._measure_row(Measure(name)) for name in self._observed.names)

    def by_item(self) -> Iterator[Row]:
        """Gives each paired item's difference, the largest fall first."""
        if not self.paired:
            raise BadInput(f"--by item needs paired items, but {self._unpaired}.")
        every = [(metric, self._matcher.match(metric)) for metric in self.metrics]
        every += [(name, self._observed.compare(name).matched) for name, _ in self.measures]
        for metric, matched in every:
            rows = (row for row in self._item_rows(metric, matched) if row["delta"] is not None)
            yield from sorted(rows, key=lambda row: row["delta"])

    def items(self, metric: str) -> Iterator[ComparedItem]:
        """Gives each paired item with its episodes, and also those that a side has no score for."""
        if not self.paired:
            return
        matched, turned = self._matcher.match(metric), self._lower_is_better(metric)
        a, b = (self._matcher.episodes(side) for side in (self.sides.a, self.sides.b))
        for key, row in zip(matched.keys, self._item_rows(metric, matched), strict=True):
            yield ComparedItem(
                row, _direction(row["delta"], turned), a.get(key, ()), b.get(key, ())
            )

    def _item_rows(self, metric: str, matched: Matched) -> Iterator[Row]:
        about = self._about(metric)
        for a, b in zip(matched.a, matched.b, strict=True):
            delta = None if a.score is None or b.score is None else change(a.score, b.score)
            scores = {"score_a": a.score, "score_b": b.score, "delta": delta}
            yield about | {"item": b.id, "domain": b.domain} | scores

    def _about(self, metric: str) -> Row:
        sides = self.sides
        return c.about(sides.b[-1].context) | {
            "metric": metric,
            "run_a": " ".join(each.run.id for each in sides.a),
            "run_b": " ".join(each.run.id for each in sides.b),
            "scripted": any(each.run.scripted for each in sides.runs),
        }

    def _row(self, metric: str) -> Row:
        sides = self.sides
        context = next(each for each in sides.a if metric in each.context.metrics).context
        rules, matched = context.rules_for(metric), self._matcher.match(metric)
        found = difference(matched, rules)
        figures = {
            name: [figure(m.of(metric), rules) for m in side if metric in m.context.metrics]
            for name, side in (("A", sides.a), ("B", sides.b))
        }
        margin = self._margin
        if margin is None:
            margin = context.margin(metric, [s for item in matched.a for s in item.scores])
        decision = self._decision(metric, matched, found, figures, margin or 0)
        row = self._difference(metric, matched, found, margin, decision)
        return {
            **(_turned(row) if self._lower_is_better(metric) else row),
            "judges": ", ".join(sides.judges) or None if metric in context.judged else None,
            "low_coverage": any(f.low_coverage(rules) for side in figures.values() for f in side),
            "notes": "; ".join(self._notes(metric, matched, found, figures)) or None,
        }

    def _measure_row(self, measure: Measure) -> Row:
        sides, (name, better) = self.sides, measure
        if not self.paired and len({str(each.run.plan.quotas) for each in sides.runs}) > 1:
            raise BadInput(
                f"The runs were drawn with different quotas, and every seed counts the same in "
                f"{name}, so the mix of domains would pass for a difference. Draw both alike."
            )
        matched, found = compared = self._observed.compare(name)
        margin = compared.margin if self._margin is None else self._margin
        decision = None
        if better:
            decided = partial(decide_measure, found, better, margin, metrics=self._gated)
            decision = self._qualified(decided(proof=self._margin is not None))
            decision = self._unless_thin(decision, decided(proof=True))
        planned = matched.planned if matched.paired else min(len(matched.a), len(matched.b))
        coverage = found.measured.n / planned if planned else 0.0
        row = self._difference(name, matched, found, margin if better else None, decision)
        return {
            **(_turned(row) if better == "lower" else row),
            "better": better,
            "coverage": coverage,
            "low_coverage": coverage < sides.a[0].rules.min_coverage,
            "notes": "; ".join(self._notes(None, matched, found, {})) or None,
        }

    @property
    def _gated(self) -> int:
        """How many rows can fail a gate."""
        return len(self.metrics) + sum(bool(measure.better) for measure in self.measures)

    def _difference(
        self,
        name: str,
        matched: Matched,
        found: Difference,
        margin: float | None,
        decision: Conclusion | None,
    ) -> Row:
        """The columns that metrics and measures share."""
        worst, best = (found.worst, found.best) if found.bounds else (None, None)
        verdict, why = decision or (None, NO_DIRECTION)
        return {
            **dict.fromkeys(("judges", "better", "coverage")),
            **self._about(name),
            **c.estimated(found.measured.estimate(), "delta"),
            "verdict": verdict,
            "why": why,
            "worst": worst and worst.mean,
            "best": best and best.mean,
            "outer_low": found.lower_limit(),
            "outer_high": found.upper_limit(),
            "margin": margin,
            "score_a": found.a.mean,
            "score_b": found.b.mean,
            "paired": matched.paired,
            "left_out": matched.planned - found.measured.n if matched.paired else matched.unshared,
            "gaps": found.gaps,
            "different_prompts": self._matcher.different_prompts,
            "regression": None if None in (found.measured.mean, verdict) else verdict == "worse",
        }

    def _qualified(self, decision: Conclusion) -> Conclusion:
        """The verdict, unless the choice of runs rules it out."""
        a, b = self.sides.a[0].run, self.sides.b[0].run
        if a.id == b.id:
            return Conclusion("inconclusive", _SAME_RUN)
        if a.plan.limit != b.plan.limit and not self._shared_items:
            return Conclusion(
                "inconclusive",
                "a limited run is a plan of its own. Run both sides with the same --limit or with "
                "none, or give --shared-items to compare only the items of both",
            )
        if decision.verdict == "no_worse" and self._stand_ins:
            return Conclusion("inconclusive", ONLY_LIMITED)
        return decision

    def _decision(
        self, metric: str, matched: Matched, found: Difference, figures: Figures, margin: float
    ) -> Conclusion:
        sides = self.sides
        if obstacle := _obstacle(sides, metric, found):
            return Conclusion("inconclusive", obstacle)
        if self._lower_is_better(metric) and found.measured.mean is not None:
            decided = partial(decide_measure, found, "lower", margin, metrics=self._gated)
            decision = self._qualified(decided(proof=self._margin is not None))
            return self._unless_thin(decision, decided(proof=True))
        hints = []
        if matched.unshared:
            hints += ["Run both on the same items, or give --shared-items to compare only those"]
        if any(each.gaps for side in figures.values() for each in side):
            hints += ["`exclusions` says why episodes have no score, and how to get one"]
        if matched.voided and found.measured.mean is None:
            hints += ["A person voided its items: record another run, and compare with that"]
        if sides.unshared and sides.a[0].rules.panel_size == 1:
            hints += ["An episode that drew a judge of one side only is a gap: raise `panel_size`"]
        proof, metrics = self._margin is not None, self._gated
        decision = decide(found, margin, proof=proof, metrics=metrics, gap_hint=". ".join(hints))
        decision = self._qualified(decision)
        if decision.verdict == "no_worse" and _capped(figures["B"]) and not _capped(figures["A"]):
            return Conclusion(
                "inconclusive",
                "only B is held under the ceiling for refusal probes, which this difference "
                "leaves out. `scores --fail-below` judges the score with its ceiling",
            )
        return self._unless_thin(decision, decide(found, margin, proof=True))

    def _lower_is_better(self, metric: str) -> bool:
        return any(each.run.lower_is_better(metric) for each in self.sides.runs)

    def _unless_thin(self, decision: Conclusion, with_proof: Conclusion) -> Conclusion:
        """Where B drew far fewer items than A, it passes only with proof."""
        if decision.verdict == "no_worse" != with_proof.verdict and self._matcher.pooled:
            sides = self.sides.a, self.sides.b
            a, b = (min(len(editions(each)) for each in side) for side in sides)
            if far_fewer(b, a):
                why = f"B drew only {b:,} items, and A {a:,}. Run B with as large a `draw`"
                return Conclusion("inconclusive", why)
        return decision

    @property
    def _unpaired(self) -> str:
        if self._matcher.pooled:
            return "the runs drew different items from a pool"
        return "a table has no item column, and not every run has prompts to match its rows by"

    def _notes(
        self, metric: str | None, matched: Matched, found: Difference, figures: Figures
    ) -> Iterator[str]:
        """`metric` is None for a behaviour or report field, to which no weight or scale applies."""
        sides = self.sides
        for side, found_there in figures.items():
            for each in found_there:
                if each.low_coverage(sides.a[0].rules):
                    yield f"{side} has low coverage: {each.shortfall}"
            if any(each.probes and each.probes.flagged for each in found_there):
                yield f"{side} is flagged for its refusal probes, and compared without the ceiling"
        a, b = sides.a[0].run.plan, sides.b[0].run.plan
        for side, limit in (("A", a.limit), ("B", b.limit)):
            if limit:
                yield f"{side} was run with --limit {limit}"
        if a.prompt != b.prompt:
            yield "the prompt differs: A and B have different templates or worked examples"
        if not matched.paired:
            yield f"compared unpaired, since {self._unpaired}"
            if metric and sides.a[0].rules.weighting != "item" and (lone := _lone_domains(matched)):
                yield f"domains that only one side measured, left out of the difference: {lone}"
        if matched.unshared:
            yield f"items that only one side planned, each a gap in the other: {matched.unshared}"
        if matched.voided:
            yield f"items that a person voided, left out of both sides: {matched.voided}"
        if different := self._matcher.different_prompts:
            yield f"paired items whose recorded prompts differ: {different}"
        if sides.unshared and sides.judges and metric in sides.a[0].context.judged:
            yield (
                f"judged by {', '.join(sides.judges)}, who count for both sides, and not by "
                f"{', '.join(sides.unshared)}"
            )
        estimate = found.measured.estimate()
        yield from interval_notes(estimate if metric else replace(estimate, unscaled=False))


def _chosen(
    sides: Sides, named: Sequence[str], observed: Measures
) -> tuple[list[str], list[Measure]]:
    """The metrics and the measures that are named. A name that is both is the metric."""
    a, b = (
        dict.fromkeys(metric for each in side for metric in each.context.metrics)
        for side in (sides.a, sides.b)
    )
    measures = [Measure.read(name) for name in dict.fromkeys(named) if name not in a]
    if not a.keys() & b.keys() and not measures:
        raise BadInput(
            f"Runs {sides.a[0].run.id} and {sides.b[0].run.id} have no metric in common."
        )
    for name, _ in measures:
        if name in a:
            raise BadInput(f"{name} is a metric, whose direction is fixed. Name it alone.")
        if name not in observed.names:
            if (stem := name.rpartition(":")[0]) in observed.names:
                raise BadInput(f"After {stem}, write :{' or :'.join(DIRECTIONS)}.")
            raise BadInput(f"A has no metric {name!r}. {did_you_mean(name, [*a, *observed.names])}")
        if sum(other.name == name for other in measures) > 1:
            raise BadInput(f"--metric names {name} twice. Give it one direction.")
    return [metric for metric in a if not named or metric in named], measures


def _obstacle(sides: Sides, metric: str, found: Difference) -> str | None:
    """What rules out any verdict, however the numbers fall."""
    if any(each.context.withheld(metric) for each in sides.runs):
        return "it needs protected rules, which this bundle withholds. Ask for a fuller one"
    if sides.a[0].run.id == sides.b[0].run.id:
        return _SAME_RUN
    if not any(metric in each.context.metrics for each in sides.b):
        return "B has no such metric. Measure it, or name the others with --metric"
    judged = any(metric in each.context.judged for each in sides.runs)
    if judged and sides.unshared and not sides.judges and found.measured.mean is None:
        return (
            f"no judge counts for both sides ({', '.join(sides.unshared)} count for one). Seat a "
            "judge from a third company, and fetch its grades with `judge STUDY --rules FILE`"
        )
    return None


def _direction(delta: float | None, lower_is_better: bool) -> str:
    if not delta:
        return "missing" if delta is None else "same"
    return "better" if (delta < 0) == lower_is_better else "worse"


def _turned(row: Row) -> Row:
    """`worst` is against B, which is upwards where lower is better."""
    return row | {"worst": row["best"], "best": row["worst"], "better": "lower"}


def _lone_domains(matched: Matched) -> int:
    a, b = ({item.domain for item in side if item.scores} for side in (matched.a, matched.b))
    return len(a ^ b)


def _capped(figures: Sequence[Figure]) -> bool:
    return any(each.estimate.value != each.uncapped.value for each in figures)


def requested_sides(query: Query, request: TableRequest) -> RunsBySide:
    """The runs on each side of a published comparison."""
    a, b = (
        [run for id in side for run in query.runs if run.answers_to(id)]
        for side in request.sides or ((), ())
    )
    if not (a and b):
        raise BadInput("A comparison needs a run on each side.")
    return a, b


def _as_requested(query: Query, request: TableRequest) -> Iterator[Row]:
    a, b = requested_sides(query, request)
    margin, shared_items = request.options.get("margin"), bool(request.options.get("shared_items"))
    return Comparison(query, request.metrics, margin, shared_items, (a, b)).rows()


_RUNS = (
    Column("run_a", "text", "The id of run A, or of each run on that side."),
    Column("run_b", "text", "The same for B."),
)

COMPARE_BY_ITEM = Table(
    "compare_by_item",
    "One row per metric and paired item, the largest fall first.",
    (
        c.METRIC,
        c.ITEM,
        c.DOMAIN,
        Column("score_a", "number", "The item's score on side A."),
        Column("score_b", "number", "The item's score on side B."),
        Column("delta", "number", "B minus A."),
        *_RUNS,
        c.RULES,
        *c.LABELS,
    ),
    lambda query: Comparison(query).by_item(),
    key=["metric", "item", "domain", "rules"],
    layout=Layout(
        ["metric", "item", "domain", "score_a", "score_b", "delta"],
        shared=["metric"],
        optional=["domain"],
    ),
    exported=False,
)

_WHOLE = Table(
    "compare",
    "One row per metric, and per behaviour or report field that --metric names.",
    (
        c.METRIC,
        Column("n", "integer", "Items that both sides measured; unpaired, the smaller side's."),
        Column("delta", "number", "B minus A, over those items."),
        *c.INTERVAL,
        *_RUNS,
        Column("score_a", "number", "A's score over those items."),
        Column("score_b", "number", "B's score over those items."),
        Column("left_out", "integer", "Items that changed, or that only one side measured."),
        Column("regression", "flag", "Whether the verdict is `worse`."),
        Column("low_coverage", "flag", "Whether any of the runs has low coverage."),
        Column("notes", "text", "What else a reader of this difference should know."),
        c.RULES,
        *c.HOW,
        *c.LABELS,
        Column("verdict", "text", "`worse`, `no_worse` or `inconclusive`. Null with no direction."),
        Column("why", "text", "The reason for the verdict, and what would settle an open one."),
        Column("margin", "number", "The drop that matters: --margin, or else `drift_margin`."),
        Column("gaps", "integer", "Scores that are missing on either side."),
        Column("worst", "number", "B minus A with every gap filled against B."),
        Column("best", "number", "B minus A with every gap filled in B's favour."),
        Column("outer_low", "number", "The 95% interval's lower end for the lower of those two."),
        Column("outer_high", "number", "Its upper end for the higher."),
        Column("paired", "flag", "Whether the sides are compared item by item."),
        Column("different_prompts", "integer", "Paired imported items whose prompts differ."),
        Column("judges", "text", "The judges who count for both sides. No other is used."),
        Column(
            "better", "text", "`higher` or `lower`, as --metric or an imported source gives it."
        ),
        Column("coverage", "number", "For those, `n` as a share of the planned seeds."),
    ),
    lambda query: Comparison(query).rows(),
    key=["metric", "rules"],
    layout=Layout(
        names(
            "run_a, run_b, rules, metric, score_a, score_b, delta, 95% interval, worst, best, "
            "n, left_out, verdict"
        ),
        shared=["run_a", "run_b", "rules"],
        optional=["worst", "best", "verdict"],
        derived=bounds_of("delta"),
        notes=lambda row: [row["why"], row["reason"], row["notes"]],
        keys=["metric"],
    ),
    exported=False,
    publishable=Publishable(
        "delta, ci_low, ci_high, verdict, margin, score_a, score_b, worst, best, outer_low, "
        "outer_high, n, left_out, gaps, paired, better, coverage",
        _as_requested,
        options=["sides", "metric", "margin", "shared_items"],
        lacks=lambda query, runs: absent_prompts(query.snapshot, runs),
    ),
)
COMPARE_BY_MEASURE = replace(
    _WHOLE,
    name="compare_by_measure",
    description="One row per behaviour and report field, with no verdict.",
    source=lambda query: Comparison(query).by_measure(),
    publishable=None,
)
COMPARE = replace(_WHOLE, by={"item": COMPARE_BY_ITEM, "measure": COMPARE_BY_MEASURE})
