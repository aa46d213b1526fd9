"""Rules that differ from the plan's, and move the figure."""

from collections.abc import Iterator

from evalledger.ledger.events import PublishedFigure
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.checks.wording import (
    citing,
)
from evalledger.projections.audit.planned import DEPARTURES
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.changes import close
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import cell

_STATED = (PublishedFigure.model_fields.keys() - {"run", "metric", "rules"}) | {"low_coverage"}


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports each figure that a restatement moves, with the fields that move it."""
    run, query = audited.run, audited.query
    planned, rules = query.rules_named(run.plan.rules), audited.scored.rules
    if planned.label == rules.label:
        return
    # Protected fields that are withheld are blank on both sides, and may differ all the same.
    fields = [
        name
        for name in RuleSet.model_fields
        if name not in ("name", "version")
        and (getattr(planned, name) != getattr(rules, name) or name in planned.withheld)
    ]
    for metric, row in audited.rows.items():
        # Other tables rest on rules that no score does, such as `drift_margin`.
        if not fields or (audited.table == "scores" and not _rules_matter(audited, metric)):
            continue
        moving = [
            name
            for name in fields
            if _differ(row, audited.row_under(metric, run, _with(rules, name, planned)))
        ]
        before = audited.row_without(metric, "rules")
        message = (
            f"planned under {planned.label} and restated under {rules.label}, which changes "
            f"{', '.join(moving or fields)}. Under the plan's rules the score is "
            f"{cell(before['score']) if before and before['score'] is not None else 'undefined'}"
        )
        finding = Finding("qualified", message, None, metric, audited.effect(metric, before))
        yield citing(finding, query.present, audited.restatements)


def _rules_matter(audited: AuditedRun, metric: str) -> bool:
    """Either as the run stands, or with all else undone: a ruling can hide what a rule does."""
    others = [departure for departure in DEPARTURES if departure != "rules"]
    return any(
        _differ(audited.row_without(metric, *rest), audited.row_without(metric, *rest, "rules"))
        for rest in ([], others)
    )


def _with(rules: RuleSet, name: str, source: RuleSet) -> RuleSet:
    return rules.model_copy(update={name: getattr(source, name)})


def _differ(first: Row | None, second: Row | None) -> bool:
    if first is None or second is None:
        return first is not second
    return not all(close(first[name], second[name]) for name in _STATED)
