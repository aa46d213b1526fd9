"""Who is ahead. Only the tests behind `ranks_by_pair` decide that, and only within one board."""

from collections.abc import Iterator, Sequence

from evalledger.cli.html.environment import number
from evalledger.cli.html.report.anchors import anchor
from evalledger.cli.html.report.ranking import Ranking
from evalledger.cli.html.report.summary.sentence import (
    Sentence,
    joined,
    listed,
    measure,
    named,
    subjects,
)
from evalledger.cli.terminal.output import count
from evalledger.projections.groups import grouped
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.projections.tables.columns import Row


def leader(ranking: Ranking) -> Sentence:
    """What one board of two or more subjects shows about its first place."""
    rows, link = ranking.rows, anchor(ranking.rows[0], "ranks")
    where = _where(rows[0])
    if rows[0]["rank_low"] is None:
        claim = f"{where}, {subjects(rows)} cannot be ranked:"
        return Sentence(claim, f"{rows[0]['reason']}.", link, rows)
    top = min(rows, key=lambda row: row["rank_low"])
    name, others = named(top["subject"]), [row for row in rows if row is not top]
    shown = {(pair["subject"], pair["rival"]) for pair in ranking.pairs if pair["separated"]}
    behind = [row for row in others if (top["subject"], row["subject"]) in shown]
    close = [row for row in others if row not in behind]
    # Nothing on record says that more of a named metric, such as `errors`, is better.
    leads = "is ahead of" if top["metric"] == OVERALL or _by_votes(top) else "scores higher than"
    repeated = any(len(row["run_ids"].split()) > 1 for row in rows)
    over = ", on average over repeated runs" if repeated else ""
    rival = (close or others)[0]
    if close:
        claim = f"{where}, {name} cannot be told apart from {subjects(close)}{over}."
        verdict = joined(
            _unsettled(top, rival), f"{name} {leads} {subjects(behind)}." if behind else None
        )
    else:
        claim = f"{where}, {name} {leads} {subjects(behind)}{over}."
        verdict = "The difference is more than chance explains."
    notes = [*ranking.notes, *_own_notes([top, rival], ranking.notes)]
    detail = joined(
        _figures(top, rival),
        verdict,
        _overtaken(top, behind) if repeated else None,
        *(f"{note[0].upper()}{note[1:]}." for note in notes),
    )
    return Sentence(claim, detail, link, rows)


def _by_votes(row: Row) -> bool:
    return row["first_position"] is not None


def _where(row: Row) -> str:
    if _by_votes(row):
        return f"By votes on the battery {named(row['battery'])}"
    return f"On the battery {measure(row)}"


def _figures(top: Row, rival: Row) -> str | None:
    """A strength means little in a sentence, and protected scores are blank."""
    if top["score"] is None or rival["score"] is None:
        return None
    first, second = number(top["score"]), number(rival["score"])
    return f"{named(top['subject'])} scored {first}, and {named(rival['subject'])} {second}."


def _unsettled(top: Row, rival: Row) -> str:
    """What the test had to go on. Under protected weights, `n` and `gaps` are blank."""
    if absent := [row for row in (top, rival) if row["n"] == 0]:
        return f"Nothing was measured for {subjects(absent)}."
    missing = (top["gaps"] or 0) + (rival["gaps"] or 0)
    if _by_votes(top):
        # A vote between these two is a gap of each, so the sum is no count.
        basis, gaps = "these votes", "the missing ones"
    else:
        basis = count(min(top["n"], rival["n"]), "item") if top["n"] else "these items"
        gaps = count(missing, "missing score")
    against = f", with {gaps} counted against the leader" if missing else ""
    return f"Their order is not settled by {basis}{against}. That does not make them equal."


def _overtaken(top: Row, behind: Sequence[Row]) -> str | None:
    """A mean over runs can hide that the leader has fallen behind since."""
    known = [row for row in behind if None not in (row["latest"], top["latest"])]
    higher = [row for row in known if row["latest"] > top["latest"]]
    if not higher:
        return None
    best = max(higher, key=lambda row: row["latest"])
    return (
        f"In their latest runs, though, {named(best['subject'])} scored {number(best['latest'])} "
        f"and {named(top['subject'])} {number(top['latest'])}."
    )


def _own_notes(rows: Sequence[Row], shared: Sequence[str]) -> Iterator[str]:
    """What stands behind these subjects' figures, such as which of their runs count."""
    lines = ((line, row["subject"]) for row in rows for line in (row["notes"] or "").splitlines())
    for line, names in grouped(lines).items():
        if line not in shared:
            yield f"for {'each of ' if len(names) > 1 else ''}{listed(map(named, names))}, {line}"


def alone(rankings: Sequence[Ranking]) -> Sentence:
    """For a battery's subjects that each have a board to themselves."""
    rows = [ranking.rows[0] for ranking in rankings]
    battery = named(rows[0]["battery"])
    return Sentence(
        f"On the battery {battery}, some runs of {subjects(rows)} are ranked against nobody.",
        "No other subject was measured in the same way, so those scores do not compare.",
        "unranked",
        rows,
    )


def too_many(battery: str, entrants: int) -> Sentence:
    """For a battery that the report leaves to `ranks`."""
    claim = f"On the battery {named(battery)}, {entrants:,} subjects are too many to rank here."
    return Sentence(claim, "The command `evalledger ranks` ranks them.", "scores")


NOBODY = Sentence("Nobody is ranked:", "no battery here has scores for two subjects.")
