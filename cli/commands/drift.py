from typing import Annotated

from typer import Option

from evalledger.cli import gates
from evalledger.cli.options import ByOption, FormatOption, MetricsOption, View, with_flags
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.output import count, say
from evalledger.cli.terminal.tables import write
from evalledger.projections.analyses.drift.histories import read_histories
from evalledger.projections.analyses.drift.series import in_order, read_series
from evalledger.projections.query import Query, require_metrics
from evalledger.projections.tables.drift import drift_rows, history_rows


@with_flags
def drift(
    view: View,
    by: ByOption = None,
    metric: MetricsOption = None,
    fail_on_drift: Annotated[
        bool,
        Option(
            "--fail-on-drift", help="Exit 1 on drift or an alarm, and 5 if one could be hidden."
        ),
    ] = False,
    format: FormatOption = Format.table,
) -> None:
    """Each run against its baseline, beside the noise of repeat runs."""
    with view.open(cached=not fail_on_drift) as query:
        if metric:
            require_metrics(metric, _metrics(query))
        if fail_on_drift:
            histories = list(read_histories(query))
            every = history_rows(histories, by_domain=bool(by))
        else:
            every = drift_rows(query, by_domain=bool(by))
        rows = [row for row in every if not metric or row["metric"] in metric]
        runs, latest = query.runs, query.selection.latest
    write(f"drift_by_{by}" if by else "drift", rows, format, "Drift")
    if unfinished := sum(run.state != "finished" for run in runs):
        say(f"Left out: {count(unfinished, 'unfinished run')}.")
    if limited := sum(bool(run.plan.limit) and run.state == "finished" for run in runs):
        say(f"Left out: {count(limited, 'limited run')}.")
    if fail_on_drift:
        gates.conclude(gates.drift(histories, metric or (), by_domain=bool(by), latest=latest))


def _metrics(query: Query) -> set[str]:
    """A run that stopped has no row, and asking for its metric is no mistake."""
    steps = (step for _, series in read_series(query, in_order(query.runs)) for step in series)
    recorded = {name for run in query.runs for name in run.metrics}
    return recorded.union(*(step.context.metrics for step in steps))
