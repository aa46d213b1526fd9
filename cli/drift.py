"""Whether subjects have changed, and starting a baseline afresh."""

from typing import Annotated

from typer import Option

from evalledger.cli.options import (
    AuthorOption,
    Filters,
    Format,
    FormatOption,
    MetricsOption,
    ReasonOption,
    View,
    decision,
    with_flags,
)
from evalledger.cli.tables import ByOption, of_metrics, rows_of, write
from evalledger.cli.terminal import count, say
from evalledger.ledger.errors import CheckFailed, Withheld


@with_flags
def drift(
    view: View,
    by: ByOption = None,
    metric: MetricsOption = None,
    fail_on_drift: Annotated[
        bool, Option("--fail-on-drift", help="Exit 1 if any row that is shown has drifted.")
    ] = False,
    format: FormatOption = Format.table,
) -> None:
    """Each run against its baseline, beside the noise of repeat runs."""
    from evalledger.projections.tables.drift import PARTIAL_HISTORY

    name = f"drift_by_{by}" if by else "drift"
    with view.open() as reading:
        rows = of_metrics(list(rows_of(name, reading)), metric or ())
        unfinished = sum(run.state != "finished" for run in reading.runs)
    write(name, rows, format, "Drift")
    if unfinished:
        say(f"Left out: {count(unfinished, 'unfinished run')}.")
    drifted = [row for row in rows if row["verdict"] == "drift"]
    if fail_on_drift and drifted:
        names = (map(row.get, ("run", "subject", "metric", "domain")) for row in drifted[:10])
        which = ", ".join(" ".join(filter(None, each)) for each in names)
        raise CheckFailed(f"Drift: {which}{', …' if len(drifted) > 10 else '.'}")
    if fail_on_drift and any(PARTIAL_HISTORY in (row["reason"] or "") for row in rows):
        raise Withheld(f"No verdict: {PARTIAL_HISTORY}. Ask for one made with --subject.")


@with_flags
def reset(filters: Filters, reason: ReasonOption, author: AuthorOption = None) -> None:
    """Start a new baseline: with a subject's next run, or at --run."""
    from evalledger.runners.substrate import reset_by_hand

    decided = decision(author, reason)
    with filters.under(None).open() as reading:
        streams, runs = reset_by_hand(reading, decided)
    if not runs:
        return say("This reset is already on record. Nothing was written.")
    with filters.writer() as ledger:
        ledger.commit(*streams)
    for run in runs:
        where = f"{'at' if filters.run else 'after'} run {run.id}"
        say(f"A new baseline of {run.subject.name} on {run.plan.battery} starts {where}.")
    return None
