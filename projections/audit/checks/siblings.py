"""Unpublished runs that measured the same thing, of which this one may be the best."""

from collections.abc import Iterator

from evalledger.ledger.format.streams import run_stream
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.checks.wording import (
    citing,
    rank_in_words,
)
from evalledger.projections.audit.siblings import Siblings
from evalledger.projections.tables.layout import cell, first_few


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports such runs with their scores. Other subjects' runs are no finding."""
    run, query = audited.run, audited.query
    if hidden := query.snapshot.hidden_so_far():
        yield Finding(
            "unchecked",
            f"{hidden:,} earlier events are only hashes, and could hold other runs of this "
            "subject, or later choices about this one. Ask for a bundle made with --all-events",
        )
    finder = audited.siblings or Siblings(query)
    unpublished = [r for r in query.runs if r.id != run.id and r.id not in audited.published_runs]
    if not (siblings := list(finder.of(run, unpublished))):
        return
    entries = [query.snapshot.numbered(run_stream(other.id), 1) for other in siblings]
    if run.pairwise:
        listed = first_few([other.id for other in siblings])
        message = f"other votes on these subjects and items are not published: {listed}"
        yield citing(Finding("qualified", message), query.snapshot, entries)
        return
    for metric, row in audited.rows.items():
        scores = {other.id: _comparable(finder.scores(other.id), metric) for other in siblings}
        listed = first_few([f"{id} ({cell(score)})" for id, score in scores.items()])
        message = (
            f"runs of the same subject or model on these items are not published: {listed}. "
            f"This score is {rank_in_words(row['score'], scores.values())}"
        )
        known = [score for score in (row["score"], *scores.values()) if score is not None]
        effect = None
        if row["score"] is not None and len(known) > 1:
            effect = row["score"] - sum(known) / len(known)
        yield citing(Finding("qualified", message, None, metric, effect), query.snapshot, entries)


def _comparable(scores: dict[str, float | None], metric: str) -> float | None:
    """A metric can be renamed as easily as a battery."""
    return next(iter(scores.values())) if len(scores) == 1 else scores.get(metric)
