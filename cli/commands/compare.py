from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

from evalledger.cli import gates
from evalledger.cli.options import (
    ByItemOption,
    FormatOption,
    LowCoverageOption,
    MarginOption,
    MetricsOption,
    SharedItemsOption,
    View,
    with_flags,
)
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.output import out
from evalledger.cli.terminal.tables import write, write_beneath
from evalledger.projections.tables.comparison import Comparison


@with_flags
def compare(
    view: View,
    run_a: Annotated[
        str, Argument(metavar="RUN_A", help="The baseline: a run, NAME@latest or NAME@all.")
    ],
    run_b: Annotated[str, Argument(metavar="RUN_B")],
    metric: MetricsOption = None,
    by: ByItemOption = None,
    fail_on_regression: Annotated[
        bool,
        Option("--fail-on-regression", help="Exit 1 if B is worse, and 5 if that is inconclusive."),
    ] = False,
    margin: MarginOption = None,
    shared_items: SharedItemsOption = False,
    fail_on_low_coverage: LowCoverageOption = False,
    format: FormatOption = Format.table,
) -> None:
    """The difference of two runs, B minus A, and whether B is worse."""
    with replace(view, run=[run_a, run_b]).open() as query:
        comparison = Comparison(query, metric or (), margin, shared_items)
        rows = list(comparison.rows())
        items = list(comparison.by_item()) if by else []
    if not by or format == Format.table:
        write("compare", rows, format)
    if by and format == Format.table:
        changed = [row for row in items if row["delta"]]
        write_beneath("compare_by_item", changed, "Changed")
        out(f"{len(items) - len(changed):,} of {len(items):,} paired scores are the same.")
    elif by:
        write("compare_by_item", items, format)
    results = gates.coverage(rows) if fail_on_low_coverage else []
    gates.conclude(results + (gates.regression(comparison, rows) if fail_on_regression else []))
