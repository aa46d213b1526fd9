"""The boards of `ranks` and `ranks_by_pair`, each worked out once."""

from collections.abc import Sequence
from typing import NamedTuple

from evalledger.cli.html.report.sources import Sources, grouped, protects_weights
from evalledger.ledger.format.content import Tier
from evalledger.projections.analyses.ranking.board import Board
from evalledger.projections.analyses.ranking.boards import vote_boards
from evalledger.projections.analyses.ranking.by_scores import rank_by_scores
from evalledger.projections.analyses.ranking.entrants import find_entrants
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.ranks import pair_rows, rank_rows

# Ranking by scores grows with the square of the subjects.
MOST_SUBJECTS = 40
# Each would be one more equation in protected weights. A rank is only an inequality.
_OF_WEIGHTS = ("score", "value", "ci_low", "ci_high", "n", "gaps", "difference", "p", "p_holm")


class Ranking(NamedTuple):
    """One board's rows of `ranks`, highest first, and of `ranks_by_pair`."""

    # Each also has `low_coverage`, and the score of its subject's `latest` run.
    rows: Sequence[Row]
    pairs: Sequence[Row]
    notes: Sequence[str] = ()


class Rankings(NamedTuple):
    """All that a report says of ranks."""

    # Each battery's first board comes before any battery's second.
    boards: Sequence[Ranking]
    # Boards of one subject, on a battery that has others.
    alone: Sequence[Ranking]
    # The batteries that were not ranked, each with its number of subjects.
    too_large: dict[str, int]


def read(sources: Sources, disclose: Tier) -> Rankings:
    """Ranks each battery that has votes, or scores for several subjects."""
    query = sources.query
    subjects = {
        rows[0]["battery"]: len(grouped(rows, "subject"))
        for rows in grouped(sources.table("scores"), "battery")
    }
    runs = [
        run for run in query.scored_runs if 1 < subjects.get(run.plan.battery, 0) <= MOST_SUBJECTS
    ]
    by_scores = [rank_by_scores(query, entrants) for entrants in find_entrants(query, runs)]
    by_scores.sort(key=lambda board: board.metric != OVERALL)
    found = [_ranking(board, sources, disclose) for board in (*vote_boards(query), *by_scores)]
    return Rankings(
        _batteries_in_turn([each for each in found if len(each.rows) > 1]),
        [each for each in found if len(each.rows) == 1],
        {battery: number for battery, number in subjects.items() if number > MOST_SUBJECTS},
    )


def _ranking(board: Board, sources: Sources, disclose: Tier) -> Ranking:
    rules = board.contexts[0].rules
    blank = dict.fromkeys(_OF_WEIGHTS) if disclose != "all" and protects_weights(rules) else {}
    notes = [
        *board.notes,
        *(["the figures need protected weights, and are left out"] * bool(blank)),
    ]
    scores = {(row["run"], row["metric"]): row["score"] for row in sources.table("scores")}
    rows = []
    for row in rank_rows([board]):
        runs = row["run_ids"].split()
        thin = (row["coverage"] or 0) < rules.min_coverage or any(
            sources.has_low_coverage(run, row["rules"], row["metric"]) for run in runs
        )
        # A subject's latest run comes first.
        latest = scores.get((runs[0], row["metric"]))
        rows.append(row | blank | {"low_coverage": thin, "latest": latest})
    return Ranking(rows, [row | blank for row in pair_rows([board])], notes)


def _batteries_in_turn(rankings: Sequence[Ranking]) -> list[Ranking]:
    batteries = [each.rows[0]["battery"] for each in rankings]
    turns = [batteries[:at].count(battery) for at, battery in enumerate(batteries)]
    return [rankings[at] for at in sorted(range(len(rankings)), key=turns.__getitem__)]
