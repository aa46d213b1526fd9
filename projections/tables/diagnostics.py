"""Checks on each instrument, over every run made with it under one rule set."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.projections.diagnostics import panels
from evalledger.projections.diagnostics.judges import Bench
from evalledger.projections.diagnostics.sheets import Diagnosis, Sheet, read_sheets
from evalledger.projections.diagnostics.structure import Variables, retest
from evalledger.projections.footing import Footing
from evalledger.projections.history import nearest
from evalledger.projections.methods import PRESENT
from evalledger.projections.reading import Reading
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table

CHECKS = (
    *("severity", "own_company", "length", "failure_rate", "disagreement", "panel_size"),
    *("retest", "correlation", "factors", "reference"),
)
_EVIDENCE = {
    "consistency": "consistency with {}, not validity: it is not declared independent",
    "validity": "bears on validity: {} is declared to be independent human ratings",
}

Checks = dict[str, Callable[[], Iterable[Diagnosis]]]


class Reference(NamedTuple):
    judge: str
    independent: bool = False


def diagnose(
    reading: Reading,
    metrics: Sequence[str] = (),
    checks: Sequence[str] = (),
    reference: Reference | None = None,
) -> Iterator[Row]:
    _require_known(reading, metrics, checks, reference)
    for sheet in read_sheets(reading, metrics):
        runs = [footing.run for footing in sheet.footings]
        about = c.about(sheet.footings[0]) | {
            "instrument": sheet.instrument.id,
            "method_version": PRESENT.version,
            "date": max(run.date for run in runs),
            "runs": len(runs),
            "scripted": any(run.scripted for run in runs),
        }
        for metric in (*sheet.cases, None):
            offered = _of_metric(sheet, metric, reference) if metric else _across_metrics(sheet)
            for check in CHECKS:
                if check in offered and (not checks or check in checks):
                    for found in offered[check]():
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


def _of_metric(sheet: Sheet, metric: str, reference: Reference | None) -> Checks:
    cases = sheet.cases[metric]
    bench, domains = Bench(cases), cache(lambda: Variables.domains(cases))
    checks: Checks = {
        "retest": lambda: retest(cases),
        "correlation": lambda: domains().correlations(),
        "factors": lambda: domains().factors(sheet.seed),
    }
    if any(metric in footing.run.judged for footing in sheet.footings):
        checks |= {
            "severity": bench.severity,
            "own_company": bench.own_company,
            "length": bench.length,
            "failure_rate": bench.failure_rate,
            "disagreement": lambda: panels.disagreement(cases, sheet.footings[0].rules.bounds),
            "panel_size": lambda: panels.panel_size(cases, sheet.seed),
        }
        if reference:
            checks["reference"] = lambda: panels.against_reference(cases, reference.judge)
    return checks


def _across_metrics(sheet: Sheet) -> Checks:
    """A total is left out, since it goes with its own parts by construction."""
    recorded = {metric for footing in sheet.footings for metric in footing.run.plan.metrics}
    cases = {metric: group for metric, group in sheet.cases.items() if metric in recorded}
    if len(cases) < 2:
        return {}
    metrics = cache(lambda: Variables.metrics(cases))
    return {
        "correlation": lambda: metrics().correlations(),
        "factors": lambda: metrics().factors(sheet.seed),
    }


def _require_known(
    reading: Reading, metrics: Sequence[str], checks: Sequence[str], reference: Reference | None
) -> None:
    for name in sorted(set(checks) - set(CHECKS)):
        raise BadInput(f"There is no check {name!r}. The checks are {', '.join(CHECKS)}.")
    if "reference" in checks and reference is None:
        raise BadInput("The check `reference` needs --reference JUDGE.")
    runs = [run for run in reading.runs if run.counts]
    known = {m for run in runs for m in Footing.of(run, reading.rules_of(run)).metrics}
    for name in sorted(set(metrics) - known):
        raise BadInput(f"No selected run has the metric {name!r}. {nearest(name, known)}")
    if reference is None:
        return
    name = reference.judge
    if not (parties := [run.panel.judges[name] for run in runs if name in run.panel.judges]):
        judges = {judge for run in runs for judge in run.panel.judges}
        raise BadInput(f"No selected run has the judge {name!r}. {nearest(name, judges)}")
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
        Column("runs", "integer", "How many runs are pooled."),
        Column("date", "time", "The latest of their dates."),
        Column("instrument", "text", "Runs are pooled only where this is the same."),
        Column("method_version", "integer", "The version of the formulas."),
        *c.HOW,
        *c.LABELS,
    ),
    diagnose,
)
