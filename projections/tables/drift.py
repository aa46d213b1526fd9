"""Each run against its baseline."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from evalledger.projections.analyses.drift import verdicts
from evalledger.projections.analyses.drift.baselines import Period
from evalledger.projections.analyses.drift.histories import (
    PARTIAL_HISTORY,
    Assessed,
    History,
    read_history,
)
from evalledger.projections.analyses.drift.series import Step, in_order, read_series
from evalledger.projections.analyses.drift.verdicts import DriftResult
from evalledger.projections.analyses.pairs import absent_prompts
from evalledger.projections.query import Query, cached
from evalledger.projections.state.runs import Run
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.layout import Layout, bounds_of, names


def _about(step: Step, metric: str) -> Row:
    plan = step.run.plan
    resets, before = [*step.resets.values()], step.previous
    if before and metric in before.metrics and not resets:
        regraded = before.grader_of(metric) != step.run.grader_of(metric)
        resets += ["another grader, which has a baseline of its own"] if regraded else []
    return c.about(step.context) | {
        "label": plan.label,
        "model": plan.subject.model,
        "harness": plan.harness,
        "temperature": plan.temperature,
        "change": "; ".join(step.changes.values()) or None,
        "reset": "; ".join(resets) or None,
    }


def _found(period: Period, finding: DriftResult) -> Row:
    contrast, change, margin = finding.contrast, finding.change, period.margin
    compared = contrast if contrast and contrast.n and finding.verdict != "baseline" else None
    method = "run and item tests" if period.paired else "run test"
    row: Row = dict.fromkeys(("ci_low", "ci_high", "detectable", "more_runs", "detectable_then"))
    if change and compared:
        row |= {"ci_low": change.delta - change.reach(), "ci_high": change.delta + change.reach()}
    if change and margin is not None:
        wanted = change.runs_wanted(margin, finding.tests)
        row |= {
            "detectable": change.detectable(margin, finding.tests),
            "more_runs": wanted - change.runs,
            "detectable_then": change._replace(runs=wanted).detectable(margin, finding.tests),
        }
    elif len(finding.baseline) < period.rules.baseline_runs:
        row["more_runs"] = period.rules.baseline_runs - len(finding.baseline)
    return row | {
        "verdict": finding.verdict,
        "score": finding.scored.score,
        "worst": finding.scored.worst,
        "best": finding.scored.best,
        "baseline": fmean(finding.baseline) if finding.baseline else None,
        "baseline_runs": len(finding.baseline),
        "delta": compared.delta if compared else None,
        "n": compared.n if compared else len(finding.scored.items),
        "noise": change.noise if change else None,
        "spread": contrast.spread if contrast else None,
        "p": finding.p,
        "method": method if change else None,
        "signal": finding.signal,
        "reason": "; ".join(finding.reasons) or None,
    }


def _alarm(each: Assessed) -> Row:
    alarm = each.alarm
    return {
        "alarm": None if each.observation.unfit == PARTIAL_HISTORY else alarm is not None,
        "alarm_since": alarm and alarm.since.id,
        "alarm_delta": alarm and alarm.delta,
        "evidence": each.e_value,
    }


def _findings(history: History, *, by_domain: bool) -> Iterator[Row]:
    """The columns that rest on episodes."""
    for each in history.assessed:
        period = each.period
        which = {"run": each.run.id, "metric": period.metric, "margin": period.margin}
        if by_domain:
            for rank, (domain, finding) in enumerate(each.domains.items(), 1):
                place = {"domain": domain, "rank": None if finding.signal is None else rank}
                yield which | _found(period, finding) | place
        else:
            continuity = verdicts.continuity_of(period, each.observation)
            found = _found(period, each.overall) | _alarm(each)
            yield which | found | {"continuity": continuity, "advice": each.advice}


@cached
def _read_findings(
    query: Query, selected: Sequence[Run], steps: Sequence[Step], *, by_domain: bool
) -> list[Row]:
    return list(_findings(read_history(query, selected, steps), by_domain=by_domain))


def _rows(steps: Sequence[Step], findings: Iterable[Row]) -> Iterator[Row]:
    """Any run of a series can bear on the baseline or the alarm of another."""
    by_id = {step.run.id: step for step in steps}
    series = {c.RESTS_ON: tuple(by_id)}
    return (_about(by_id[row["run"]], row["metric"]) | series | row for row in findings)


def drift_rows(query: Query, *, by_domain: bool = False) -> Iterator[Row]:
    """Gives the rows of `drift`, or of `drift_by_domain`."""
    selected = in_order(query.runs)
    for key, steps in read_series(query, selected):
        bare = [step.without_reasons() for step in steps]
        yield from _rows(steps, _read_findings(query, selected[key], bare, by_domain=by_domain))


def history_rows(histories: Iterable[History], *, by_domain: bool) -> Iterator[Row]:
    """Gives the same, of histories that are already read."""
    for history in histories:
        yield from _rows(history.steps, _findings(history, by_domain=by_domain))


def _lacks(query: Query, runs: Sequence[Run]) -> Iterator[str]:
    bundle = query.snapshot.bundle
    if {run.id for run in runs}.intersection((bundle and bundle.manifest.partial_history) or ()):
        yield "the subject's other runs, which this bundle hides"
    yield from absent_prompts(query.snapshot, runs)


_PUBLISHED = (
    "delta, ci_low, ci_high, verdict, score, worst, best, baseline, baseline_runs, n, noise, p, "
    "margin, detectable"
)
_WHICH = (c.SUBJECT, c.BATTERY, c.METRIC, c.RUN, c.DATE)
_FOUND = (
    Column("verdict", "text", "`baseline`, `stable`, `drift` or `inconclusive`."),
    Column("score", "number", "The run's score, before any ceiling."),
    *c.WORST_AND_BEST,
    Column("baseline", "number", "The mean of the baseline runs' scores."),
    Column("baseline_runs", "integer", "How many runs that is."),
    Column("delta", "number", "The run minus its baseline; in a frozen exam, on shared items."),
    *c.INTERVAL,
    Column("n", "integer", "Items compared or, without a comparison, measured."),
    Column("noise", "number", "The noise floor: `spread`, but no less than a score can resolve."),
    Column("spread", "number", "The standard deviation of the baseline runs, as measured."),
    Column("signal", "number", "The size of `delta` over `noise`."),
    Column("p", "number", "The larger p of the tests; for domains, after Holm's correction."),
    Column("margin", "number", "The smallest change that matters."),
    Column("detectable", "number", "The change that would be called drift four times in five."),
    Column("more_runs", "integer", "How many more baseline runs are worth making."),
    Column("detectable_then", "number", "`detectable` with those runs, at the same noise."),
    Column("change", "text", "What changed in the substrate since the run before."),
    Column("reset", "text", "Why a new baseline starts at this run."),
)
_REST = (
    Column("label", "text", "The source's own name for an imported run."),
    Column("model", "text", "The model that the subject ran on."),
    Column("harness", "text", "Its declared harness."),
    Column("temperature", "number", "Its temperature, as sent or declared."),
    c.RULES,
    Column("method", "text", "Which tests a change has to pass."),
    Column("reason", "text", "Why there is no verdict either way, and what weakens one."),
    *c.LABELS,
)


def _drift_notes(row: Row) -> Iterator[str | None]:
    yield row["reset"] and f"new baseline: {row['reset']}"
    yield None if row["change"] in (None, row["reset"]) else f"changed: {row['change']}"
    if row.get("alarm"):
        yield f"alarm: the score changed by {row['alarm_delta']:+.3g} at run {row['alarm_since']}"
    yield row["reason"]
    yield row.get("advice")
    if row["verdict"] == "inconclusive" and row["more_runs"] and row["detectable_then"]:
        yield f"more runs would help: raise `baseline_runs` by {row['more_runs']}"


_LAYOUT = Layout(
    names(
        "run, label, subject, battery, metric, rules, date, domain, rank, verdict, alarm, "
        "score, worst, best, delta, 95% interval, n, noise, margin, detectable, "
        "continuity, event"
    ),
    shared=["subject", "battery", "metric", "rules", "margin"],
    optional=["label", "domain", "rank", "alarm", "worst", "best", "continuity", "event"],
    derived={
        **bounds_of("score"),
        "alarm": lambda row: row.get("alarm") or None,
        "event": lambda row: "reset" if row["reset"] else row["change"] and "baseline kept",
    },
    notes=_drift_notes,
    keys=["run", "metric", "domain"],
)

DRIFT_BY_DOMAIN = Table(
    "drift_by_domain",
    "One row per finished run, metric and domain.",
    (
        *_WHICH,
        c.DOMAIN,
        Column("rank", "integer", "The domain's place in its run by `signal`, from 1."),
        *_FOUND,
        *_REST,
    ),
    lambda query: drift_rows(query, by_domain=True),
    key=["metric", "run", "domain", "rules"],
    layout=_LAYOUT,
    publishable=Publishable(_PUBLISHED, lacks=_lacks),
)
DRIFT = Table(
    "drift",
    "One row per finished run and metric.",
    (
        *_WHICH,
        *_FOUND,
        Column("alarm", "flag", "True from the run that raised the alarm until a reset."),
        Column("alarm_since", "text", "The run that the alarm dates the change to."),
        Column("alarm_delta", "number", "The change, as estimated when the alarm was raised."),
        Column("evidence", "number", "The e-value for a change, from the runs up to this one."),
        Column("continuity", "number", "How alike its profile is to the baseline's, -1 to 1."),
        Column("advice", "text", "What to try where noise is high."),
        *_REST,
    ),
    drift_rows,
    key=["metric", "run", "rules"],
    layout=_LAYOUT,
    by={"domain": DRIFT_BY_DOMAIN},
    publishable=Publishable(f"{_PUBLISHED}, alarm, alarm_since, alarm_delta", lacks=_lacks),
)
