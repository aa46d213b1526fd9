from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalledger.cli.authors import author_of
from evalledger.cli.options import DEFAULT_LEDGER, Filters, LedgerOption, RunArgument
from evalledger.cli.terminal.output import count, one_line, say
from evalledger.ledger.format.streams import run_stream
from evalledger.projections.state.labels import read_labelling
from evalledger.runners.decisions.labels.read import EXPECTED, read_sheet
from evalledger.runners.decisions.labels.record import record_labels
from evalledger.runners.files.tables.spellings import DecimalMark
from evalledger.runners.files.tables.table import open_table


def label(
    run: RunArgument,
    file: Annotated[
        Path, Argument(metavar="SHEET.csv", help="A table with the columns item and label.")
    ],
    author: Annotated[
        str | None, Option(metavar="NAME", help="Who labelled; by default the login name.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The metric that the labels are for.")
    ] = None,
    decimal: Annotated[DecimalMark | None, Option(help="The decimal mark.")] = None,
    encoding: Annotated[
        str, Option(metavar="NAME", help="The file's encoding, such as cp1252.")
    ] = "utf-8",
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="The sheet of a workbook that has several.")
    ] = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Record people's labels. They move no score."""
    filters = Filters(ledger)
    with filters.under(None).open() as query:
        scored = query.measured(query.subjects_run_named(run))
        labelling = read_labelling(query.snapshot, scored.run.id)
        stream = query.snapshot.stream(run_stream(scored.run.id))
    table = open_table(file, expected=EXPECTED, decimal=decimal, encoding=encoding, sheet=sheet)
    read = read_sheet(table, scored, metric, author_of(author))
    written, corrections = record_labels(stream, labelling, read)
    if not written:
        return say("These labels are on record already. Nothing was written.")
    with filters.writer() as writer:
        writer.commit(stream)
    people = ", ".join(sorted({each.person for each in read.labels}))
    say(one_line(f"Recorded {count(written, 'label')} by {people} for run {scored.run.id}."))
    if corrections:
        say(
            f"Earlier labels under the same name that they correct: {corrections:,}. Another "
            "person's labels need their own --author."
        )
    if read.blank:
        say(f"Left blank: {count(read.blank, 'label')}.")
    if read.of_other_subjects:
        say(f"Left out: {count(read.of_other_subjects, 'row')} of other subjects.")
    if not labelling.draws:
        say("The run has no draw, so they give agreement only. `sample` makes a draw.")
    return None
