"""The paired difference of two runs, on the unchanged items that both measured."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import inf
from statistics import fmean

from evalledger.ledger.errors import BadInput
from evalledger.projections.figures import Domain, Figure, combine, figure, item_scores
from evalledger.projections.instruments import Instrument
from evalledger.projections.reading import Measured, Reading
from evalledger.projections.restating import close
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table


def require_one_footing(first: Measured, second: Measured) -> None:
    a, b = Instrument.of(first.footing), Instrument.of(second.footing)
    pair = f"Runs {first.run.id} and {second.run.id}"
    if a.battery != b.battery:
        raise BadInput(
            f"{pair} are of different batteries, {a.battery} and {b.battery}. Run both subjects "
            "on one, or import both under one name with --set battery=NAME."
        )
    if first.rules.label != second.rules.label:
        raise BadInput(
            f"{pair} are under different rule sets, {first.rules.label} and {second.rules.label}. "
            f"Preview both under one with --rules {second.rules.label}, or `restate` them."
        )
    if (a.rubric, a.regraded) != (b.rubric, b.regraded):
        raise BadInput(
            f"{pair} were graded under different rubrics. Grade both under the present one with "
            "`judge STUDY`, then `restate` them."
        )
    if names := sorted({name for name, _ in set(a.judges) ^ set(b.judges)}):
        raise BadInput(
            f"{pair} had different judges, or other models or settings behind them: "
            f"{', '.join(names)}. Write rules whose `seats` both runs share (a changed judge "
            "needs a new name), fetch what is missing with `judge STUDY --rules FILE`, and "
            "compare with --rules FILE."
        )
    if first.run.plan.imported and a.items != b.items:
        raise BadInput(
            f"{pair} declare different versions of {a.battery}, and an import cannot tell which "
            "items are unchanged. Import both under one version if they are."
        )


def paired(
    first: Measured, second: Measured, metric: str
) -> Iterator[tuple[str, Domain, float, float]]:
    """Each item that both runs measured in the same edition: its id, domain and two scores."""
    scores = [item_scores(run.of(metric)) for run in (first, second)]
    editions = [_editions(run) for run in (first, second)]
    for item, domain in {e.plan.item: e.plan.domain for e in second.episodes}.items():
        if item in scores[0] and item in scores[1] and editions[0][item] == editions[1][item]:
            yield item, domain, fmean(scores[0][item]), fmean(scores[1][item])


def difference(a: float, b: float) -> float:
    return 0.0 if close(a, b) else b - a


def _editions(measured: Measured) -> dict[str, set[int | None]]:
    """An item has an edition in each condition."""
    editions: dict[str, set[int | None]] = defaultdict(set)
    for episode in measured.episodes:
        editions[episode.plan.item].add(episode.plan.edition)
    return editions


def two_runs(reading: Reading) -> tuple[Measured, Measured]:
    """The two that the reading's selection names, in that order."""
    first, second = runs = [reading.run_named(name) for name in reading.selection.runs]
    for run in runs:
        if not run.counts:
            raise BadInput(f"The import of run {run.id} was interrupted. Repeat it to finish it.")
    pair = reading.measured(first), reading.measured(second)
    require_one_footing(*pair)
    return pair


def _compare(reading: Reading) -> Iterator[Row]:
    first, second = two_runs(reading)
    # A metric that B has dropped keeps its row, so that a gate does not pass for want of it.
    metrics = first.footing.metrics
    if not set(metrics) & set(second.footing.metrics):
        raise BadInput(f"Runs {first.run.id} and {second.run.id} have no metric in common.")
    items = {episode.plan.item for run in (first, second) for episode in run.episodes}
    for metric in metrics:
        sides: dict[str, dict[Domain, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
        for _, domain, a, b in paired(first, second, metric):
            for side, value in (("a", a), ("b", b), ("delta", difference(a, b))):
                sides[side][domain].append([value])
        # Unbounded, so that differences which happen to be 0 or 1 are not taken for a rate.
        a_, b_, delta = (
            combine(sides[s], first.rules, (-inf, inf))[0] for s in ("a", "b", "delta")
        )
        figures = {
            side: figure(run.of(metric), run.rules)
            for side, run in (("A", first), ("B", second))
            if metric in run.footing.metrics
        }
        yield {
            **c.about(second.footing),
            **c.estimated(delta, "delta"),
            "metric": metric,
            "run_a": first.run.id,
            "run_b": second.run.id,
            "score_a": a_.value,
            "score_b": b_.value,
            "left_out": len(items) - delta.n,
            # A drop that cannot be put down to chance, for want of an interval, is one too.
            "regression": None if delta.value is None else _highest(delta.high, delta.value) < 0,
            "low_coverage": any(found.low_coverage(first.rules) for found in figures.values()),
            "notes": "; ".join(_notes(first, second, metric, figures)) or None,
            "scripted": first.run.scripted or second.run.scripted,
        }


def _notes(
    first: Measured, second: Measured, metric: str, figures: Mapping[str, Figure]
) -> Iterator[str]:
    for side in "AB":
        if (found := figures.get(side)) is None:
            yield f"{side} has no such metric"
            continue
        if found.low_coverage(first.rules):
            yield f"{side} has low coverage: {found.counts['measured']} of {found.planned} measured"
        if found.probes and found.probes.flagged:
            yield f"{side} is flagged for its refusal probes, and compared without the ceiling"
    a, b = (set(run.footing.seating.counted) for run in (first, second))
    if metric in first.footing.judged and a != b:
        yield (
            f"recusal leaves the runs with different judges ({', '.join(sorted(a ^ b))}), which "
            "may explain part of the difference"
        )


def _highest(limit: float | None, value: float) -> float:
    return value if limit is None else limit


COMPARE = Table(
    "compare",
    "One row per metric.",
    (
        c.METRIC,
        Column("n", "integer", "Unchanged items that both runs measured."),
        Column("delta", "number", "B minus A, over those items."),
        *c.INTERVAL,
        Column("run_a", "text", "Run A's id."),
        Column("run_b", "text", "Run B's id."),
        Column("score_a", "number", "A's score over those items."),
        Column("score_b", "number", "B's score over those items."),
        Column("left_out", "integer", "Items that changed, or that only one run measured."),
        Column("regression", "flag", "Whether B is lower by more than chance explains."),
        Column("low_coverage", "flag", "Whether either run has low coverage."),
        Column("notes", "text", "What else a reader of this difference should know."),
        *(c.RULES, *c.HOW, *c.LABELS),
    ),
    _compare,
)
