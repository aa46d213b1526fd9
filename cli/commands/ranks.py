from enum import StrEnum
from typing import Annotated

from typer import Option

from evalledger.cli.options import FormatOption, MetricsOption, View, with_flags
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.output import out
from evalledger.cli.terminal.tables import write
from evalledger.projections.analyses.ranking.boards import boards
from evalledger.projections.tables.ranks import pair_rows, rank_rows, require_ranks


class By(StrEnum):
    """How the table can be split."""

    pair = "pair"


@with_flags
def ranks(
    view: View,
    by: Annotated[By | None, Option(help="Show the evidence between each two subjects.")] = None,
    metric: MetricsOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Each subject's range of ranks, from scores or from votes."""
    with view.open() as query:
        found = list(boards(query, metric or ()))
    if any(len(board.standings) > 1 for board in found):
        require_ranks(found)
    name, rows = ("ranks_by_pair", pair_rows) if by else ("ranks", rank_rows)
    if format != Format.table or not found:
        return write(name, rows(found), format)
    # A table each, since ranks on different boards say nothing about each other.
    for number, board in enumerate(found):
        if number:
            out()
        write(name, rows([board]), format, "Ranks")
    return None
