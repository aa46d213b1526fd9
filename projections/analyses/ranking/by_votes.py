"""A board from votes between answers: a panel's, in both orders, or imported ones."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import PREFERENCE, PlannedEpisode
from evalledger.projections.analyses.ranking.answers import standing_votes
from evalledger.projections.analyses.ranking.board import Board, Lead, Standing
from evalledger.projections.groups import grouped
from evalledger.projections.query import ScoredRun
from evalledger.projections.scoring.combine import Measurement
from evalledger.projections.scoring.figures import FEW_CLUSTERS
from evalledger.projections.scoring.items import Results, planned_items, summary_of
from evalledger.projections.scoring.quotas import draw_notes
from evalledger.projections.statistics import Estimate
from evalledger.projections.statistics.bradley_terry import (
    METHOD,
    Strengths,
    Vote,
    fit,
    groups_that_met,
)


class Meeting(NamedTuple):
    """Two subjects on one item. It is one row of the fit, however often it was judged."""

    subject: str
    rival: str
    cluster: Hashable
    # The subject's share of each repeat that was measured, and how many were not.
    shares: Sequence[float]
    gaps: int

    def vote(self, gaps_are: float | None = None) -> Vote | None:
        shares = [*self.shares, *([] if gaps_are is None else [gaps_are] * self.gaps)]
        return Vote(self.subject, self.rival, fmean(shares), self.cluster) if shares else None


def describe_groups(groups: Sequence[Sequence[str]]) -> str:
    """Says which subjects no chain of votes joins."""
    listed = (", ".join(group[:4]) + (", …" if len(group) > 4 else "") for group in groups[:4])
    return (
        f"the subjects fall into {len(groups):,} groups with no vote between them, so their "
        f"strengths cannot be compared: {'; '.join(listed)}"
    )


def rank_by_votes(scored: ScoredRun, sources: Sequence[ScoredRun] = ()) -> Board:
    """Ranks the subjects that one run's votes are between. `sources` gave the answers."""
    run = scored.run
    results, voided, lost = standing_votes(scored, {s.run.subject.name: s for s in sources})
    meetings = sorted(_meetings(results, both_orders=not run.plan.imported), key=_order)
    votes = [vote for meeting in meetings if (vote := meeting.vote())]
    subjects = sorted(party.name for party in run.plan.compared or ())
    groups = groups_that_met((vote.subject, vote.rival) for vote in votes)
    groups += [[each] for each in subjects if not any(each in group for group in groups)]
    strengths = fit(votes) if len(groups) == 1 and votes else None
    own = grouped((name, meeting) for meeting in meetings for name in meeting[:2])
    board = Board(
        PREFERENCE,
        run.id,
        # An audit of the ranks must also ask how the answers came to be.
        [each.context for each in (scored, *sources)],
        {name: _standing(name, own.get(name, ()), strengths, run.id) for name in subjects},
        judges=sorted({j for _, m in results for j, g in m.counted.items() if g.by_judge}),
        first_position=summary_of(planned_items(results), None, (0, 1)).estimate(),
    )
    if strengths is None:
        return replace(board, reason=describe_groups(groups) if votes else "no vote was measured")
    notes = {
        "a subject or group is unbeaten, so each pair that met has one imaginary tie, which "
        "draws all strengths towards 0": strengths.imaginary_ties,
        "the votes are unfinished": run.state != "finished",
        f"votes that are left out, since one of their answers is void: {voided:,}": voided,
        f"votes that are gaps, since one of their answers no longer counts: {lost:,}": lost,
    }
    for source in sources[:1]:
        notes |= dict.fromkeys(draw_notes(source.run, source.rules, weighted=False), True)
    leads = dict(_leads(meetings, votes, strengths))
    return replace(board, leads=leads, notes=[note for note, applies in notes.items() if applies])


def _order(meeting: Meeting) -> tuple[object, ...]:
    """So that sums come out the same however the votes were recorded."""
    return meeting.subject, meeting.rival, str(meeting.cluster), meeting.shares, meeting.gaps


def _meetings(results: Results, *, both_orders: bool) -> Iterator[Meeting]:
    """An imported vote stands alone. A panel's counts only with that of the other order."""
    by_item = grouped(
        ((frozenset(_names(e.plan)), e.plan.item, None if both_orders else e.number), (e.plan, m))
        for e, m in results
    )
    for asked in by_item.values():
        subject, rival = sorted(_names(asked[0][0]))
        shares, gaps = [], 0
        repeats = grouped(((p.repeat, frozenset(p.pair or ())), (p, m)) for p, m in asked)
        for orders in repeats.values():
            known = [_share(subject, plan, m) for plan, m in orders if m.score is not None]
            swapped = len({plan.pair for plan, _ in orders}) == 2
            if len(known) == len(orders) and swapped == both_orders:
                shares.append(fmean(known))
            # What a person voided leaves the plan, and takes its other order with it.
            elif not any(m.score is None and m.by_person for _, m in orders):
                gaps += 1
        plan = asked[0][0]
        yield Meeting(subject, rival, (bool(plan.cluster), plan.cluster or plan.item), shares, gaps)


def _names(plan: PlannedEpisode) -> list[str]:
    if plan.pair is None:
        raise CheckFailed(f"Item {plan.item} is in a pairwise run, but names no pair.")
    return [side.subject for side in plan.pair]


def _share(subject: str, plan: PlannedEpisode, measurement: Measurement) -> float:
    score = measurement.score or 0
    return score if _names(plan)[0] == subject else 1 - score


def _won(subject: str, votes: Sequence[Vote]) -> float | None:
    shares = [vote.share if vote.subject == subject else 1 - vote.share for vote in votes]
    return fmean(shares) if shares else None


def _standing(
    subject: str, meetings: Sequence[Meeting], strengths: Strengths | None, run: str
) -> Standing:
    estimate = strengths.estimate(subject) if strengths else Estimate(None, None, None, 0, METHOD)
    measured, gaps = sum(len(m.shares) for m in meetings), sum(m.gaps for m in meetings)
    rough = (
        f"its votes are on fewer than {FEW_CLUSTERS} items or clusters, so the interval is rough"
    )
    return Standing(
        estimate,
        [run],
        gaps,
        measured / (measured + gaps) if measured + gaps else None,
        [rough] if estimate.low is not None and estimate.n < FEW_CLUSTERS else [],
        _won(subject, [vote for meeting in meetings if (vote := meeting.vote())]),
    )


def _leads(
    meetings: Sequence[Meeting], votes: Sequence[Vote], strengths: Strengths
) -> Iterator[tuple[tuple[str, str], Lead]]:
    lacking = Counter(name for meeting in meetings if meeting.gaps for name in meeting[:2])
    between = grouped((frozenset(vote[:2]), vote) for vote in votes)

    @cache
    def filled(loser: str | None, winner: str | None) -> Strengths:
        """The fit if the one lost, and the other won, each vote of theirs that is missing."""

        def gaps_are(meeting: Meeting) -> float | None:
            if loser == meeting.subject or winner == meeting.rival:
                return 0
            return 1 if winner == meeting.subject or loser == meeting.rival else None

        return fit([vote for meeting in meetings if (vote := meeting.vote(gaps_are(meeting)))])

    for pair in combinations(strengths.places, 2):
        leader, other = pair if strengths.difference(*pair)[0] >= 0 else pair[::-1]
        p = strengths.p_ahead(leader, other)
        if lacking[leader] or lacking[other]:
            worst = filled(leader if lacking[leader] else None, other if lacking[other] else None)
            p = max(p, worst.p_ahead(leader, other))
        met = between.get(frozenset(pair), [])
        lead = strengths.difference(leader, other)[0]
        yield (leader, other), Lead(lead, p, len(met), _won(leader, met))
