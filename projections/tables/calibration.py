"""Judges against people's labels: how well they agree, and the score without the judges' bias."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from evalledger.projections.analyses.calibration import REGRADED, Calibration
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query
from evalledger.projections.scoring.items import weight_of
from evalledger.projections.state.labels import read_labelling
from evalledger.projections.statistics.calibration import kappa
from evalledger.projections.statistics.intervals import difference_range
from evalledger.projections.statistics.means import PASS_FAIL, summarize
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.layout import Layout, cell, names

# By whether people and the judges pass an episode.
_CONFUSION = {
    (True, True): Column("both_pass", "integer", "Pass/fail: people and the judges pass it."),
    (False, True): Column("false_pass", "integer", "Pass/fail: only the judges pass it."),
    (True, False): Column("false_fail", "integer", "Pass/fail: only people pass it."),
    (False, False): Column("both_fail", "integer", "Pass/fail: both fail it."),
    None: Column("tied", "integer", "Pass/fail: the people or the judges have no majority."),
}


def _calibration(query: Query) -> Iterator[Row]:
    for run in (run for run in query.subjects_runs if run.counts):
        labelling = read_labelling(query.snapshot, run.id)
        misread = {m for id in run.replaces for m in read_labelling(query.snapshot, id).metrics}
        if not (metrics := labelling.metrics | misread):
            continue
        scored = query.measured(run)
        for metric in (metric for metric in scored.context.metrics if metric in metrics):
            row = _row(Calibration(scored, metric, labelling))
            if metric not in labelling.metrics:
                row["reason"] = "its labels are of an import that was corrected since: label again"
            yield row


def _row(found: Calibration) -> Row:
    corrected = found.corrected
    return {
        **c.about(found.scored.context),
        **c.drawn(found.scored.context, weighted=True),
        **c.estimated(corrected.estimate, "corrected"),
        **_agreement(found),
        **_confusion(found),
        "metric": found.metric,
        "labels": len(found.human),
        "people": len({label.person for label in found.counted}),
        "judged": found.figure.estimate.value,
        "worst": corrected.worst,
        "best": corrected.best,
        "judge_weight": corrected.judge_weight,
        "draws": len(found.labelling.draws),
        "skipped": found.skipped,
        "coverage": len(found.answered) / len(found.asked) if found.asked else None,
    }


def _agreement(found: Calibration) -> Row:
    pairs = [(found.measured[number], label) for number, label in found.human.items()]
    items = list(grouped((each.episode.plan.item, (each, y)) for each, y in pairs).values())
    plans = [each.episode.plan for each, _ in pairs]
    units = [(plan.cluster, None if plan.cluster else plan.item) for plan in plans]
    agreed = kappa([y for _, y in pairs], [each.score for each, _ in pairs], units)
    weights = [weight_of(item[0][0].episode.plan) for item in items]
    bias = summarize(
        [(1.0, [[each.score - y for each, y in item] for item in items])],
        found.bounds and difference_range(found.bounds),
        [[item[0][0].episode.plan.cluster for item in items]],
        [weights],
    ).estimate()
    notes = [agreed.reason if pairs and agreed.value is None else None, *_notes(found)]
    return {
        "human": fmean([fmean(y for _, y in item) for item in items], weights) if items else None,
        "kappa": agreed.value,
        "kappa_low": agreed.low,
        "kappa_high": agreed.high,
        "kappa_method": agreed.method if pairs else None,
        "bias": bias.value,
        "bias_low": bias.low,
        "bias_high": bias.high,
        "notes": "; ".join(filter(None, notes)) or None,
    }


def _confusion(found: Calibration) -> Row:
    graded = [found.measured[number] for number in found.human]
    grades = {g.scores[found.metric] for each in graded for g in each.measurement.counted.values()}
    values = grades | {label.value for label in found.counted}
    if not (graded and found.bounds == PASS_FAIL and values <= {*PASS_FAIL}):
        return dict.fromkeys(column.name for column in _CONFUSION.values())
    pairs = zip(found.human.values(), (each.score for each in graded), strict=True)
    counts = Counter(None if 0.5 in (y, f) else (y > 0.5, f > 0.5) for y, f in pairs)
    return {column.name: counts[case] for case, column in _CONFUSION.items()}


def _notes(found: Calibration) -> Iterator[str]:
    if unused := len(found.given) - len(found.counted):
        yield f"labels left out, since their answer has no score on their scale: {unused:,}"
    if len(found.labelling.draws) > 1:
        yield f"the last of {len(found.labelling.draws)} draws counts"
    if found.corrected.estimate.value is None:
        if found.regraded and found.human:
            yield REGRADED
        return
    if outside := len(found.human) - len(found.answered):
        yield f"labels that are not from the draw, and count for agreement only: {outside:,}"
    if found.skipped and found.corrected.estimate.low is not None:
        yield f"the interval allows for any value of the skipped labels: {found.skipped:,}"
    if found.labels_alone:
        yield f"the corrected score rests on the labels alone, since {found.labels_alone}"
    if gaps := found.figure.gaps:
        yield f"like the score, the corrected score leaves out episodes that have none: {gaps:,}"


def _matrix(row: Row) -> str | None:
    if row["both_pass"] is None:
        return None
    return (
        f"of {row['both_pass'] + row['false_fail']:,} that people pass, the judges fail "
        f"{row['false_fail']:,}; of {row['both_fail'] + row['false_pass']:,} that people fail, "
        f"the judges pass {row['false_pass']:,}"
    ) + (f"; {row['tied']:,} have no majority" if row["tied"] else "")


def _bounds(row: Row) -> str | None:
    if not row["skipped"] or row["worst"] is None:
        return None
    return f"skipped labels leave it between {cell(row['worst'])} and {cell(row['best'])}"


def _limits(name: str) -> tuple[Column, Column]:
    return (
        Column(f"{name}_low", "number", f"The lower end of the 95% interval of `{name}`."),
        Column(f"{name}_high", "number", f"The upper end of the 95% interval of `{name}`."),
    )


CALIBRATION = Table(
    "calibration",
    "One row per run and metric that has a draw or people's labels.",
    (
        *c.OF_METRIC,
        c.RULES,
        c.DATE,
        Column("labels", "integer", "Episodes with a label and a score. Agreement is over these."),
        Column("people", "integer", "How many people gave those labels."),
        Column("judged", "number", "The run's score, over all its items."),
        Column(
            "human", "number", "The mean label of the labelled items, by their own weights alone."
        ),
        Column("corrected", "number", "An estimate of the score if people graded every item."),
        *c.INTERVAL,
        Column("n", "integer", "Drawn items with a label. The corrected score is from these."),
        Column("skipped", "integer", "Drawn episodes with a score and no label."),
        Column("coverage", "number", "The share of drawn episodes with a score that have a label."),
        Column(
            "worst", "number", "`corrected` with each skipped label at the bottom of the range."
        ),
        Column("best", "number", "`corrected` with each skipped label at the top of the range."),
        Column("judge_weight", "number", "PPI++'s λ. At 0, the labels alone decide."),
        Column("draws", "integer", "How many draws the run has. The last counts."),
        Column("kappa", "number", "Agreement beyond chance: 1 is perfect, and 0 is none."),
        *_limits("kappa"),
        Column("kappa_method", "text", "Cohen's for pass/fail, and else quadratically weighted."),
        Column("bias", "number", "The judges' score less people's, on the labelled items."),
        *_limits("bias"),
        *_CONFUSION.values(),
        *c.HOW,
        Column("notes", "text", "What else a reader should know."),
        *c.LABELS,
        c.DRAWN,
    ),
    _calibration,
    key=["run", "metric", "rules"],
    layout=Layout(
        names(
            "run, subject, battery, metric, rules, labels, judged, human, corrected, "
            "95% interval, kappa, bias"
        ),
        shared=["battery", "metric", "rules"],
        notes=lambda row: (
            row["reason"],
            _matrix(row),
            _bounds(row),
            *(row["notes"] or "").split("; "),
        ),
        keys=["subject", "run", "metric"],
    ),
    publishable=Publishable(
        "corrected, ci_low, ci_high, n, skipped, coverage, worst, best, draws, labels, people, "
        "judged, human, kappa, kappa_low, kappa_high, bias, bias_low, bias_high, both_pass, "
        "false_pass, false_fail, both_fail, tied"
    ),
)
