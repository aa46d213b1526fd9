from math import isfinite
from typing import Annotated

from typer import Option

from evalledger.cli import gates
from evalledger.cli.options import (
    FormatOption,
    LowCoverageOption,
    MetricsOption,
    View,
    with_flags,
)
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.tables import print_scores
from evalledger.ledger.errors import BadInput


@with_flags
def scores(
    view: View,
    by: Annotated[
        str | None,
        Option(metavar="FIELD", help="Split each score by `domain`, or by one of its `slices`."),
    ] = None,
    metric: MetricsOption = None,
    fail_below: Annotated[
        float | None,
        Option(metavar="SCORE", help="Exit 1 if a score is lower, and 5 if gaps leave that open."),
    ] = None,
    fail_on_low_coverage: LowCoverageOption = False,
    format: FormatOption = Format.table,
) -> None:
    """Each run's score, with its interval and coverage."""
    if fail_below is not None and not isfinite(fail_below):
        raise BadInput("--fail-below needs a number.")
    gated = fail_below is not None or fail_on_low_coverage
    with view.open(cached=not gated) as query:
        rows = print_scores(query, format, by, metric or ())
        results = gates.coverage(rows) if fail_on_low_coverage else []
        if fail_below is not None:
            results += gates.threshold(query, rows, fail_below)
        results += [*gates.limited(query), *gates.ungraded(query, rows)] if results else []
    gates.conclude(results)
