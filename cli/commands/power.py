from dataclasses import replace
from typing import Annotated

from typer import Argument

from evalledger.cli.options import DetectOption, FormatOption, MetricsOption, View, with_flags
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.tables import write
from evalledger.projections.analyses.comparison.sides import read_sides
from evalledger.projections.state.runs import find_side
from evalledger.projections.tables.power import power_rows


@with_flags
def power(
    view: View,
    run_a: Annotated[str, Argument(metavar="RUN_A", help="A run, NAME@latest or NAME@all.")],
    run_b: Annotated[
        str | None, Argument(metavar="[RUN_B]", help="Without it, the plan is only a minimum.")
    ] = None,
    detect: DetectOption = None,
    metric: MetricsOption = None,
    format: FormatOption = Format.table,
) -> None:
    """How many items and repeats would detect a change."""
    with replace(view, run=[run_a, run_b] if run_b else [run_a]).open() as query:
        sides = read_sides(query, None if run_b else (find_side(query.runs, run_a), ()))
        write("power", list(power_rows(query, sides, metric or (), detect)), format)
