"""Which episode a row of labels is about, though a spreadsheet may have rewritten its item's id."""

import re
from collections.abc import Hashable
from math import isclose

from evalledger.ledger.errors import BadInput
from evalledger.projections.groups import grouped
from evalledger.projections.query import ScoredRun
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import did_you_mean
from evalledger.runners.decisions.labels.sheet import row_key
from evalledger.runners.files.tables.spellings import name_key, number_readings
from evalledger.runners.files.tables.table import Row, Table

_KEY = re.compile(r"run-(\w+)-[0-9]+")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet may take for a date or a time, such as 1-2, 3/4, 1:30 or MARCH1.
_DATE_LIKE = re.compile(
    rf"(?:[0-9]+|{_MONTH})(?:[-/.: t]+[0-9]+|[-/. ]*{_MONTH}|(?<=[a-z])[0-9]+)+"
)
# What it may take for money, a percentage or a negative amount, such as $5, 50% or (5).
_AMOUNT_LIKE = re.compile(r"(?=.*[$€£¥%(])[-+0-9.,$€£¥%() ]+")
# A spreadsheet shows as few as three digits of a long number, as in 1.23E+18.
_ROUNDED = 0.005


class EpisodeFinder:
    """Finds a row's episode by the sheet's `key`, or else by `item`, `repeat` and `condition`."""

    def __init__(self, scored: ScoredRun, table: Table, item: str) -> None:
        self._run, self._table, self._item = scored.run.id, table, item
        self._by_key = {row_key(self._run, each.number): each for each in scored.episodes}
        self._by_item = grouped((each.plan.item, each) for each in scored.episodes)
        self._alike = grouped((_spelling(item), item) for item in self._by_item)
        self._written = {row.name(item) for row in table.rows(summaries=None)}

    def find(self, row: Row) -> Episode:
        header = self._table.find("key")
        key = _KEY.fullmatch(((header and row.name(header)) or "").lower())
        if not (header and key):
            return self._among(row, self._by_item[self._named(row)])
        if key[1] != self._run:
            raise row.refusal(header, f"is from the sheet of run {key[1]}, not of {self._run}.")
        if (episode := self._by_key.get(key[0])) is None:
            raise row.refusal(header, "is no episode of this run. Restore it, or clear the cell.")
        item, written = episode.plan.item, row.name(self._item) or ""
        if not _may_be(item, written, known=written in self._by_item):
            self._named(row)
            cause = f"is not {item!r}, which this row was written for. Sort whole rows only."
            raise row.refusal(self._item, cause)
        return episode

    def _named(self, row: Row) -> str:
        if (written := row.name(self._item)) is None:
            raise BadInput(f"{row.where}: this row has a label, but names no item.")
        alike = self._alike.get(_spelling(written), [])
        # With both 7 and 007 in the run, a 7 is itself only if the file shows that 007 survived.
        if written in alike and (len(alike) == 1 or _survived(written, alike, self._written)):
            return written
        if len(alike) == 1:
            return alike[0]
        if alike:
            listed = " or ".join(map(repr, alike))
            cause = (
                f"may be {listed}. Add a row for each, even with no label, and save ids as text."
            )
            raise row.refusal(self._item, cause)
        hint = did_you_mean(written, self._by_item)
        raise row.refusal(self._item, f"is not an item of run {self._run}. {hint}")

    def _among(self, row: Row, episodes: list[Episode]) -> Episode:
        if (header := self._table.find("repeat")) and (repeat := row.number(header)) is not None:
            episodes = [each for each in episodes if each.plan.repeat == repeat]
            if not episodes:
                raise row.refusal(header, "is not a repeat of this item.")
        if (header := self._table.find("condition")) and (condition := row.name(header)):
            episodes = [each for each in episodes if each.plan.condition == condition]
            if not episodes:
                raise row.refusal(header, "is not a condition of this item.")
        if len(episodes) > 1:
            cause = f"has {len(episodes)} episodes. Say which in a column `repeat` or `condition`."
            raise row.refusal(self._item, cause)
        return episodes[0]


def _spelling(item: str) -> Hashable:
    """What an id keeps when it loses zeros, its case, or the quote that guards a formula."""
    text = item.removeprefix("'").strip()
    plain = re.fullmatch(r"(-?)0*([0-9]+)(?:[.,]([0-9]*?)0*)?", text)
    return plain.groups("") if plain else name_key(text)


def _survived(written: str, alike: list[str], in_file: set[str | None]) -> bool:
    """Whether the longer spellings, which a spreadsheet could have cut to this one, are intact."""
    return all(item in in_file for item in alike if len(item) > len(written))


def _may_be(item: str, written: str, *, known: bool) -> bool:
    """Whether a spreadsheet could have made this of the id. `known` says that it is an id too."""
    if _spelling(item) == _spelling(written):
        return True
    numbers = number_readings(item).values(), number_readings(written).values()
    rounded = "e" in written.lower() or len(item) > 15
    tolerance = _ROUNDED if rounded else 1e-15
    if any(isclose(a, b, rel_tol=tolerance) for a in numbers[0] for b in numbers[1]):
        return True
    if known:
        return False
    if written.startswith("#"):
        return item[0] in "=+-@"
    # A date comes back in the user's own language and order, or as a count of days.
    rewritten = _DATE_LIKE.fullmatch(item.lower()) or _AMOUNT_LIKE.fullmatch(item)
    return bool(rewritten and re.search("[0-9]", written))
