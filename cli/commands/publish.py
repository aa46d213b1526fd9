import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalledger.cli.authors import AuthorOption, author_of
from evalledger.cli.files import new_file
from evalledger.cli.options import (
    DetectOption,
    Filters,
    FormatOption,
    MarginOption,
    MetricsOption,
    SharedItemsOption,
    WitnessOption,
    with_flags,
)
from evalledger.cli.signing import checkpoint_for, signer
from evalledger.cli.terminal.findings import finding_lines
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.output import count, out, say
from evalledger.cli.terminal.tables import write
from evalledger.cli.witnesses import cosign_file, witness_at
from evalledger.ledger.events import Caveat
from evalledger.projections.state.publications import SCORES_TABLE
from evalledger.projections.tables.publications import rows_published_as
from evalledger.runners.audit.figures import AuditedFigure, audit_draft
from evalledger.runners.audit.tables import finding_rows
from evalledger.runners.decisions.publish import publication


@with_flags
def publish(
    filters: Filters,
    name: Annotated[str, Argument(metavar="NAME", help="Used once.")],
    table: Annotated[
        str,
        Option("--table", metavar="TABLE", help="Such as gap. For compare, give --run A --run B."),
    ] = SCORES_TABLE,
    metric: MetricsOption = None,
    margin: MarginOption = None,
    shared_items: SharedItemsOption = False,
    detect: DetectOption = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write it; by default NAME.checkpoint.")
    ] = None,
    allow_low_coverage: Annotated[
        bool, Option("--allow-low-coverage", help="Publish all the same, and record that.")
    ] = False,
    allow_escalations: Annotated[
        bool, Option("--allow-escalations", help="Publish though rulings are outstanding.")
    ] = False,
    witness: WitnessOption = None,
    author: AuthorOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Record figures as published, and sign a checkpoint."""
    flags: dict[Caveat, bool] = {
        "low_coverage": allow_low_coverage,
        "escalations": allow_escalations,
    }
    allowed = [caveat for caveat, given in flags.items() if given]
    options: dict[str, bool | float] = {} if margin is None else {"margin": margin}
    options |= {} if detect is None else {"detect": detect}
    options |= {"shared_items": True} if shared_items else {}
    path = checkpoint or Path(re.sub(r"[^\w.-]+|^\.", "-", name.strip())[:200] + ".checkpoint")
    with filters.under(None).open() as query:
        stream = publication(query, name, author_of(author), allowed, table, metric or (), options)
        audited = audit_draft(query, stream)
    signer()
    asked = witness_at(witness)
    hint = "Name another file with --checkpoint."
    with filters.writer() as ledger, new_file(path, hint) as file:
        if asked:  # So that a refusal does not use up the name.
            asked.cosign(ledger)
        ledger.commit(stream)
        with ledger.snapshot() as snapshot:
            file.write(checkpoint_for(snapshot).encode())
    if asked:
        cosign_file(filters.ledger, asked, path)
    with filters.under(None).open() as query:
        rows = list(rows_published_as(query, name.strip()))
    write("publications", rows, format)
    tell = out if format == Format.table else say
    for line in ("", *_audit_lines(audited)):
        tell(line)
    say(f"Hand out {path} with the figures. Auditors need your `evalledger key` by another route.")


def _audit_lines(audited: Sequence[AuditedFigure]) -> Iterator[str]:
    verdicts = Counter(figure.verdict for figure in audited)
    listed = (f"{count(n, 'figure')} {verdict}" for verdict, n in verdicts.most_common())
    yield f"An audit will find {' and '.join(listed)}."
    yield from finding_lines(finding_rows(audited))
