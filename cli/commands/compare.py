from dataclasses import replace
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from evalledger.cli import gates
from evalledger.cli.options import (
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
from evalledger.ledger.errors import BadInput
from evalledger.projections.tables.comparison import Comparison


class By(StrEnum):
    """The values of --by."""

    item = "item"
    measure = "measure"


@with_flags
def compare(
    view: View,
    run_a: Annotated[
        str, Argument(metavar="RUN_A", help="The baseline: a run, NAME@latest or NAME@all.")
    ],
    run_b: Annotated[str, Argument(metavar="RUN_B")],
    metric: MetricsOption = None,
    by: Annotated[
        By | None, Option("--by", help="List each change, or each behaviour and report field.")
    ] = None,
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
        for name, better in comparison.measures if fail_on_regression else ():
            if better is None:
                raise BadInput(
                    f"A gate has to know which way {name} is better: give --metric "
                    f"{name}:lower-is-better or {name}:higher-is-better."
                )
        rows = list(comparison.rows())
        parts = {By.item: comparison.by_item, By.measure: comparison.by_measure}
        items = list(parts[by]()) if by else []
    if not by or format == Format.table:
        write("compare", rows, format)
    if by == By.measure and format == Format.table:
        write_beneath("compare_by_measure", items, "Behaviour and self-reports")
    elif by and format == Format.table:
        changed = [row for row in items if row["delta"]]
        write_beneath("compare_by_item", changed, "Changed")
        out(f"{len(items) - len(changed):,} of {len(items):,} paired scores are the same.")
    elif by:
        write(f"compare_by_{by}", items, format)
    results = gates.coverage(rows) if fail_on_low_coverage else []
    gates.conclude(results + (gates.regression(comparison, rows) if fail_on_regression else []))
