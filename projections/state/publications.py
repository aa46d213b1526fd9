"""The publications of a snapshot, in one shape whichever table they are of."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from evalledger.ledger.events import FiguresPublished, TablePublished
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.store.snapshot import Snapshot

SCORES_TABLE = "scores"
# The columns of a key that say how a figure was measured, and not what it is a figure of.
MEASURED_UNDER = ("rules", "instrument")

PublicationEvent = FiguresPublished | TablePublished


@dataclass(frozen=True)
class StatedFigure:
    """One published row."""

    # The ids of the runs that it rests on.
    runs: tuple[str, ...]
    metric: str | None
    # Its key in words, such as "run abc, metric score, k 2". No two in a publication are equal.
    label: str
    # Its headline, such as a score, a rate or a difference.
    value: float | None
    # All that was published of it, by column, without nulls.
    cells: Mapping[str, Any]


@dataclass(frozen=True)
class Publication:
    """Figures that were put on record under a name."""

    name: str
    author: str
    # Of its own event. Its figures follow from the first `size` events.
    position: int
    time: str
    size: int
    method: int
    table: str
    # The ids of every run that its rows rest on.
    runs: tuple[str, ...]
    figures: tuple[StatedFigure, ...]
    event: PublicationEvent


def read_publications(snapshot: Snapshot) -> list[Publication]:
    """Every publication, in order. `tables/published.py` derives their headlines again."""
    kinds: tuple[type[PublicationEvent], ...] = FiguresPublished, TablePublished
    return [publication_of(entry) for entry in snapshot.entries(*kinds)]


def publication_of(entry: Entry[PublicationEvent]) -> Publication:
    """The publication that an event holds, whether or not it is recorded yet."""
    event = entry.event
    if isinstance(event, TablePublished):
        table, runs, figures = event.request.table, event.runs, table_figures(event)
    else:
        table, runs = SCORES_TABLE, tuple(dict.fromkeys(each.run for each in event.figures))
        figures = tuple(
            StatedFigure((f.run,), f.metric, label(cells, ("run", "metric")), f.score, cells)
            for f in event.figures
            for cells in [f.model_dump(exclude_none=True)]
        )
    return Publication(
        name=event.name,
        author=event.author,
        position=entry.position,
        time=entry.time,
        size=event.size,
        method=event.method,
        table=table,
        runs=runs,
        figures=figures,
        event=event,
    )


def table_figures(event: TablePublished) -> tuple[StatedFigure, ...]:
    """A label names the rules and the instrument only where nothing else tells two rows apart."""
    short = tuple(name for name in event.key if name not in MEASURED_UNDER)
    times = Counter(label(row.cells, short) for row in event.rows)
    return tuple(
        StatedFigure(
            event.groups[row.group],
            row.metric,
            label(row.cells, short if times[label(row.cells, short)] == 1 else event.key),
            value if isinstance(value := row.cells.get(event.headline), int | float) else None,
            row.cells,
        )
        for row in event.rows
    )


def label(cells: Mapping[str, Any], key: Iterable[str]) -> str:
    """These columns of a row, in words."""
    return ", ".join(f"{name} {cells[name]}" for name in key if name in cells)
