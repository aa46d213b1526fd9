from pathlib import Path
from typing import Annotated

from typer import Option

from evalledger.cli.options import FormatOption, View, with_flags
from evalledger.cli.terminal.formats import WRITERS, Format
from evalledger.cli.terminal.output import count, one_line, out, say
from evalledger.cli.terminal.tables import print_rows, rows_of, write
from evalledger.projections.tables.findings import AGAINST_LABELS, against_labels
from evalledger.projections.tables.layout import Layout
from evalledger.runners.files.labels import read_labels


@with_flags
def findings(
    view: View,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Count hits and false alarms: subject, label.")
    ] = None,
    finding: Annotated[
        str, Option(metavar="NAME", help="The flag that --labels is about.")
    ] = "refusal",
    format: FormatOption = Format.table,
) -> None:
    """Refusal flags, contradicted declarations, and gaming."""
    with view.open() as query:
        rows = list(rows_of("findings", query))
    if labels:
        known = read_labels(labels)
        counts = [against_labels(rows, finding, known)]
        if absent := sorted(known.keys() - {row["subject"] for row in rows}):
            say(one_line(f"Counted as undecided, for want of a run: {', '.join(absent)}."))
        if format == Format.table:
            return print_rows(Layout(AGAINST_LABELS), counts)
        return WRITERS[format](AGAINST_LABELS, counts)
    if format != Format.table:
        return write("findings", rows, format)
    if notable := [row for row in rows if row["flagged"] is not False]:
        write("findings", notable, format)
    return out(f"{count(len(rows), 'check')}, {sum(bool(row['flagged']) for row in rows)} flagged.")
