"""A table for people: the columns that matter, with what every row shares said once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

Row = dict[str, Any]
INTERVAL = "95% interval"


def names(text: str) -> list[str]:
    """Splits a long list of columns, such as "run, subject, 95% interval"."""
    return text.split(", ")


def cell(value: Any) -> str:
    """Formats a value for people, with numbers rounded."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1e9 else f"{value:.3g}"
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M}"
    return str(value)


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
    """Derived columns for a figure's `worst` and `best`, empty where they add nothing."""

    def bound(name: str) -> Callable[[Row], float | None]:
        return lambda row: row[name] if bounds_beside(row, figure) else None

    return {name: bound(name) for name in _bound_names(figure)}


def first_few(labels: Collection[str], most: int = 6) -> str:
    """Lists labels, with an ellipsis for those past the first few."""
    return ", ".join(list(labels)[:most]) + (", …" if len(labels) > most else "")


def percent(share: float | None) -> str | None:
    """Formats a share as a percentage."""
    return None if share is None else f"{share:.1%}"


def interval(row: Row) -> str | None:
    """Formats a row's 95% interval."""
    return None if row["ci_low"] is None else f"[{cell(row['ci_low'])}, {cell(row['ci_high'])}]"


# The values of the `relaxed` column that are not clauses already.
_CLAUSES = {
    "no recusal": "no judge is recused",
    "recusal only for the same model": "a judge is recused only from its own model",
    "a missing judge does not void": "a missing judge does not void a measurement",
    "an empty seat does not void": "an empty seat does not void a measurement",
}


def describe_relaxed(relaxed: str, rules: str) -> str:
    """Puts the `relaxed` column into words, such as "under strict@1, no judge is recused"."""
    return f"under {rules}, " + "; ".join(_CLAUSES.get(each, each) for each in relaxed.split("; "))


@dataclass(frozen=True)
class Layout:
    """Which columns people are shown, in a terminal or the viewer, and the notes under them."""

    columns: Sequence[str]
    # Columns that go into the heading where every row agrees, and that are left out where empty.
    shared: Sequence[str] = ()
    optional: Sequence[str] = ()
    # Columns that are worked out from a row, in place of its own or beside them.
    derived: Mapping[str, Callable[[Row], Any]] = field(default_factory=dict)
    notes: Callable[[Row], Iterable[str | None]] = lambda _: ()
    # The columns by which a note says which rows it is about.
    keys: Sequence[str] = ("subject", "run")

    def derive(self, row: Row) -> Row:
        """Gives a row's derived columns. The interval is one wherever it is listed."""
        found = {name: derive(row) for name, derive in self.derived.items()}
        return found | {INTERVAL: interval(row)} if INTERVAL in self.columns else found

    def columns_for(self, rows: Sequence[Row]) -> list[str]:
        """Gives the columns, without the optional ones that these rows leave empty."""
        empty = [name for name in self.optional if all(row.get(name) is None for row in rows)]
        return [name for name in self.columns if name not in empty]

    def footnotes(self, rows: Sequence[Row]) -> Iterator[str]:
        """Gives each note once, with the rows that it is about."""
        about: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            relaxed = row.get("relaxed") and describe_relaxed(row["relaxed"], row["rules"])
            scripted = "scripted models, not real ones" if row.get("scripted") else None
            for note in filter(None, (*self.notes(row), row.get("drawn"), relaxed, scripted)):
                about[note].append(row)
        keys = [key for key in self.keys if len({row.get(key) for row in rows}) > 1]
        for note, concerned in about.items():
            labels = dict.fromkeys(" ".join(cell(row[key]) for key in keys) for row in concerned)
            listed = first_few(labels)
            everywhere = len(concerned) == len(rows) or not listed
            yield note if everywhere else f"{note} ({listed})"
