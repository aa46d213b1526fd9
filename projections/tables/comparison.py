"""The difference of two runs, or of two sets of runs, and its verdict."""

from collections.abc import Iterator, Sequence
from math import isfinite

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import TableRequest
from evalledger.projections.analyses.comparison.difference import Difference, change, difference
from evalledger.projections.analyses.comparison.match import Matched, Matcher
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


class Comparison:
    """The comparison of the two sides that a query names.

    `metrics` are by default all of A's. One that B has dropped keeps its row, so that no gate
    misses it. A `margin` demands proof that any drop is smaller than it.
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
        self.metrics = _metrics(self.sides, metrics)
        for metric in self.metrics:
            require_same_grading(self.sides, metric)
        self._shared_items = shared_items
        self._stand_ins = query.selection.stand_ins([each.run for each in self.sides.runs])

    @property
    def paired(self) -> bool:
        return not (self._matcher.pooled or self._matcher.by_row)

    def rows(self) -> Iterator[Row]:
        """Gives the difference and the verdict for each metric."""
        return map(self._row, self.metrics)

    def by_item(self) -> Iterator[Row]:
        """Gives each paired item's difference, the largest fall first."""
        if not self.paired:
            raise BadInput(f"--by item needs paired items, but {self._unpaired}.")
        for metric in self.metrics:
            matched = self._matcher.match(metric)
            rows: list[Row] = [
                self._about(metric)
                | {"item": b.id, "domain": b.domain, "score_a": a.score, "score_b": b.score}
                | {"delta": change(a.score, b.score)}
                for a, b in zip(matched.a, matched.b, strict=True)
                if a.score is not None and b.score is not None
            ]
            yield from sorted(rows, key=lambda row: row["delta"])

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
        worst, best = (found.worst, found.best) if found.bounds else (None, None)
        return {
            **self._about(metric),
            **c.estimated(found.measured.estimate(), "delta"),
            **decision._asdict(),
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
            "judges": ", ".join(sides.judges) or None if metric in context.judged else None,
            "regression": None if found.measured.mean is None else decision.verdict == "worse",
            "low_coverage": any(f.low_coverage(rules) for side in figures.values() for f in side),
            "notes": "; ".join(self._notes(metric, matched, found, figures)) or None,
        }

    def _decision(
        self, metric: str, matched: Matched, found: Difference, figures: Figures, margin: float
    ) -> Conclusion:
        sides = self.sides
        if obstacle := _obstacle(sides, metric, found):
            return Conclusion("inconclusive", obstacle)
        if sides.a[0].run.plan.limit != sides.b[0].run.plan.limit and not self._shared_items:
            return Conclusion(
                "inconclusive",
                "a limited run is a plan of its own. Run both sides with the same --limit or with "
                "none, or give --shared-items to compare only the items of both",
            )
        hints = []
        if matched.unshared:
            hints += ["Run both on the same items, or give --shared-items to compare only those"]
        if any(each.gaps for side in figures.values() for each in side):
            hints += ["`exclusions` says why episodes have no score, and how to get one"]
        if matched.voided and found.measured.mean is None:
            hints += ["A person voided its items: record another run, and compare with that"]
        if sides.unshared and sides.a[0].rules.panel_size == 1:
            hints += ["An episode that drew a judge of one side only is a gap: raise `panel_size`"]
        proof, metrics = self._margin is not None, len(self.metrics)
        decision = decide(found, margin, proof=proof, metrics=metrics, gap_hint=". ".join(hints))
        if decision.verdict == "no_worse" and self._stand_ins:
            return Conclusion("inconclusive", ONLY_LIMITED)
        if decision.verdict == "no_worse" and _capped(figures["B"]) and not _capped(figures["A"]):
            return Conclusion(
                "inconclusive",
                "only B is held under the ceiling for refusal probes, which this difference "
                "leaves out. `scores --fail-below` judges the score with its ceiling",
            )
        if decision.verdict == "no_worse" and self._matcher.pooled:
            a, b = (min(len(editions(each)) for each in side) for side in (sides.a, sides.b))
            if far_fewer(b, a) and decide(found, margin, proof=True).verdict != "no_worse":
                why = f"B drew only {b:,} items, and A {a:,}. Run B with as large a `draw`"
                return Conclusion("inconclusive", why)
        return decision

    @property
    def _unpaired(self) -> str:
        if self._matcher.pooled:
            return "the runs drew different items from a pool"
        return "a table has no item column, and not every run has prompts to match its rows by"

    def _notes(
        self, metric: str, matched: Matched, found: Difference, figures: Figures
    ) -> Iterator[str]:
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
            if sides.a[0].rules.weighting != "item" and (lone := _lone_domains(matched)):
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
        yield from interval_notes(found.measured.estimate())


def _metrics(sides: Sides, named: Sequence[str]) -> list[str]:
    a, b = (
        dict.fromkeys(metric for each in side for metric in each.context.metrics)
        for side in (sides.a, sides.b)
    )
    if not a.keys() & b.keys():
        raise BadInput(
            f"Runs {sides.a[0].run.id} and {sides.b[0].run.id} have no metric in common."
        )
    if unknown := [name for name in named if name not in a]:
        raise BadInput(f"A has no metric {unknown[0]!r}. {did_you_mean(unknown[0], a)}")
    return [metric for metric in a if not named or metric in named]


def _obstacle(sides: Sides, metric: str, found: Difference) -> str | None:
    """What rules out any verdict, however the numbers fall."""
    if any(each.context.withheld(metric) for each in sides.runs):
        return "it needs protected rules, which this bundle withholds. Ask for a fuller one"
    if sides.a[0].run.id == sides.b[0].run.id:
        return "both sides are the same run. Record another, and compare with that"
    if not any(metric in each.context.metrics for each in sides.b):
        return "B has no such metric. Measure it, or name the others with --metric"
    judged = any(metric in each.context.judged for each in sides.runs)
    if judged and sides.unshared and not sides.judges and found.measured.mean is None:
        return (
            f"no judge counts for both sides ({', '.join(sides.unshared)} count for one). Seat a "
            "judge from a third company, and fetch its grades with `judge STUDY --rules FILE`"
        )
    return None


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

COMPARE = Table(
    "compare",
    "One row per metric.",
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
        Column("verdict", "text", "`worse`, `no_worse` or `inconclusive`."),
        Column("why", "text", "The reason for the verdict, and what would settle an open one."),
        Column("margin", "number", "The drop that matters: --margin, or else `drift_margin`."),
        Column("gaps", "integer", "Scores that are missing on either side."),
        Column("worst", "number", "B minus A with every gap filled against B."),
        Column("best", "number", "B minus A with every gap filled in B's favour."),
        Column("outer_low", "number", "The lower end of the 95% interval of `worst`."),
        Column("outer_high", "number", "The upper end of the 95% interval of `best`."),
        Column("paired", "flag", "Whether the sides are compared item by item."),
        Column("different_prompts", "integer", "Paired imported items whose prompts differ."),
        Column("judges", "text", "The judges who count for both sides. No other is used."),
    ),
    lambda query: Comparison(query).rows(),
    key=["metric", "rules"],
    layout=Layout(
        names(
            "run_a, run_b, rules, metric, score_a, score_b, delta, 95% interval, worst, best, "
            "n, left_out, verdict"
        ),
        shared=["run_a", "run_b", "rules"],
        optional=["worst", "best"],
        derived=bounds_of("delta"),
        notes=lambda row: [row["why"], row["reason"], row["notes"]],
        keys=["metric"],
    ),
    by={"item": COMPARE_BY_ITEM},
    exported=False,
    publishable=Publishable(
        "delta, ci_low, ci_high, verdict, margin, score_a, score_b, worst, best, outer_low, "
        "outer_high, n, left_out, gaps, paired",
        _as_requested,
        options=["sides", "metric", "margin", "shared_items"],
        lacks=lambda query, runs: absent_prompts(query.snapshot, runs),
    ),
)
