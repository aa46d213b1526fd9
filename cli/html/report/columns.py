"""Fits a table's columns to a printed page."""

from collections.abc import Sequence
from typing import NamedTuple

from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import bounds_beside

PROSE = ("reason", "notes", "note", "detail", "why", "causes", "left_out", "unfinished")
# Where all of several rows have the same value in one of these, it is said once.
_SHARED = ("subject", "run", "battery", "metric", "rules", "over", "origin", "level", "margin")
# A longer word may be broken anywhere. Model ids are the usual case.
_LONGEST_WORD = 16


class Cell(NamedTuple):
    """The columns that share a cell, and its class in report.css."""

    names: list[str]
    kind: str | None


def arranged(
    rows: Sequence[Row], columns: Sequence[str], estimate: str | None
) -> tuple[list[Cell], list[str]]:
    """The cells of each row, and the columns that go into the caption instead."""
    groups = [[n for n in group.split() if _has_any(rows, n, estimate)] for group in columns]
    shared = [name for group in groups for name in group if _is_shared(rows, name)]
    groups = [[name for name in group if name not in shared] for group in groups]
    return [Cell(group, _kind(rows, group, estimate)) for group in groups if group], shared


def _has_any(rows: Sequence[Row], name: str, estimate: str | None) -> bool:
    always = name in (estimate, "value_now")
    return always or any(row[name] is not None or bounds_beside(row, name) for row in rows)


def _is_shared(rows: Sequence[Row], name: str) -> bool:
    return name in _SHARED and len(rows) > 1 and len({row[name] for row in rows}) == 1


def _kind(rows: Sequence[Row], group: Sequence[str], estimate: str | None) -> str | None:
    values = [row[name] for row in rows for name in group]
    if group[0] in PROSE:
        return "prose"
    if estimate not in group and any(type(value) in (int, float) for value in values):
        return "num"
    words = (word for value in values if isinstance(value, str) for word in value.split())
    return "name" if any(len(word) > _LONGEST_WORD for word in words) else None
