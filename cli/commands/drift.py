from typing import Annotated

from typer import Option

from evalledger.cli import gates
from evalledger.cli.options import ByOption, FormatOption, MetricsOption, View, with_flags
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.output import count, say
from evalledger.cli.terminal.tables import write
from evalledger.projections.analyses.drift.histories import read_histories
from evalledger.projections.query import require_metrics
from evalledger.projections.tables.drift import domain_rows, overall_rows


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
    with view.open() as query:
        histories = list(read_histories(query))
        runs, latest = query.runs, query.selection.latest
    # A run that stopped has no row, and asking for its metric is no mistake.
    known = {name for run in runs for name in run.metrics}
    require_metrics(metric or (), known.union(*(history.by_metric for history in histories)))
    every = domain_rows(histories) if by else overall_rows(histories)
    rows = [row for row in every if not metric or row["metric"] in metric]
    write(f"drift_by_{by}" if by else "drift", rows, format, "Drift")
    if unfinished := sum(run.state != "finished" for run in runs):
        say(f"Left out: {count(unfinished, 'unfinished run')}.")
    if limited := sum(bool(run.plan.limit) and run.state == "finished" for run in runs):
        say(f"Left out: {count(limited, 'limited run')}.")
    if fail_on_drift:
        gates.conclude(gates.drift(histories, metric or (), by_domain=bool(by), latest=latest))
