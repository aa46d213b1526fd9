"""A spreadsheet's rows of totals and averages, which would be counted as more items.

They are refused, not left out: a label does not prove that a row is one, nor do all have a label.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.tables.aggregates import Label, Scores
from evalledger.runners.files.tables.conventions import Conventions
from evalledger.runners.files.tables.spellings import MAX_SPELLING, MISSING, number_readings

_SUMMARY = re.compile(
    r"\b(total[es]?|sum|averages?|avg|mean|median|overall|std(d?ev)?|standard deviation"
    r"|gesamt(ergebnis)?|summe|mittelwert|durchschnitt|moyenne|somme|promedio|totaal|gemiddelde)\b"
)
_FILLERS = {"grand", "sub", "macro", "micro", "weighted", "dev", "of", "for", "score", "scores"}
_FILLERS |= {"accuracy", "acc", "pass", "rate", "percent", "rating", "result", "correct", "all"}
_ID = re.compile(r"[A-Za-z]|[\w./:#-]*[0-9][\w./:#-]*|\w+ #?[0-9]+")
_MAX_LABEL = 100
_MAX_LABEL_WORDS = 4
# A summary fills every score column, so a few are enough to find it.
_SCORES_COMPARED = 4


class Summaries(NamedTuple):
    """The columns in which a row of totals would show, besides any that have no name."""

    # The columns that tell rows apart, where such a row would have its label.
    labels: Collection[str] = ()
    # Words in any of these mark a row as data, whatever its label.
    texts: Collection[str] = ()
    # What to do if it is data after all.
    hint: str = "rename it"
    # The columns that such a row would sum up, and those that say whose scores they are.
    scores: Sequence[str] = ()
    runs: Collection[str] = ()


PLAIN = Summaries()


def without_summaries(
    path: Path, conventions: Conventions, summaries: Summaries
) -> Iterator[tuple[int, Sequence[str]]]:
    """Yield a table's rows, and refuse the table if one of them sums up others."""

    def refusal(line: int, what: str) -> BadInput:
        return BadInput(
            f"{path}, line {line}: this row, {what}, looks like a summary of other rows. Remove "
            f"every row of totals or averages or, if this one is data, {summaries.hint}."
        )

    source = conventions.source
    named = [source.columns[header] for header in summaries.labels]
    texts = [source.columns[header] for header in summaries.texts]
    everywhere = range(source.width)
    labelled = [*named, *sorted(set(everywhere).difference(source.columns.values()))]
    scores = _ScoreReader(conventions, summaries, labelled)
    above: Sequence[str] = ()
    rows = nameless = line = 0
    blank = False
    for line, cells in source.records():
        first = next((at for at in everywhere if cells[at].strip()), 0)
        for at in labelled if first in labelled else (*labelled, first):
            if len(cells[at]) > _MAX_LABEL or (rest := _qualifier(cells[at])) is None:
                continue
            if _names_group(rest, at, above, source.columns) and _holds_figures(
                at, cells, texts if at in labelled else everywhere
            ):
                raise refusal(line, repr(cells[at].strip()))
        blank = not any(cells[at].strip() for at in (*named, *texts))
        if summaries.scores:
            scores.add(line, cells, above)
        rows, nameless, above = rows + 1, nameless + blank, cells
        yield line, cells
    if blank and nameless == 1 and rows > 2:
        raise refusal(line, "the last and the only one without a name")
    if found := scores.kept.aggregate():
        raise refusal(found.line, f"which holds the {found.statistic} of {found.rows:,} others")


class _ScoreReader:
    """Takes from each row what would show that it holds the others' sum or mean."""

    def __init__(self, conventions: Conventions, summaries: Summaries, labelled: list[int]) -> None:
        source = conventions.source
        self.kept = Scores()
        self._conventions, self._labelled = conventions, labelled
        self._scores = {h: source.columns[h] for h in summaries.scores[:_SCORES_COMPARED]}
        self._runs = [source.columns[header] for header in summaries.runs]
        self._texts = [source.columns[h] for h in summaries.texts if h not in summaries.labels]

    def add(self, line: int, cells: Sequence[str], above: Sequence[str]) -> None:
        labels = [_label(cells[at].strip()[:_MAX_LABEL]) for at in self._labelled]
        ids = (at for at, label in zip(self._labelled, labels, strict=True) if label == Label.ID)
        self.kept.add(
            line,
            tuple(cells[at] for at in self._runs),
            [self._number(cells[at], header) for header, at in self._scores.items()],
            labels,
            new_id=any(_is_id(cells[at]) and (not above or above[at] != cells[at]) for at in ids),
            answered=not all(_is_wordless(cells[at].strip()) for at in self._texts),
        )

    def _number(self, cell: str, header: str) -> float:
        try:
            value = self._conventions.number(cell, header)
        except ValueError:  # Whoever asks for this cell is told what is wrong with it.
            return math.nan
        return math.nan if value is None else value


def _is_id(cell: str) -> bool:
    """Not a fraction, which is rather the mean of a column of ids or of seconds."""
    if "." not in cell and "," not in cell:
        return True
    return not any(value % 1 for value in number_readings(cell.strip()).values())


@lru_cache(maxsize=1000)
def _label(text: str) -> Label:
    if text.lower() in MISSING:
        return Label.BLANK
    if _ID.fullmatch(text):
        return Label.ID
    short = len(text.split()) <= _MAX_LABEL_WORDS
    return Label.SUGGESTIVE if short and _qualifier(text) is not None else Label.WORDS


def _is_wordless(text: str) -> bool:
    return len(text) <= MAX_SPELLING and (text.lower() in MISSING or bool(number_readings(text)))


@lru_cache(maxsize=1000)
def _qualifier(cell: str) -> set[str] | None:
    """The words beside a word such as Total, or None if the cell has no such word."""
    text = cell.casefold()
    # pandas labels its margins All. In lower case it is more often the name of a data split.
    if cell == "All" or "subtotal" in text:
        return set()
    return _words(_SUMMARY.sub("", text)) - _FILLERS if _SUMMARY.search(text) else None


def _names_group(rest: set[str], at: int, above: Sequence[str], headers: Iterable[str]) -> bool:
    """`Total`, `Mean accuracy`, or `north Average` under a row of north's. Not `Two Sum`."""
    if not rest:
        return True
    # A number in another column is more likely a score than a group.
    groups = (each for n, each in enumerate(above) if n == at or not number_readings(each.strip()))
    return any(len(each) <= _MAX_LABEL and rest == _words(each) for each in (*groups, *headers))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _holds_figures(at: int, cells: Sequence[str], wordless: Iterable[int]) -> bool:
    if not all(_is_wordless(cells[n].strip()) for n in wordless if n != at):
        return False
    return any(number_readings(cell.strip()) for cell in cells)
