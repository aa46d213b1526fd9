"""Printing tables, for people or for programs."""

from collections.abc import Iterable, Sequence

from evalledger.cli.terminal.formats import WRITERS, Format, Row
from evalledger.cli.terminal.layouts import LAYOUTS
from evalledger.cli.terminal.output import out
from evalledger.ledger.errors import BadInput
from evalledger.projections.query import Query
from evalledger.projections.state.runs import did_you_mean
from evalledger.projections.tables import TABLES


def rows_of(name: str, query: Query) -> Iterable[Row]:
    return TABLES[name].rows(query)


def write(name: str, rows: Iterable[Row], format: Format, title: str | None = None) -> None:
    if format == Format.table:
        LAYOUTS[name].show(rows, title)
    else:
        names = TABLES[name].names
        WRITERS[format](names, ({column: row[column] for column in names} for row in rows))


def beneath(name: str, query: Query, title: str, metrics: Sequence[str] = ()) -> None:
    """A table that explains the one above it, where it has anything to say."""
    wanted = (row for row in rows_of(name, query) if not metrics or row["metric"] in metrics)
    write_beneath(name, (row | {"relaxed": None, "scripted": None} for row in wanted), title)


def write_beneath(name: str, rows: Iterable[Row], title: str) -> None:
    if rows := list(rows):
        out()
        write(name, rows, Format.table, title)


def print_scores(
    query: Query,
    format: Format = Format.table,
    by: str | None = None,
    metrics: Sequence[str] = (),
) -> list[Row]:
    name = f"scores_by_{by}" if by else "scores"
    rows = list(rows_of(name, query))
    require_metrics(metrics, {row["metric"] for row in rows})
    rows = [row for row in rows if not metrics or row["metric"] in metrics]
    write(name, rows, format, "Scores")
    if format == Format.table:
        beneath("exclusions", query, "In no figure", metrics)
        beneath("blocks", query, "Blocked by a provider")
    return rows


def require_metrics(metrics: Sequence[str], known: set[str]) -> None:
    if unknown := set(metrics) - known:
        name = min(unknown)
        raise BadInput(f"No selected run has the metric {name!r}. {did_you_mean(name, known)}")
