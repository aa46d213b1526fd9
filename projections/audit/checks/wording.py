"""Phrases that several checks use."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from evalledger.ledger.events import Event
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.shown import kind_of
from evalledger.projections.scoring.changes import close
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.publications import SCORES_TABLE
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import cell, first_few


def episodes_in_words(episodes: Sequence[Episode], planned: int) -> str:
    """Such as "2 of 20 episodes (items q3, q7)"."""
    items = dict.fromkeys(episode.plan.item for episode in episodes)
    listed = f"item{'s' if len(items) > 1 else ''} {first_few(items)}"
    return f"{len(episodes):,} of {planned:,} episodes ({listed})"


def bounds_in_words(row: Row) -> str:
    return f"between {cell(row['worst'])} and {cell(row['best'])}"


def counts_in_words(counts: Counter[str]) -> str:
    """Such as "truncated (3), empty (1)"."""
    return ", ".join(f"{name} ({count:,})" for name, count in counts.most_common())


def mean_in_words(scores: Iterable[float | None]) -> str:
    known = [score for score in scores if score is not None]
    return cell(fmean(known)) if known else "unknown"


def unpublished_in(table: str) -> str:
    kind = kind_of(table)
    return "not published" if kind == SCORES_TABLE else f"in no published table of {kind}"


def rank_in_words(score: float | None, others: Iterable[float | None]) -> str:
    """Where a score stands among itself and the others, such as "the highest of 3"."""
    known = [other for other in others if other is not None]
    if score is None or not known:
        return "not comparable"
    above = sum(other > score and not close(other, score) for other in known)
    place = "the highest" if not above else f"number {above + 1}"
    if all(close(other, score) for other in known):
        return f"the same in all {len(known) + 1}"
    return f"{place} of {len(known) + 1}"


def citing(finding: Finding, snapshot: Snapshot, entries: Sequence[Entry[Event]]) -> Finding:
    """The finding with these events' positions, and the authors and reasons of any decisions."""
    if not entries:
        return finding
    decisions = [entry for entry in entries if getattr(entry.event, "author", None)]
    authors = dict.fromkeys(vars(entry.event)["author"] for entry in decisions)
    reasons = dict.fromkeys(snapshot.reason(entry) for entry in decisions)
    first, *others = sorted({entry.position for entry in entries})
    return finding._replace(
        position=first,
        other_positions=tuple(others),
        author=first_few(authors) or None,
        reason="; ".join(reasons) or None,
    )
