"""Each subject's range of ranks, from scores or from votes."""

from collections.abc import Iterable, Iterator, Sequence

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import TableRequest
from evalledger.projections.analyses.pairs import absent_prompts
from evalledger.projections.analyses.ranking.board import Board
from evalledger.projections.analyses.ranking.boards import boards
from evalledger.projections.query import Query
from evalledger.projections.state.runs import Run
from evalledger.projections.statistics.ranks import holm
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.layout import Layout, names, percent


def _about(board: Board) -> Row:
    return c.pooled(board.contexts) | {"metric": board.metric, "instrument": board.instrument}


def rank_rows(found: Iterable[Board]) -> Iterator[Row]:
    """A row for each subject of each board, the highest first."""
    for board in found:
        first, about, rows = board.first_position, _about(board), []
        for subject, standing in board.standings.items():
            estimate, (low, high) = standing.estimate, board.ranks.get(subject, (None, None))
            own = {
                "subject": subject,
                "score": None if first else estimate.value,
                "strength": estimate.value if first else None,
                "rank_low": low,
                "rank_high": high,
                "subjects": len(board.standings),
                "gaps": standing.gaps,
                "coverage": standing.coverage,
                "win_share": standing.win_share,
                "first_position": first and first.value,
                "first_low": first and first.low,
                "first_high": first and first.high,
                "judges": ", ".join(board.judges) or None,
                "run_ids": " ".join(standing.runs),
                "reason": board.reason or estimate.reason,
                "notes": "\n".join((*board.notes, *standing.notes)) or None,
            }
            rows.append(about | c.estimated(estimate) | own)
        yield from sorted(rows, key=_highest_first)


def _highest_first(row: Row) -> tuple[bool, float, str]:
    return row["value"] is None, -round(row["value"] or 0, 9), row["subject"]


def pair_rows(found: Iterable[Board]) -> Iterator[Row]:
    """A row for each two subjects of each board."""
    for board in found:
        about, adjusted = _about(board), holm({pair: v.p for pair, v in board.leads.items()})
        for pair in sorted(board.leads):
            own = {"subject": pair[0], "rival": pair[1], "separated": pair in board.shown}
            yield about | board.leads[pair]._asdict() | own | {"p_holm": adjusted[pair]}


def require_ranks(found: Sequence[Board]) -> None:
    """Refuses boards of which none has ranks, with the reason of the largest."""
    if found and not any(board.ranks for board in found):
        largest = max(found, key=lambda board: len(board.standings))
        battery = largest.contexts[0].run.plan.battery
        raise BadInput(f"Nothing can be ranked on {battery}: {largest.reason}.")


def _requested(query: Query, request: TableRequest) -> list[Board]:
    found = list(boards(query, request.metrics))
    # A reader without the protected rules still needs the rows, to say which it cannot check.
    if not any(board.contexts[0].withheld(board.metric) for board in found):
        require_ranks(found)
    return [board for board in found if len(board.standings) > 1]


def _lacks(query: Query, runs: Sequence[Run]) -> Iterable[str]:
    compared = {id for run in runs for id in (run.id, *(run.plan.sources or ())) if run.pairwise}
    return absent_prompts(query.snapshot, [run for run in runs if run.id not in compared])


def rank_range(row: Row) -> str | None:
    """A row's ranks in words, if it has any."""
    low, high = row.get("rank_low"), row.get("rank_high")
    return low and (str(low) if low == high else f"{low} to {high}")


def _notes(row: Row) -> Iterator[str | None]:
    yield row["reason"]
    yield from (row["notes"] or "").splitlines()
    if row["gaps"] and row["rank_low"]:
        yield "what is missing counts against whichever of two subjects leads"
    if row["first_position"] is not None:
        low, high = percent(row["first_low"]), percent(row["first_high"])
        interval = f" (95% interval {low} to {high})" if low else ""
        yield f"the answer in the first position got {percent(row['first_position'])}{interval}"


_INSTRUMENT = Column(
    "instrument", "text", "Only rows that share it and `rules` are ranked together."
)
_WIN_SHARE = Column("win_share", "number", "For votes: the share that it won, with a tie as half.")

RANKS_BY_PAIR = Table(
    "ranks_by_pair",
    "One row per battery, metric and pair of subjects.",
    (
        c.BATTERY,
        c.METRIC,
        Column("subject", "text", "The one that is ahead."),
        Column("rival", "text", "The other."),
        Column("difference", "number", "The subject's lead in score or strength, as measured."),
        Column(
            "p", "number", "Two-sided, with gaps filled against the subject; 1 if no lead is left."
        ),
        Column("p_holm", "number", "`p` after Holm's correction over all pairs."),
        Column("separated", "flag", "Whether the subject is shown to be better."),
        Column("votes", "integer", "For votes: how many are between these two."),
        _WIN_SHARE,
        c.RULES,
        _INSTRUMENT,
        *c.LABELS,
    ),
    lambda query: pair_rows(boards(query)),
    key=names("battery, metric, subject, rival, rules, instrument"),
    layout=Layout(
        names(
            "battery, metric, rules, instrument, subject, rival, difference, p_holm, separated, "
            "votes, win_share"
        ),
        shared=names("battery, metric, rules, instrument"),
        optional=["votes", "win_share"],
    ),
    browsable=False,
    publishable=Publishable(
        "difference, p, p_holm, separated, votes, win_share",
        lambda query, request: pair_rows(_requested(query, request)),
        options=["metric"],
        lacks=_lacks,
    ),
)

RANKS = Table(
    "ranks",
    "One row per battery, metric and subject.",
    (
        c.BATTERY,
        Column("metric", "text", "`preference` for votes."),
        c.SUBJECT,
        Column("score", "number", "Its score from the judges who count for every subject."),
        Column("strength", "number", "For votes: its Bradley-Terry strength. They add up to 0."),
        Column("rank_low", "integer", "The best rank that it may have. 1 is the highest figure."),
        Column("rank_high", "integer", "The worst. All ranges hold at once, with 95% confidence."),
        Column("subjects", "integer", "How many are ranked together."),
        Column("value", "number", "`score` or `strength`, whichever it has."),
        *c.INTERVAL,
        Column("n", "integer", "Items with a score or, for votes, items or clusters with a vote."),
        Column("gaps", "integer", "Its planned scores or votes that are missing."),
        c.COVERAGE,
        _WIN_SHARE,
        Column("first_position", "number", "The share of all votes for the answer shown first."),
        Column("first_low", "number", "The lower end of that share's 95% interval."),
        Column("first_high", "number", "The upper end."),
        Column("judges", "text", "The judges whose grades or votes count."),
        Column("run_ids", "text", "The runs that stand for it."),
        c.RULES,
        Column("date", "time", "That of the latest run that is ranked."),
        _INSTRUMENT,
        Column("method", "text", "The estimator and its interval."),
        Column("reason", "text", "Why its ranks, its figure or its interval are missing."),
        Column("notes", "text", "What else a reader should know, a line each."),
        *c.LABELS,
    ),
    lambda query: rank_rows(boards(query)),
    key=names("battery, metric, subject, rules, instrument"),
    layout=Layout(
        names(
            "battery, metric, rules, instrument, subject, rank, score, strength, 95% interval, "
            "win_share, n, gaps"
        ),
        shared=names("battery, metric, rules, instrument"),
        optional=names("score, strength, win_share"),
        derived={"rank": rank_range},
        notes=_notes,
        keys=["battery", "metric", "subject"],
    ),
    by={"pair": RANKS_BY_PAIR},
    publishable=Publishable(
        "value, score, strength, rank_low, rank_high, subjects, ci_low, ci_high, n, gaps, "
        "coverage, win_share, first_position, first_low, first_high",
        lambda query, request: rank_rows(_requested(query, request)),
        options=["metric"],
        lacks=_lacks,
    ),
)
