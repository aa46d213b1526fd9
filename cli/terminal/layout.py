"""A table for people: the columns that matter, with what every row shares said once."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from evalledger.cli.terminal.formats import Row
from evalledger.cli.terminal.output import one_line, out


def cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1e9 else f"{value:.3g}"
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M}"
    return one_line(str(value))


# `worst` and `best` belong to the first of these that a row has.
_FIGURES = ("score", "value", "pass_at_k", "delta")
# How they are named for a row's other figures.
_BOUNDS = {
    "pass_hat_k": "hat_{}",
    "before": "{}_before",
    "after": "{}_after",
    "value_now": "{}_now",
    "score_now": "{}_now",
    "score_here": "{}_here",
}


def _bound_names(figure: str) -> list[str]:
    return [_BOUNDS.get(figure, "{}").format(end) for end in ("worst", "best")]


def bounds_beside(row: Row, figure: str) -> list[str]:
    """The columns of a figure's `worst` and `best`, or none if they say no more than it does."""
    if figure not in (*_BOUNDS, next((name for name in _FIGURES if name in row), None)):
        return []
    names = _bound_names(figure)
    return [] if all(row.get(name) in (None, row[figure]) for name in names) else names


def bounds_of(figure: str) -> dict[str, Callable[[Row], float | None]]:
    """The same, as a layout's derived columns."""

    def shown(name: str) -> Callable[[Row], float | None]:
        return lambda row: row[name] if bounds_beside(row, figure) else None

    return {name: shown(name) for name in _bound_names(figure)}


def interval(row: Row) -> str | None:
    return None if row["ci_low"] is None else f"[{cell(row['ci_low'])}, {cell(row['ci_high'])}]"


def _no_notes(row: Row) -> Iterable[str | None]:
    return ()


@dataclass(frozen=True)
class Layout:
    columns: Sequence[str]
    # Columns that go into the heading where every row agrees, and that are left out where empty.
    shared: Sequence[str] = ()
    optional: Sequence[str] = ()
    derived: Mapping[str, Callable[[Row], Any]] = field(default_factory=dict)
    notes: Callable[[Row], Iterable[str | None]] = _no_notes
    # The columns by which a note says which rows it is about.
    keys: Sequence[str] = ("subject", "run")

    def show(self, rows: Iterable[Row], title: str | None = None) -> None:
        rows = [row | {name: derive(row) for name, derive in self.derived.items()} for row in rows]
        names = [
            name
            for name in self.columns
            if name not in self.optional or any(row.get(name) is not None for row in rows)
        ]
        same = [n for n in names if n in self.shared and len({cell(r[n]) for r in rows}) == 1]
        heading = ", ".join(f"{name} {cell(rows[0][name])}" for name in same)
        if title or heading:
            out(": ".join(filter(None, (title, heading))))
        _grid([name for name in names if name not in same], rows)
        if not rows:
            out("(no rows)")
        for note in self.footnotes(rows):
            out(f"* {note}")

    def footnotes(self, rows: Sequence[Row]) -> Iterator[str]:
        about: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            relaxed = (
                row.get("relaxed") and f"{row['rules']} relaxes the defaults: {row['relaxed']}"
            )
            scripted = "scripted models, not real ones" if row.get("scripted") else None
            for note in filter(None, (*self.notes(row), relaxed, scripted)):
                about[note].append(row)
        keys = [key for key in self.keys if len({row.get(key) for row in rows}) > 1]
        for note, concerned in about.items():
            labels = dict.fromkeys(" ".join(cell(row[key]) for key in keys) for row in concerned)
            listed = ", ".join(list(labels)[:6]) + (", …" if len(labels) > 6 else "")
            everywhere = len(concerned) == len(rows) or not listed
            yield one_line(note if everywhere else f"{note} ({listed})")


def _grid(names: Sequence[str], rows: Sequence[Row]) -> None:
    from rich.cells import cell_len

    numeric = [any(type(row[name]) in (int, float) for row in rows) for name in names]
    lines = [list(names), *([cell(row[name]) for name in names] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (
            " " * (width - cell_len(text)) + text
            if right
            else text + " " * (width - cell_len(text))
            for text, width, right in zip(line, widths, numeric, strict=True)
        )
        text = "  ".join(padded).rstrip()
        print(f"\x1b[1m{text}\x1b[0m" if line is lines[0] and sys.stdout.isatty() else text)
