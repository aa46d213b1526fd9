"""Every table, by name."""

from evalledger.projections.tables import (
    claims,
    comparison,
    diagnostics,
    drift,
    experiments,
    findings,
    gap,
    measurements,
    passes,
    publications,
    record,
    reliability,
    restatements,
    runs,
    scores,
    signals,
)
from evalledger.projections.tables.columns import Table

TABLES: dict[str, Table] = {
    table.name: table
    for table in (
        runs.RUNS,
        measurements.GRADES,
        measurements.MEASUREMENTS,
        scores.SCORES,
        scores.SCORES_BY_DOMAIN,
        scores.EXCLUSIONS,
        scores.BLOCKS,
        claims.CLAIMS,
        reliability.RELIABILITY,
        reliability.RELIABILITY_BY_DOMAIN,
        diagnostics.DIAGNOSTICS,
        findings.FINDINGS,
        passes.PASSES,
        *gap.TABLES,
        *experiments.TABLES,
        *drift.TABLES,
        restatements.RESTATEMENTS,
        restatements.RESTATEMENTS_BY_ITEM,
        publications.PUBLICATIONS,
        comparison.COMPARE,
        comparison.COMPARE_BY_ITEM,
        signals.SIGNALS,
        runs.RULE_SETS,
        record.EVENTS,
        record.MESSAGES,
        record.TOOL_CALLS,
        record.SELF_REPORTS,
    )
}
# A comparison is of two runs that someone names, so it has no file.
EXPORTED = [table for table in TABLES.values() if not table.name.startswith("compare")]
