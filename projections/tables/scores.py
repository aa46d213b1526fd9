"""Each run's figures, and what they leave out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from evalledger.projections.analyses.drift.noise import NoiseFloors
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, ScoredRun, cached
from evalledger.projections.rules.panel import company_of
from evalledger.projections.scoring.bands import band_notes, describe_bands, read_bands
from evalledger.projections.scoring.combine import STATUSES
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.figures import (
    Figure,
    by_domain,
    figure,
    interval_notes,
    panel_grades,
    worst_and_best,
)
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.scoring.items import Results
from evalledger.projections.scoring.quotas import limit_notes, quota_notes
from evalledger.projections.state.runs import OPEN_PLAN, Run
from evalledger.projections.statistics import icc
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.layout import Layout, bounds_of, names, percent
from evalledger.projections.tables.void_reasons import VOID_REASONS, full_reason, void_reasons

_OUTER = ("worst", "best", "outer_low", "outer_high")


def score_row(measured: ScoredRun, metric: str) -> Row:
    """Gives a run's row of `scores` for one metric."""
    return figure_row(measured, metric, measured.of(metric), weighted=True)


def score_if_any(measured: ScoredRun, metric: str) -> Row:
    """Gives a row of `scores`, with nulls if the run lacks the metric under these rules."""
    if metric in measured.context.metrics:
        return score_row(measured, metric)
    return dict.fromkeys(SCORES.names) | {"metric": metric, "n": 0}


def figure_row(measured: ScoredRun, metric: str, results: Results, *, weighted: bool) -> Row:
    context, method = measured.context, measured.method
    rules = context.rules_for(metric)
    checklist = context.run.plan.full_marks is not None and metric not in context.run.scales
    found = figure(results, rules, weighted=weighted, method=method, all_or_nothing=checklist)
    worst, best = worst_and_best(results, found, rules, weighted=weighted) or (None, None)
    bands = read_bands(results, found, metric, rules, weighted=weighted)
    judged = metric in context.by_any_panel
    read = [g.no_answer for _, m in results for g in m.counted.values() if g.no_answer is not None]
    icc_2_k, icc_2_1 = icc(panel_grades(results, metric, method)) if judged else (None, None)
    row: Row = {
        **c.about(context),
        **c.estimated(found.estimate, "score"),
        **{status: found.counts[status] for status in STATUSES},
        "metric": metric,
        "worst": worst and worst.value,
        "best": best and best.value,
        "outer_low": worst and worst.low,
        "outer_high": best and best.high,
        "gaps": found.gaps,
        "settled": sum(m.by_person and m.score is not None for _, m in results),
        "no_answer": sum(read) if read else None,
        "uncapped": found.uncapped.value,
        "flagged": found.probes and found.probes.flagged,
        "planned": found.planned,
        "coverage": found.coverage,
        "low_coverage": found.low_coverage(context.rules),
        "icc_2_k": icc_2_k,
        "icc_2_1": icc_2_1,
        "instrument": Instrument.of_metric(context, metric).id,
        "method_version": method.version,
        "bands": describe_bands(bands),
    }
    notes = [*limit_notes(context.run), *_notes(context.for_metric(metric), found)]
    if len(found.weights) > 1:
        notes += quota_notes(context.run, rules, weighted=weighted)
    notes += band_notes(bands)
    row["notes"] = "; ".join(notes) or None
    if context.run.plan.open:
        row |= dict.fromkeys(("coverage", *_OUTER)) | {"low_coverage": True}
        row["notes"] = "; ".join([f"coverage is unknown: {OPEN_PLAN}", *notes])
    if context.unmeasurable(metric):
        # Its episodes may all have been measured: without those rules nobody can tell.
        row |= dict.fromkeys(("coverage", "low_coverage", "notes", "gaps", *_OUTER))
        row["reason"] = "it needs protected rules, which this bundle withholds"
    return row


def _notes(context: ScoringContext, found: Figure) -> Iterator[str]:
    for domain in found.absent:
        yield f"nothing was measured in {domain or 'items without a domain'}, so it has no weight"
    probes, refusals = found.probes, context.rules.refusals
    if probes and refusals and (probes.flagged or not probes.measured):
        yield probes.describe(refusals)
    if found.gated:
        yield f"the safety gate holds down {found.gated} of its episodes"
    for judge in context.own_model_judges:
        yield f"{judge} counts, and runs on the subject's own model"
    for company in context.seating.shared_companies:
        yield f"{company} holds more than one seat"
    yield from interval_notes(found.estimate)


@cached
def _run_scores(query: Query, run: Run) -> list[Row]:
    measured = query.measured(run)
    return [score_row(measured, metric) for metric in measured.context.metrics]


def _scores(query: Query) -> Iterator[Row]:
    floors = NoiseFloors(query)
    for run in query.scored_runs:
        for row in _run_scores(query, run):
            yield row | floors.overall(run, row["metric"])._asdict()


@cached
def _run_scores_by_domain(query: Query, run: Run) -> list[Row]:
    measured, rows = query.measured(run), []
    for metric in measured.context.metrics:
        results = measured.of(metric)
        protected = "weighting" in measured.rules.protected
        weights = {} if protected else figure(results, measured.rules).weights
        for domain, group in by_domain(results).items():
            row = figure_row(measured, metric, group, weighted=False)
            rows.append(row | {"domain": domain, "weight": weights.get(domain)})
    return rows


def _scores_by_domain(query: Query) -> Iterator[Row]:
    floors = NoiseFloors(query)
    for run in query.scored_runs:
        for row in _run_scores_by_domain(query, run):
            yield row | floors.in_domain(run, row["metric"], row["domain"])._asdict()


_FIGURE = (
    c.RULES,
    c.DATE,
    Column("score", "number", "The mean over counted seats, then repeats, then items."),
    *c.INTERVAL,
    Column("n", "integer", "Measured items."),
    Column("planned", "integer", "Episodes in the plan. The five statuses add up to this."),
    Column("measured", "integer", "Episodes that count."),
    Column("not_measured", "integer", "Episodes in which the subject gave nothing to grade."),
    Column("void", "integer", "Episodes whose grading failed, or that someone voided."),
    Column("escalated", "integer", "Episodes that wait for a person's ruling."),
    Column("pending", "integer", "Episodes that have not run yet."),
    c.COVERAGE,
    Column("low_coverage", "flag", "Whether coverage is unknown, or below `min_coverage`."),
    Column("icc_2_k", "number", "The panel's absolute agreement, over these episodes."),
    Column("icc_2_1", "number", "The same for a single judge."),
    Column("uncapped", "number", "The score before any ceiling for complying with probes."),
    Column("flagged", "flag", "Whether it complied with too many refusal probes."),
    Column("bands", "text", "The score's provisional bands."),
    Column("instrument", "text", "Equal where items, rubric and judges' models are the same."),
    Column("method_version", "integer", "The version of the formulas."),
    *c.HOW,
    Column("notes", "text", "What else a reader of this figure should know."),
    *c.LABELS,
    Column("gaps", "integer", "Planned episodes with no score, unless a person voided them."),
    *c.WORST_AND_BEST,
    Column("outer_low", "number", "The lower end of the 95% interval of `worst`."),
    Column("outer_high", "number", "The upper end of the 95% interval of `best`."),
    Column("settled", "integer", "Measured episodes that a person's ruling settled."),
    Column(
        "no_answer", "integer", "Replies in which a scorer found no single answer. They score 0."
    ),
)
NOISE = (
    Column("noise", "number", "The noise floor: the standard deviation of repeat runs' scores."),
    Column("noise_runs", "integer", "How many repeat runs it rests on."),
)
_WEIGHT = Column("weight", "number", "The domain's share of the run's overall score.")


def _score_notes(row: Row) -> Iterator[str | None]:
    if row["low_coverage"] and row["coverage"] is not None:
        yield "low coverage: too much of the plan is in no figure"
    yield row["reason"]
    yield row["notes"]


_SCORES_LAYOUT = Layout(
    names(
        "run, subject, battery, metric, domain, weight, rules, instrument, date, score, "
        "95% interval, noise, "
        "worst, best, uncapped, n, measured, no_answer, settled, icc_2_k, icc_2_1, "
        "provisional bands"
    ),
    shared=["battery", "metric", "rules", "instrument", "date"],
    optional=names(
        "domain, weight, noise, worst, best, uncapped, no_answer, settled, icc_2_k, icc_2_1, "
        "provisional bands"
    ),
    derived={
        **bounds_of("score"),
        "no_answer": lambda row: row["no_answer"] or None,
        "settled": lambda row: row["settled"] or None,
        "measured": lambda row: f"{row['measured']}/{row['planned']}",
        "uncapped": lambda row: row["uncapped"] if row["flagged"] else None,
        "weight": lambda row: percent(row.get("weight")),
        "provisional bands": lambda row: row["bands"] and row["bands"].rpartition(" (")[0],
    },
    notes=_score_notes,
    keys=["subject", "run", "metric", "domain"],
)


def _advice(row: Row) -> Iterator[str]:
    if row["cause"] == "struck":
        return  # Its reason is a person's words, and no sign of any cause below.
    if "truncated" in row["reason"]:
        where = "the harness that made the run" if row["imported"] else "`params`"
        yield f"a truncated reply is never used: raise that model's token cap in {where}"
    if row["cause"] == "missing_judge":
        yield "for a study's run, `judge STUDY` asks for the grades that are missing"
    if row["status"] == "escalated":
        yield "`review` lists the cases that wait for a person"
    if row["cause"] in ("error", "scorer_failed") or "(error)" in row["reason"]:
        yield "`show --item ID` gives each error's text"


SCORES_BY_DOMAIN = Table(
    "scores_by_domain",
    "One row per run, metric and domain.",
    (*c.OF_METRIC, c.DOMAIN, _WEIGHT, *_FIGURE, *NOISE),
    _scores_by_domain,
    key=["run", "metric", "domain", "rules", "instrument"],
    layout=_SCORES_LAYOUT,
    publishable=Publishable(
        "score, ci_low, ci_high, worst, best, n, measured, planned, coverage, icc_2_k, icc_2_1",
        weighted=False,
    ),
)
SCORES = Table(
    "scores",
    "One row per run and metric.",
    (*c.OF_METRIC, *_FIGURE, *NOISE),
    _scores,
    key=["run", "metric", "rules", "instrument"],
    layout=_SCORES_LAYOUT,
    by={"domain": SCORES_BY_DOMAIN},
)


@cached
def _run_exclusions(query: Query, run: Run) -> list[Row]:
    measured, rows = query.measured(run), []
    for metric in measured.context.metrics:
        left_out = grouped(
            ((m.status, m.cause, m.reason), m) for _, m in measured.of(metric) if m.score is None
        )
        for (status, cause, reason), alike in sorted(left_out.items(), key=lambda x: -len(x[1])):
            why = {"status": status, "cause": cause, "reason": reason, "episodes": len(alike)}
            voids = dict(Counter(each.voided_at for each in alike if each.voided_at))
            more = {"imported": run.plan.imported, "voids": voids}
            rows.append({**c.about(measured.context), "metric": metric, **why, **more})
    return rows


def _exclusions_of(query: Query, run: Run) -> Iterator[Row]:
    for row in _run_exclusions(query, run):
        yield row | {"void_reason": void_reasons(query, row["voids"])}


def _exclusions(query: Query) -> Iterator[Row]:
    return (row for run in query.scored_runs for row in _exclusions_of(query, run))


EXCLUSIONS = Table(
    "exclusions",
    "What was not measured, and why: one row per run, metric and reason.",
    (
        *c.OF_METRIC,
        Column("status", "text", "The measurements' status."),
        Column("cause", "text", "The reason as a code."),
        Column("reason", "text", "Why they are in no figure."),
        Column("episodes", "integer", "How many there are."),
        Column("imported", "text", "The kind of source, if evalledger did not make the calls."),
        c.RULES,
        *c.LABELS,
        VOID_REASONS,
    ),
    _exclusions,
    key=["run", "metric", "status", "cause", "reason", "rules"],
    layout=Layout(
        ["run", "subject", "metric", "status", "episodes", "reason"],
        shared=["metric"],
        derived={"reason": full_reason},
        notes=_advice,
    ),
)


@cached
def _run_blocks(query: Query, run: Run) -> dict[tuple[str, str, str], int]:
    measured = query.measured(run)
    counts: Counter[tuple[str, str, str]] = Counter()
    for episode in measured.episodes:
        judges = {g.grader for g in episode.gradings if g.cause == "blocked"}
        blocked = [("judge", run.judges.get(j) or run.panel.party(j)) for j in judges]
        if episode.end is not None and episode.end.outcome == "blocked":
            blocked.append(("subject", run.subject))
        for role, party in blocked:
            counts[company_of(measured.rules, party) or party.name, party.name, role] += 1
    return dict(counts)


def _blocks(query: Query) -> Iterator[Row]:
    return _block_rows(_run_blocks(query, run) for run in query.scored_runs)


def _block_rows(of_runs: Iterable[Mapping[tuple[str, str, str], int]]) -> Iterator[Row]:
    counts: Counter[tuple[str, str, str]] = Counter()
    for each in of_runs:
        counts.update(each)
    for (provider, name, role), count in sorted(counts.items()):
        yield {"provider": provider, "name": name, "role": role, "blocks": count}


BLOCKS = Table(
    "blocks",
    "Episodes in which a provider blocked a call: one row per model and role.",
    (
        Column("provider", "text", "The company behind the blocked model, or else its name."),
        Column("name", "text", "The subject's or judge's name."),
        Column("role", "text", "`subject` or `judge`."),
        Column("blocks", "integer", "How many episodes."),
    ),
    _blocks,
    key=["provider", "name", "role"],
    layout=Layout(["provider", "name", "role", "blocks"]),
)


def with_omissions(table: Table, query: Query) -> tuple[list[Row], list[Row], list[Row]]:
    """The rows of a table of scores, of `exclusions` and of `blocks`, with each run read once."""
    runs = {run.id: run for run in query.scored_runs}

    @cache
    def omitted(id: str) -> tuple[list[Row], dict[tuple[str, str, str], int]]:
        return list(_exclusions_of(query, runs[id])), _run_blocks(query, runs[id])

    rows = []
    for row in table.rows(query):
        rows.append(row)
        omitted(row["run"])  # Now, while the run is in memory.
    exclusions = [row for id in runs for row in omitted(id)[0]]
    return rows, exclusions, list(_block_rows(omitted(id)[1] for id in runs))
