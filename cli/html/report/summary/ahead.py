"""Who is ahead. Only the tests behind `ranks_by_pair` decide that, and only within one board."""

from collections.abc import Iterator, Sequence

from evalledger.cli.html.environment import number
from evalledger.cli.html.report.anchors import anchor
from evalledger.cli.html.report.ranking import Ranking
from evalledger.cli.html.report.summary.sentence import Sentence, joined, listed, measure
from evalledger.ledger.events import PREFERENCE
from evalledger.projections.groups import grouped
from evalledger.projections.tables.columns import Row

# The notes are written for a terminal, where `scores` is a command.
_COMMAND, _PLAIN = "those of `scores`", "the subjects' own"


def leader(ranking: Ranking) -> Sentence:
    """What one board of two or more subjects shows about its first place."""
    rows, link = ranking.rows, anchor(ranking.rows[0], "ranks")
    where = _where(rows[0])
    if rows[0]["rank_low"] is None:
        who = listed(row["subject"] for row in rows)
        return Sentence(f"{where}, {who} cannot be ranked:", f"{rows[0]['reason']}.", link, rows)
    top = min(rows, key=lambda row: row["rank_low"])
    name, others = top["subject"], [row for row in rows if row is not top]
    shown = {(pair["subject"], pair["rival"]) for pair in ranking.pairs if pair["separated"]}
    behind = [row["subject"] for row in others if (name, row["subject"]) in shown]
    close = [row for row in others if row["subject"] not in behind]
    if close:
        claim = f"{where}, {name} cannot be told apart from {listed(r['subject'] for r in close)}."
        verdict = joined(
            "The record does not settle their order, which does not make them equal.",
            f"{name} is ahead of {listed(behind)}." if behind else None,
        )
    else:
        claim = f"{where}, {name} is ahead of {listed(behind)}."
        verdict = "The lead is more than chance explains."
    rival = (close or others)[0]
    notes = [*ranking.notes, *_own_notes([top, rival], ranking.notes)]
    told = (f"Note: {note.replace(_COMMAND, _PLAIN)}." for note in notes)
    return Sentence(claim, joined(_figures(top, rival), verdict, *told), link, rows)


def _own_notes(rows: Sequence[Row], shared: Sequence[str]) -> Iterator[str]:
    """What stands behind these subjects' figures, such as which of their runs count."""
    lines = ((line, row["subject"]) for row in rows for line in (row["notes"] or "").splitlines())
    for line, subjects in grouped(lines).items():
        if line not in shared:
            yield f"for {listed(subjects)}, {line}"


def _where(row: Row) -> str:
    by_votes = row["metric"] == PREFERENCE and row["first_position"] is not None
    return f"By votes on {row['battery']}" if by_votes else f"On {measure(row)}"


def _figures(top: Row, rival: Row) -> str | None:
    """A strength means little in a sentence, and protected scores are blank."""
    if top["score"] is None or rival["score"] is None:
        return None
    first, second = number(top["score"]), number(rival["score"])
    return f"{top['subject']} scored {first}, and {rival['subject']} {second}."


def alone(rankings: Sequence[Ranking]) -> Sentence:
    """For a battery's subjects that each have a board to themselves."""
    rows = [ranking.rows[0] for ranking in rankings]
    who = listed(row["subject"] for row in rows)
    return Sentence(
        f"On {rows[0]['battery']}, some runs of {who} are ranked against nobody.",
        "No other subject was measured in the same way, so those scores do not compare.",
        "unranked",
        rows,
    )


def too_many(battery: str, subjects: int) -> Sentence:
    """For a battery that the report leaves to `ranks`."""
    claim = f"On {battery}, {subjects:,} subjects are too many to rank here."
    return Sentence(claim, "The command `evalledger ranks` ranks them.", "scores")


NOBODY = Sentence("Nobody is ranked:", "no battery here has scores for two subjects.")
