"""A sentence of the summary, and the phrases that several kinds share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evalledger.cli.html.environment import number
from evalledger.cli.terminal.output import plain
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import bounds_beside

# On either side of a name. No name holds it, since `plain` spells out control characters.
_MARK = "\x1f"


class Sentence(NamedTuple):
    """A claim, with what backs it."""

    claim: str
    detail: str = ""
    # The id of the part of the report that has its figures.
    link: str | None = None
    # The rows that it rests on. Their warnings are shown with it.
    rows: Sequence[Row] = ()
    # The statistics that it quotes, as keys of `terms.TERMS`.
    terms: Sequence[str] = ()

    def __str__(self) -> str:
        return "".join(pieces(f"{self.claim} {self.detail}")).strip()


def named(name: str) -> str:
    """A recorded name, which the page sets apart from the sentence around it."""
    return f"{_MARK}{plain(name)}{_MARK}"


def pieces(text: str) -> list[str]:
    """Words and names in turn, starting with words."""
    return text.split(_MARK)


def listed(names: Iterable[str], most: int = 3) -> str:
    """Such as "a, b and c", or "a, b, c and 4 more". Each name is given once."""
    names = list(dict.fromkeys(names))
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def subjects(rows: Iterable[Row]) -> str:
    """The names of these rows' subjects, as a list in words."""
    return listed(named(row["subject"]) for row in rows)


def first_few(sentences: Sequence[Sentence], most: int, noun: str) -> list[Sentence]:
    """Cuts a long list short, and says how many more there are."""
    if len(sentences) <= most + 1:
        return list(sentences)
    more = Sentence(f"{len(sentences) - most:,} more {noun}.", link=sentences[most].link)
    return [*sentences[:most], more]


def joined(*parts: str | None) -> str:
    """Those of these sentences that apply, as one text."""
    return " ".join(filter(None, parts))


def measure(row: Row) -> str:
    """The battery, with the metric unless that is its one score or its total."""
    metric = row.get("metric") or OVERALL
    return named(row["battery"]) + ("" if metric == OVERALL else f" ({named(metric)})")


def whose(row: Row) -> str:
    """The subject and what it was measured on. The run is named if it has `others` there."""
    run = f", in run {named(row['run'])}," if row.get("others") else ""
    return f"{named(row['subject'])} on {measure(row)}{run}"


def uncertainty(row: Row, figure: str = "score") -> str:
    """A figure's interval, with its worst and best if they differ from it."""
    ends = bounds_beside(row, figure)
    gaps = f"; worst {number(row[ends[0]])}, best {number(row[ends[1]])}" if ends else ""
    if row["ci_low"] is None:
        return f"(no interval{gaps})"
    return f"(95% interval {number(row['ci_low'])} to {number(row['ci_high'])}{gaps})"


def terms_of(row: Row, figure: str = "score") -> list[str]:
    """The statistics that `uncertainty` quotes."""
    return ["interval", "worst"] if bounds_beside(row, figure) else ["interval"]
