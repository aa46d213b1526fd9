import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalledger.cli.authors import AuthorOption, author_of
from evalledger.cli.files import new_file
from evalledger.cli.options import DEFAULT_LEDGER, Filters, LedgerOption, MetricsOption, RunArgument
from evalledger.cli.terminal.formats import csv_cell
from evalledger.cli.terminal.output import count, one_line, say
from evalledger.ledger.errors import BadInput
from evalledger.ledger.format.streams import run_stream
from evalledger.projections.analyses.calibration import FEWEST_LABELS, Calibration
from evalledger.projections.state.labels import read_labelling
from evalledger.runners.decisions.labels.draw import new_draw
from evalledger.runners.decisions.labels.sheet import Sheet, blind_sheet


def sample(
    run: RunArgument,
    sheet: Annotated[Path, Argument(metavar="SHEET.csv", help="A new file, for people to fill.")],
    size: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Draw N items. Without it, write the last draw again."),
    ] = None,
    metric: MetricsOption = None,
    author: AuthorOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Draw items at random, and write a blind sheet for people to label."""
    if sheet.suffix.lower() != ".csv":
        raise BadInput(
            f"{sheet}: the sheet is written as CSV, so give it a name that ends in .csv."
        )
    filters = Filters(ledger)
    with filters.under(None).open() as query:
        scored = query.measured(query.subjects_run_named(run))
        earlier = read_labelling(query.snapshot, scored.run.id).draws
        stream = query.snapshot.stream(run_stream(scored.run.id))
        if size is not None:
            draw = new_draw(query, scored, size, metric or (), author_of(author))
            stream.record(draw)
        elif earlier and not metric:
            draw = earlier[-1].entry.event
        else:
            raise BadInput("Say how many items to draw with --size, such as --size 100.")
        written = blind_sheet(query, scored, draw)
    with new_file(sheet, "Name another file.") as file:
        # Nobody can see the sheet before its draw is on record.
        if size is not None:
            with filters.writer() as writer:
                writer.commit(stream)
        file.write(_as_csv(written))
    drew = "Drew" if size is not None else "The draw on record has"
    rows = count(len(written.rows), "row")
    say(one_line(f"{drew} {count(draw.size, 'item')} of run {scored.run.id}: {rows} in {sheet}."))
    say(
        one_line(
            f"Have its column `label` filled in, then: evalledger label {scored.run.id} {sheet}"
        )
    )
    if not {"response", "conversation"} & {*written.columns}:
        say("The run has no text on record, so the sheet only names the items.")
    if draw.size < FEWEST_LABELS:
        say(f"Fewer than {FEWEST_LABELS} items give agreement, but no corrected score.")
    elif undrawn := _undrawn(filters, scored.run.id, draw.metrics):
        say(one_line(f"This draw gives agreement only, since {undrawn} has no item in it."))
    if earlier and size is not None:
        say(f"This is draw {len(earlier) + 1} of this run. It counts, and `audit` reports that.")


def _undrawn(filters: Filters, run: str, metrics: Sequence[str]) -> str | None:
    """So that nobody labels for a corrected score that cannot come."""
    with filters.under(None).open() as query:
        scored, labelling = (
            query.measured(query.run_named(run)),
            read_labelling(query.snapshot, run),
        )
        known = (metric for metric in metrics if metric in scored.context.metrics)
        return next(filter(None, (Calibration(scored, m, labelling).undrawn for m in known)), None)


def _as_csv(sheet: Sheet) -> bytes:
    text = io.StringIO()
    # Quoted, a text stays in its cell even where a spreadsheet also splits at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(sheet.columns)
    writer.writerows([csv_cell(row[name]) for name in sheet.columns] for row in sheet.rows)
    # Without the byte-order mark, Excel reads the file in the computer's own code page.
    return text.getvalue().encode("utf-8-sig")
