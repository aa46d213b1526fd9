from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalledger.cli.options import DEFAULT_LEDGER, FormatOption, LedgerOption, View
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.output import say
from evalledger.cli.terminal.tables import rows_of, write
from evalledger.ledger.application import Ledger
from evalledger.projections.state.runs import read_runs
from evalledger.runners.decisions.decision import require_name
from evalledger.runners.decisions.signals.model_folder import examine, record_signals


def corroborate(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The model's files.")],
    subject: Annotated[str, Option(metavar="NAME", help="The subject that runs on them.")],
    trusted: Annotated[
        Path | None, Option(metavar="FOLDER", help="A copy that you trust, to compare with.")
    ] = None,
    format: FormatOption = Format.table,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Record signals from a local model folder. They move no score."""
    subject = require_name(subject, "--subject")
    found = examine(folder, trusted)
    with closing(Ledger(ledger)) as opened:
        record_signals(opened, subject, found)
    with View(ledger, subject=[subject]).open() as query:
        write("signals", list(rows_of("signals", query))[-len(found) :], format)
        if all(run.subject.name != subject for run in read_runs(query.snapshot)):
            say(f"No run has the subject {subject!r} yet.")
