"""Printing tables, for people or for programs."""

import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from evalledger.cli.terminal.formats import WRITERS, Format
from evalledger.cli.terminal.output import count, one_line, out, say
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, require_metrics
from evalledger.projections.tables import TABLES
from evalledger.projections.tables.columns import Row, Table
from evalledger.projections.tables.layout import Layout, cell, first_few
from evalledger.projections.tables.scores import with_omissions
from evalledger.projections.tables.slices import scores_by


def rows_of(name: str, query: Query) -> Iterable[Row]:
    """Gives the rows of the table with this name."""
    return TABLES[name].rows(query)


def write(name: str, rows: Iterable[Row], format: Format, title: str | None = None) -> None:
    """Prints rows of the table with this name, in any format."""
    write_table(TABLES[name], rows, format, title)


def write_table(table: Table, rows: Iterable[Row], format: Format, title: str | None) -> None:
    """The same for any table."""
    names = table.names
    if format == Format.table:
        print_rows(table.layout or Layout(names), rows, title)
    else:
        WRITERS[format](names, ({column: row[column] for column in names} for row in rows))


def beneath(name: str, query: Query, title: str, metrics: Sequence[str] = ()) -> None:
    """Prints a table that explains the one above it, if it has any rows."""
    _write_explaining(name, rows_of(name, query), title, metrics)


def _write_explaining(name: str, rows: Iterable[Row], title: str, metrics: Sequence[str]) -> None:
    wanted = (row for row in rows if not metrics or row["metric"] in metrics)
    write_beneath(name, (row | {"relaxed": None, "scripted": None} for row in wanted), title)


def write_beneath(name: str, rows: Iterable[Row], title: str) -> None:
    """Prints these rows after a blank line, if there are any."""
    if rows := list(rows):
        out()
        write(name, rows, Format.table, title)


def print_scores(
    query: Query,
    format: Format = Format.table,
    by: str | None = None,
    metrics: Sequence[str] = (),
) -> list[Row]:
    """Prints the scores and, for people, what they leave out. Returns their rows."""
    table = scores_by(by, query)
    if format == Format.table:
        rows, exclusions, blocks = with_omissions(table, query)
    else:
        rows, exclusions, blocks = list(table.rows(query)), [], []
    require_metrics(metrics, {row["metric"] for row in rows})
    rows = [row for row in rows if not metrics or row["metric"] in metrics]
    write(table.name, rows, format, "Scores")
    for limit, runs in grouped((run.plan.limit, run.id) for run in query.runs).items():
        # Each row's `notes` say so too, but a program's user may not look there.
        if limit and format != Format.table:
            which = "" if len(runs) == len(query.runs) else f" ({first_few(runs)})"
            say(f"* limited to the battery's first {count(limit, 'item')}{which}")
    _write_explaining("exclusions", exclusions, "In no figure", metrics)
    _write_explaining("blocks", blocks, "Blocked by a provider", ())
    return rows


def print_rows(layout: Layout, rows: Iterable[Row], title: str | None = None) -> None:
    """Prints rows for people, with what they all share in the heading and notes beneath."""
    rows = [row | layout.derive(row) for row in rows]
    names = layout.columns_for(rows)
    same = [n for n in names if n in layout.shared and len({_cell(r[n]) for r in rows}) == 1]
    heading = ", ".join(f"{name} {_cell(rows[0][name])}" for name in same)
    if title or heading:
        out(": ".join(filter(None, (title, heading))))
    _grid([name for name in names if name not in same], rows)
    if not rows:
        out("(no rows)")
    for note in layout.footnotes(rows):
        out(f"* {one_line(note)}")


def _cell(value: object) -> str:
    return one_line(cell(value))


def _pad(text: str, width: int, right: bool) -> str:
    spaces = " " * (width - cell_len(text))
    return spaces + text if right else text + spaces


def _grid(names: Sequence[str], rows: Sequence[Row]) -> None:
    numeric = [any(type(row[name]) in (int, float) for row in rows) for name in names]
    lines = [list(names), *([_cell(row[name]) for name in names] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (_pad(*each) for each in zip(line, widths, numeric, strict=True))
        text = "  ".join(padded).rstrip()
        print(f"\x1b[1m{text}\x1b[0m" if line is lines[0] and sys.stdout.isatty() else text)
