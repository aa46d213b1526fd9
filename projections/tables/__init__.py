"""Every table, by name."""

from evalledger.projections.tables import measurements, record, reliability, runs, scores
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
        reliability.RELIABILITY,
        reliability.RELIABILITY_BY_DOMAIN,
        runs.RULE_SETS,
        record.EVENTS,
        record.MESSAGES,
    )
}
