"""Checks on each instrument, over every run made with it under one rule set."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.projections.analyses.diagnostics import panels
from evalledger.projections.analyses.diagnostics.data import Diagnosis, DiagnosticData, read_data
from evalledger.projections.analyses.diagnostics.items import item_rest
from evalledger.projections.analyses.diagnostics.judges import JudgeGrades
from evalledger.projections.analyses.diagnostics.structure import Variables, retest
from evalledger.projections.query import Query, require_metrics
from evalledger.projections.state.runs import require_known
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.layout import names

# Each check's title, and the heading of its targets.
CHECKS = {
    "severity": ("Severity against the other judges", "judge"),
    "own_company": ("Favour to its own company, net of severity", "judge"),
    "length": ("Deviation from the other judges by response length", "judge"),
    "failure_rate": ("Episodes left without a valid grade", "judge"),
    "disagreement": ("Items with the most disagreement", "item"),
    "panel_size": ("Agreement expected from other panels", "panel"),
    "retest": ("Reliability on re-administration", "subject"),
    "item_rest": ("Each item's correlation with the rest", "item"),
    "correlation": ("Correlations", "between"),
    "factors": ("Factors", "among"),
    "reference": ("Agreement with the reference", "judge"),
}
_EVIDENCE = {
    "consistency": "consistency with {}, not validity: it is not declared independent",
    "validity": "bears on validity: {} is declared to be independent human ratings",
}

Checks = dict[str, Callable[[], Iterable[Diagnosis]]]


class Reference(NamedTuple):
    """The judge that the others are compared with."""

    judge: str
    independent: bool = False


def diagnose(
    query: Query,
    metrics: Sequence[str] = (),
    checks: Sequence[str] = (),
    reference: Reference | None = None,
) -> Iterator[Row]:
    """Runs the checks on each instrument, and gives a row for each finding."""
    _require_known(query, metrics, checks, reference)
    for data in read_data(query, metrics):
        about = c.pooled(data.contexts) | {"instrument": data.instrument.id}
        for metric in (*data.cases, None):
            offered = _of_metric(data, metric, reference) if metric else _across_metrics(data)
            for check in CHECKS:
                if check in offered and (not checks or check in checks):
                    # Popped, so that what checks share is freed after the last of them.
                    for found in offered.pop(check)():
                        against = reference if check == "reference" else None
                        yield about | {"metric": metric, "check": check} | _row(found, against)


def _row(found: Diagnosis, reference: Reference | None) -> Row:
    row = c.estimated(found.estimate) | {
        "target": found.target,
        "statistic": found.statistic,
        "over": found.over,
        "method": found.estimate.method or None,
        "note": found.note,
        "evidence": None,
    }
    if reference:
        evidence = "validity" if reference.independent else "consistency"
        row |= {"evidence": evidence, "note": _EVIDENCE[evidence].format(reference.judge)}
    return row


def _of_metric(data: DiagnosticData, metric: str, reference: Reference | None) -> Checks:
    cases = data.cases[metric]
    judge_grades, domains = JudgeGrades(cases), cache(lambda: Variables.domains(cases))
    checks: Checks = {
        "retest": lambda: retest(cases),
        "item_rest": lambda: item_rest(cases),
        "correlation": lambda: domains().correlations(),
        "factors": lambda: domains().factors(data.seed),
    }
    if any(metric in context.run.judged for context in data.contexts):
        checks |= {
            "severity": judge_grades.severity,
            "own_company": judge_grades.own_company,
            "length": judge_grades.length,
            "failure_rate": judge_grades.failure_rate,
            "disagreement": lambda: panels.disagreement(cases, data.contexts[0].rules.bounds),
            "panel_size": lambda: panels.panel_size(cases, data.seed),
        }
        if reference:
            checks["reference"] = lambda: panels.against_reference(cases, reference.judge)
    return checks


def _across_metrics(data: DiagnosticData) -> Checks:
    """A total is left out, since it goes with its own parts by construction."""
    recorded = {metric for context in data.contexts for metric in context.run.plan.metrics}
    cases = {metric: group for metric, group in data.cases.items() if metric in recorded}
    if len(cases) < 2:
        return {}
    metrics = cache(lambda: Variables.metrics(cases))
    return {
        "correlation": lambda: metrics().correlations(),
        "factors": lambda: metrics().factors(data.seed),
    }


def _require_known(
    query: Query, metrics: Sequence[str], checks: Sequence[str], reference: Reference | None
) -> None:
    if unknown := set(checks) - set(CHECKS):
        name = min(unknown)
        raise BadInput(f"There is no check {name!r}. The checks are {', '.join(CHECKS)}.")
    if "reference" in checks and reference is None:
        raise BadInput("The check `reference` needs --reference JUDGE.")
    runs = [run for run in query.subjects_runs if run.counts]
    require_metrics(metrics, {m for run in runs for m in query.context(run).metrics})
    if reference is None:
        return
    name = reference.judge
    judges = {judge for run in runs for judge in run.panel.judges}
    require_known([name], judges, "No selected run has the judge")
    parties = [run.panel.judges[name] for run in runs if name in run.panel.judges]
    if reference.independent and any(party.api for party in parties):
        raise BadInput(
            f"{name} is a model that graded under this rubric, so it can show only consistency. "
            "--independent is for imported human ratings."
        )


DIAGNOSTICS = Table(
    "diagnostics",
    "One row per finding about an instrument.",
    (
        c.BATTERY,
        Column("metric", "text", "Null for a finding across metrics."),
        Column("check", "text", f"One of {', '.join(f'`{check}`' for check in CHECKS)}."),
        Column("target", "text", "The judge, item, subject, pair or panel size that it is about."),
        Column("statistic", "text", "What the value is."),
        Column("over", "text", "What it is taken over: `episodes`, `items` or `subjects`."),
        Column("value", "number", "Null where the data cannot say."),
        *c.INTERVAL,
        Column("n", "integer", "How many of those it rests on."),
        Column("note", "text", "What it means, in words."),
        Column("evidence", "text", "For a reference: `consistency` or `validity`."),
        c.RULES,
        *c.POOLED,
        *c.HOW,
        *c.LABELS,
    ),
    diagnose,
    key=names("metric, check, target, statistic, over, rules, instrument"),
)
