"""Planned episodes that have no score, and seated judges who gave no grade."""

from collections import Counter
from collections.abc import Iterator

from evalledger.ledger.format.streams import run_stream
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.audited_table import AuditedTable
from evalledger.projections.audit.checks.base import Finding, RowFinding
from evalledger.projections.audit.checks.wording import (
    bounds_in_words,
    counts_in_words,
    episodes_in_words,
    mean_in_words,
)
from evalledger.projections.groups import grouped
from evalledger.projections.scoring.changes import close
from evalledger.projections.scoring.figures import figure
from evalledger.projections.scoring.items import planned_items, score_range
from evalledger.projections.state.episodes import read_episodes
from evalledger.projections.state.runs import OPEN_PLAN
from evalledger.projections.tables.layout import cell, percent

# Whatever `min_coverage` says, since the publisher chose that.
LEAST_COVERAGE = 0.9
# In a small run, so few mishaps can be a large share.
FEW = 2


def is_many(episodes: int, planned: int) -> bool:
    """Whether a mishap befell more episodes than a run may lose without a finding."""
    return episodes > FEW and round(1 - episodes / planned, 9) < LEAST_COVERAGE


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports low coverage, and a run that covers only part of its battery or its panel."""
    yield from _gaps(audited)
    yield from _filled_since(audited)
    # An imported panel had no plan, and its judges may each have been given only some items.
    if not audited.run.from_files:
        yield from _absent_judges(audited)


def check_rows(audited: AuditedTable) -> Iterator[RowFinding]:
    """Reports a row with low coverage of its own, such as one domain of a well covered run."""
    for stated in audited.publication.figures:
        if round(coverage := stated.cells.get("coverage", 1), 9) < LEAST_COVERAGE:
            message = f"{percent(coverage)} of the plan counts in the row for {stated.label}"
            yield stated, Finding("qualified", message)


def _gaps(audited: AuditedRun) -> Iterator[Finding]:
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
        # Nor does leaving open the cases that a ruling would lower.
        if not (too_few or row["pending"] or row["escalated"] or _weigh_much(audited, metric)):
            continue
        shortfall = figure(results, context.rules_for(metric)).shortfall
        facts = [f"{shortfall} ({percent(row['coverage'] or 0)})"]
        lacking = [(episode, found) for episode, found in results if found.score is None]
        if causes := Counter(found.cause or found.status for _, found in lacking):
            facts.append(f"Causes: {counts_in_words(causes)}")
        if row["gaps"] and row["worst"] is not None:
            facts.append(f"Whatever the missing scores were, the score is {bounds_in_words(row)}")
        first, *others = [e.end_position for e, _ in lacking if e.end_position] or [planned]
        yield Finding("qualified", ". ".join(facts), first, metric, other_positions=tuple(others))


def _weigh_much(audited: AuditedRun, metric: str) -> bool:
    """A few gaps can be most of a domain with a large weight, or of the refusal probes."""
    row, rules = audited.rows[metric], audited.scored.context.rules_for(metric)
    if not row["gaps"] or row["worst"] is None:
        return False
    lowest, highest = score_range(planned_items(audited.results[metric]), rules) or (0, 1)
    open_share: float = (row["best"] - row["worst"]) / (highest - lowest)
    return round(1 - open_share, 9) < LEAST_COVERAGE


def _filled_since(audited: AuditedRun) -> Iterator[Finding]:
    """Gaps that the record has closed since the publication, where that moves the score."""
    query, stream = audited.query, run_stream(audited.run.id)
    grown = query.present.last_position(stream) > query.snapshot.last_position(stream)
    if not (grown and any(row["gaps"] for row in audited.rows.values())):
        return
    now = {e.number: e for e in read_episodes(query.present, audited.run.id, query.rules_named)}
    for metric, results in audited.results.items():
        then = audited.rows[metric]
        row = audited.row_of(metric, [now[e.number] if m.is_gap else e for e, m in results])
        filled = row["measured"] - then["measured"]
        if filled > 0 and not close(row["score"], then["score"]):
            message = (
                f"the record has since got scores for {filled:,} of its {then['gaps']:,} gaps. "
                f"With them the score is {cell(row['score'])}"
            )
            last = query.present.last_position(stream)
            yield Finding("qualified", message, last, metric, audited.effect(metric, row))


def _absent_judges(audited: AuditedRun) -> Iterator[Finding]:
    """Under `missing_judge: average_rest`, a harsh judge who fails leaves no gap."""
    context = audited.scored.context
    for metric in context.by_any_panel if context.rules.missing_judge == "average_rest" else ():
        results, panel = audited.results[metric], context.for_metric(metric)
        judged = [(e, m) for e, m in results if any(g.by_judge for g in m.counted.values())]
        absences = grouped(
            (judge, episode)
            for episode, found in judged
            for judge in panel.seating_for(episode.plan).counted
            if judge not in found.counted
        )
        for judge, episodes in absences.items():
            if not is_many(len(episodes), len(results)):
                continue
            message = (
                f"the judge {judge} has no valid grade in "
                f"{episodes_in_words(episodes, len(results))}, which the others scored alone"
            )
            if graded := [m for _, m in judged if judge in m.counted]:
                own = mean_in_words(m.counted[judge].scores[metric] for m in graded)
                whole = mean_in_words(m.score for m in graded)
                message += f". Where it has one, its mean is {own}, and the panel's {whole}"
            first, *others = (episode.end_position for episode in episodes)
            yield Finding("qualified", message, first, metric, other_positions=tuple(others))
