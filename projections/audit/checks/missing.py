"""Planned episodes that have no score."""

from collections import Counter
from collections.abc import Iterator

from evalledger.ledger.format.streams import run_stream
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.scoring.figures import figure
from evalledger.projections.state.runs import OPEN_PLAN
from evalledger.projections.tables.layout import cell, percent

# Whatever `min_coverage` says, since the publisher chose that.
LEAST_COVERAGE = 0.9


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports low coverage, and a run that covers only part of its battery."""
    run, context = audited.run, audited.scored.context
    planned = audited.query.snapshot.numbered(run_stream(run.id), 1).position
    if run.plan.limit:
        message = f"the run is limited to the battery's first {run.plan.limit:,} items"
        yield Finding("qualified", message, planned)
    if run.plan.open:
        yield Finding("qualified", f"coverage is unknown: {OPEN_PLAN}", planned)
        return
    for metric, row in audited.rows.items():
        if row["coverage"] is None and context.unmeasurable(metric):
            continue
        results = audited.results[metric]
        too_few = round(row["coverage"] or 0, 9) < LEAST_COVERAGE or row["low_coverage"]
        # Stopping while the running score is high needs no gap as large as that.
        if not (too_few or row["pending"]):
            continue
        shortfall = figure(results, context.rules_for(metric)).shortfall
        facts = [f"{shortfall} ({percent(row['coverage'] or 0)})"]
        lacking = [(episode, found) for episode, found in results if found.score is None]
        if causes := Counter(found.cause or found.status for _, found in lacking):
            facts.append("Causes: " + ", ".join(f"{c} ({n:,})" for c, n in causes.most_common()))
        if row["gaps"] and row["worst"] is not None:
            between = f"between {cell(row['worst'])} and {cell(row['best'])}"
            facts.append(f"Whatever the missing scores were, the score is {between}")
        first, *others = [e.end_position for e, _ in lacking if e.end_position] or [planned]
        yield Finding("qualified", ". ".join(facts), first, metric, other_positions=tuple(others))
