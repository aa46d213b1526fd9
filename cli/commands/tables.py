"""The commands that only print a table, such as `runs` and `grades`."""

from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

from typer import Option

from evalledger.cli.options import FormatOption, View, with_flags
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.tables import rows_of, write
from evalledger.projections.tables import TABLES

# Named one by one, since other tables check publications or decide an exit status.
_CACHED = ("runs", "exclusions", "blocks")


def table_command(name: str) -> Callable[..., None]:
    """Makes a table's command, with `--by` if the table can be split."""

    def whole(view: View, format: FormatOption = Format.table) -> None:
        split(view, None, format)

    def split(view: View, by: str | None = None, format: FormatOption = Format.table) -> None:
        table = TABLES[name].by[by].name if by else name
        with view.open(cached=name in _CACHED) as query:
            write(table, rows_of(table, query), format)

    if not TABLES[name].by:
        return with_flags(whole)
    choices = StrEnum("By", list(TABLES[name].by))  # type: ignore[misc]
    option = Option("--by", case_sensitive=False, help="Split the table.")
    split.__annotations__["by"] = Annotated[choices | None, option]
    return with_flags(split)
