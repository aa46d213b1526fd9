"""Phrases that several checks use."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from evalledger.ledger.events import Event
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.scoring.changes import close
from evalledger.projections.state.episodes import Episode
from evalledger.projections.tables.layout import cell, first_few


def episodes_in_words(episodes: Sequence[Episode], planned: int) -> str:
    """Such as "2 of 20 episodes (items q3, q7)"."""
    items = dict.fromkeys(episode.plan.item for episode in episodes)
    listed = f"item{'s' if len(items) > 1 else ''} {first_few(items)}"
    return f"{len(episodes):,} of {planned:,} episodes ({listed})"


def mean_in_words(scores: Iterable[float | None]) -> str:
    known = [score for score in scores if score is not None]
    return cell(fmean(known)) if known else "unknown"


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
