"""Rows that hold the sum or mean of other rows, whatever they are called.

An ordinary row can equal a mean by chance. So rows are tested only in sets that stand out for
another reason, by their names or by their kind of number, and most of a set has to match.
"""

from array import array
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Positions = NDArray[np.intp]

# A footer such as mean, spread and count. Once one of its rows matches, it is all accounted for.
_FOOTER_ROWS = 8
# How many rows an aggregate must be of, as the reason to suspect it gets weaker.
_FEWEST_BY_NAME, _FEWEST_BY_NUMBER, _FEWEST_DESPITE_ID = 2, 4, 20
# A number that is like all the others must match so closely that chance would do so this rarely.
_CHANCE = 0.005
_GAP, _MOST_GAPS = 1.25, 10


class Label(IntEnum):
    """The kind of text in a cell that names a row."""

    BLANK = 0
    ID = 1
    WORDS = 2
    # Words, of which one is such as `overall`.
    SUGGESTIVE = 3


class Aggregate(NamedTuple):
    """A row that holds a statistic of other rows."""

    line: int
    statistic: str
    rows: int


class Scores:
    """A table's scores and what kind of label each row has, in a few bytes a row."""

    def __init__(self) -> None:
        self._lines, self._runs, self._values = array("q"), array("q"), array("d")
        self._labels, self._new_id, self._answered = bytearray(), bytearray(), bytearray()
        self._run_numbers: dict[Hashable, int] = {}

    def add(
        self,
        line: int,
        run: Hashable,
        values: Sequence[float],
        labels: Sequence[Label],
        *,
        new_id: bool,
        answered: bool,
    ) -> None:
        """Add a row. NaN is blank, `new_id` an id unlike the one above, `answered` a reply."""
        self._lines.append(line)
        self._runs.append(self._run_numbers.setdefault(run, len(self._run_numbers)))
        self._values.extend(values)
        self._labels.extend(labels)
        self._new_id.append(new_id)
        self._answered.append(answered)

    def aggregate(self) -> Aggregate | None:
        """A row that sums up others, if there is one."""
        if (rows := len(self._lines)) <= _FEWEST_BY_NAME:
            return None
        table = _Table(
            np.frombuffer(self._values).reshape(rows, -1),
            np.frombuffer(self._labels, np.uint8).reshape(rows, -1),
            np.frombuffer(self._runs, np.int64),
            np.frombuffer(self._new_id, np.bool_),
        )
        unanswered = ~np.frombuffer(self._answered, np.bool_)
        with np.errstate(all="ignore"):
            for suspects in _suspects(table):
                suspects = suspects._replace(rows=suspects.rows & unanswered)
                if found := _matching(table, suspects):
                    return found._replace(line=self._lines[found.line])
        return None


class _Table(NamedTuple):
    values: Floats
    labels: NDArray[np.uint8]
    runs: NDArray[np.int64]
    new_id: Mask


class _Suspects(NamedTuple):
    rows: Mask
    fewest: int
    # Its name stands out, so its number may be rounded coarsely and stand anywhere.
    named: bool = False
    # Nothing stands out, so only a match to many digits counts.
    precise: bool = False


def _suspects(table: _Table) -> Iterator[_Suspects]:
    for column in table.labels.T:
        yield _Suspects(column == Label.BLANK, _FEWEST_BY_NAME, named=True)
        if (column == Label.ID).any():
            yield _Suspects(column != Label.ID, _FEWEST_BY_NAME, named=True)
    values, plain = table.values, ~table.new_id
    yield _Suspects((values % 1 > 0).any(axis=1) & plain, _FEWEST_BY_NUMBER)
    largest = np.fmax.reduce(values, axis=1)
    levels = np.unique(largest[largest > 0])
    for level in levels[:-1][levels[1:] >= _GAP * levels[:-1]][-_MOST_GAPS:]:
        # Full marks among fractions do not stand out.
        large = largest > max(level, 1)
        yield _Suspects(large & plain, _FEWEST_BY_NUMBER)
        yield _Suspects(large, _FEWEST_DESPITE_ID)
    ends_run = np.append(table.runs[1:] != table.runs[:-1], True)
    for rows in (ends_run, np.arange(len(values)) == len(values) - 1):
        yield _Suspects(rows & plain, _FEWEST_BY_NUMBER, precise=True)
    for column in table.labels.T:
        yield _Suspects(column == Label.SUGGESTIVE, _FEWEST_BY_NAME, named=True)


def _matching(table: _Table, suspects: _Suspects) -> Aggregate | None:
    """The first suspect that matches, by its position, provided that most of them do."""
    scored = ~np.isnan(table.values).all(axis=1)
    at, others = np.flatnonzero(suspects.rows & scored), ~suspects.rows & scored
    if not 0 < len(at) <= others.sum() / (1 if suspects.named else _FEWEST_BY_NUMBER):
        return None
    # Suspects that follow each other share a number, and the rows above them have it too.
    section = np.cumsum(np.append(False, suspects.rows[:-1] & ~suspects.rows[1:]))
    everywhere = np.zeros_like(section)
    footer = section[at]
    # A row with an id of its own is in no footer.
    in_footer = (np.bincount(footer) <= _FOOTER_ROWS)[footer] & ~table.new_id[at]
    at_an_end = _at_an_end(table, at, others)
    # Chance matches each row in another way, and so the ways are not added up.
    for groups, own in (
        (everywhere, everywhere[at]),
        (table.runs, table.runs[at]),
        (section, footer),
        (section, footer + 1),
    ):
        statistics, counts = _compared(table.values, others, groups, at, own, suspects)
        for statistic in dict.fromkeys(filter(None, statistics)):
            matched = statistics == statistic
            cells = table.values[at[matched]]
            if at_an_end or (suspects.named and not np.isin(cells, table.values[others]).all()):
                explained = matched | (in_footer & np.isin(footer, footer[matched]))
            else:
                # Subtotals differ from each other, where a partial credit of 0.5 would not.
                explained = matched & (len(np.unique(cells, axis=0)) > 1)
            if 2 * explained.sum() > len(at):
                first = int(matched.argmax())
                return Aggregate(int(at[first]), statistic, int(counts[first]))
    return None


def _at_an_end(table: _Table, at: Positions, others: Mask) -> bool:
    """Whether these rows all open, or all close, the rows of their run."""
    rest = np.flatnonzero(others & (table.runs == table.runs[at[0]]))
    return not len(rest) or bool(at[0] > rest[-1] or at[-1] < rest[0])


def _compared(
    values: Floats,
    others: Mask,
    groups: NDArray[np.int64],
    at: Positions,
    own: NDArray[np.int64],
    suspects: _Suspects,
) -> tuple[NDArray[np.object_], Positions]:
    """For each suspect, the statistic of its `own` group that all its scores are, or ''."""
    size = int(groups.max()) + 2
    found, chance = np.full(len(at), "", object), np.ones(len(at))
    fits = np.ones(len(at), bool)
    for column in values.T:
        kept, cells = others & ~np.isnan(column), column[at]
        group, terms = groups[kept], column[kept]
        low, high = np.full(size, np.inf), np.full(size, -np.inf)
        np.minimum.at(low, group, terms)
        np.maximum.at(high, group, terms)
        low, high = low[own], high[own]
        count = np.bincount(group, minlength=size)[own]
        total = np.bincount(group, terms, size)[own]
        mean, margin = total / count, _rounding(cells, coarse=suspects.named)
        is_mean = np.abs(cells - mean) <= margin
        percent_margin = np.where(cells % 1 == 0, 0.5, _rounding(cells, coarse=True))
        is_percent = (low >= 0) & (high <= 1) & (np.abs(cells - 100 * mean) <= percent_margin)
        tests = {
            "sum": (cells > high) & (np.abs(cells - total) <= margin),
            "mean, as a percentage,": (cells > 1) & is_percent,
            "count": (cells > high) & (cells == count) & suspects.named,
            # Among equal scores, one more of the same shows nothing.
            "mean": is_mean & (low < high),
        }
        for statistic, holds in tests.items():
            found[holds & (found == "") & (count >= suspects.fewest)] = statistic
        fits &= np.isnan(cells) | is_mean | np.logical_or.reduce(list(tests.values()))
        step = np.where(cells % 1 == 0, 1, 2 * margin)
        chance *= np.where(np.isin(cells, terms), 1, np.fmin(step / (high - low), 1))
    found[~fits | (suspects.precise & (chance > _CHANCE))] = ""
    return found, np.bincount(groups[others], minlength=size)[own]


def _rounding(cells: Floats, *, coarse: bool) -> Floats:
    """Half a unit in each number's last place. A whole number is taken to be exact."""
    distinct, which = np.unique(np.nan_to_num(cells), return_inverse=True)
    places = np.array([-int(Decimal(repr(n)).as_tuple().exponent) for n in distinct.tolist()])
    margin = np.where(distinct % 1 == 0, 0, 0.5 * 10.0 ** -np.maximum(places, 1 if coarse else 2))
    # A 32-bit float, as Parquet may hold, has about seven digits.
    rounding: Floats = (margin + 1e-7 * np.abs(distinct))[which]
    return rounding
