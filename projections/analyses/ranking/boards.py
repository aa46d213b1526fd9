"""Every board that the selected runs give."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from evalledger.ledger.events import PREFERENCE
from evalledger.projections.analyses.ranking.board import Board
from evalledger.projections.analyses.ranking.by_scores import rank_by_scores
from evalledger.projections.analyses.ranking.by_votes import rank_by_votes
from evalledger.projections.analyses.ranking.entrants import find_entrants
from evalledger.projections.query import Query, require_metrics
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.state.runs import Run, read_runs

_CORRECTED = "its votes are on an import that was corrected since: `judge --pairwise` again"
_WITHHELD = "runs whose answers it compares are withheld, so votes on void answers may be counted"


def boards(query: Query, metrics: Sequence[str] = ()) -> Iterator[Board]:
    """The boards from scores, then those from votes. `metrics` chooses some of them."""
    counted = [run for run in query.runs if run.counts]
    found = list(find_entrants(query, [run for run in counted if not run.pairwise]))
    voted = [run for run in counted if run.pairwise]
    require_metrics(metrics, {each.metric for each in found} | {PREFERENCE for _ in voted})
    for entrants in found:
        if not metrics or entrants.metric in metrics:
            yield rank_by_scores(query, entrants)
    if not metrics or PREFERENCE in metrics:
        yield from vote_boards(query)


def vote_boards(query: Query) -> Iterator[Board]:
    """A board for each run of votes that no later one stands for."""
    voted = [run for run in query.runs if run.counts and run.pairwise]
    return (_from_votes(query, run) for run in _latest_votes(query, voted))


def _from_votes(query: Query, run: Run) -> Board:
    ids = run.plan.sources or ()
    known = [each for each in read_runs(query.snapshot, replaced=True) if each.id in ids]
    sources = [query.measured(each) for each in known if not each.superseded]
    board = rank_by_votes(query.measured(run), sources)
    if len(sources) < len(known):
        return replace(board, reason=_CORRECTED)
    return replace(board, notes=[*board.notes, _WITHHELD]) if len(known) < len(ids) else board


def _latest_votes(query: Query, runs: Sequence[Run]) -> list[Run]:
    """Votes of different runs are never pooled. A panel's give way to its later ones."""

    def panel(run: Run) -> Hashable:
        return run.id if run.plan.imported else (Instrument.of(query.context(run)), run.rules)

    def outdated(run: Run, later: Run) -> bool:
        mine, theirs = ({party.name for party in r.plan.compared or ()} for r in (run, later))
        return later.state == "finished" and panel(run) == panel(later) and mine <= theirs

    return [r for at, r in enumerate(runs) if not any(outdated(r, o) for o in runs[at + 1 :])]
