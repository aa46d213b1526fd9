"""The table commands."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

from evalledger.cli.formats import WRITERS, Row
from evalledger.cli.layouts import LAYOUTS
from evalledger.cli.options import Format, FormatOption, View, with_flags
from evalledger.cli.terminal import out

if TYPE_CHECKING:
    from evalledger.projections.reading import Reading


class By(StrEnum):
    domain = "domain"


ByOption = Annotated[By | None, Option("--by", case_sensitive=False, help="Split each figure.")]


def rows_of(name: str, reading: "Reading") -> Iterable[Row]:
    from evalledger.projections.tables import TABLES

    return TABLES[name].rows(reading)


def write(name: str, rows: Iterable[Row], format: Format, title: str | None = None) -> None:
    from evalledger.projections.tables import TABLES

    if format == Format.table:
        LAYOUTS[name].show(rows, title)
    else:
        WRITERS[format](TABLES[name].names, rows)


def beneath(name: str, reading: "Reading", title: str) -> None:
    """A table that explains the one above it, where it has anything to say."""
    if rows := [row | {"relaxed": None, "scripted": None} for row in rows_of(name, reading)]:
        out()
        write(name, rows, Format.table, title)


def print_scores(reading: "Reading", format: Format = Format.table, by: By | None = None) -> None:
    name = f"scores_by_{by}" if by else "scores"
    write(name, rows_of(name, reading), format, "Scores")
    if format == Format.table:
        beneath("exclusions", reading, "In no figure")
        beneath("blocks", reading, "Blocked by a provider")


def show_scores(location: str, runs: Sequence[str]) -> None:
    with View(location, run=list(runs)).open() as reading:
        print_scores(reading)


@with_flags
def scores(view: View, by: ByOption = None, format: FormatOption = Format.table) -> None:
    """Each run's score, with its interval and coverage."""
    with view.open() as reading:
        print_scores(reading, format, by)


def _plain(name: str, help: str) -> Callable[..., None]:
    def command(view: View, format: FormatOption = Format.table) -> None:
        with view.open() as reading:
            write(name, rows_of(name, reading), format)

    command.__doc__ = help
    return with_flags(command)


def _splittable(name: str, help: str) -> Callable[..., None]:
    def command(view: View, by: ByOption = None, format: FormatOption = Format.table) -> None:
        table = f"{name}_by_{by}" if by else name
        with view.open() as reading:
            write(table, rows_of(table, reading), format)

    command.__doc__ = help
    return with_flags(command)


COMMANDS = {
    "runs": _plain("runs", "The runs, and how far each has got."),
    "scores": scores,
    "reliability": _splittable("reliability", "How well the judges agree."),
    "measurements": _plain("measurements", "Each episode's status and score."),
    "grades": _plain("grades", "Every grade, and why it counts or does not."),
    "exclusions": _plain("exclusions", "What was not measured, and why."),
    "blocks": _plain("blocks", "Calls that providers blocked."),
    "rules": _plain("rules", "The rule sets on record."),
}
