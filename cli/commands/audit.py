from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

from typer import Option

from evalledger.cli.options import (
    CheckpointsOption,
    FormatOption,
    KeyOption,
    View,
    WitnessKeysOption,
    with_flags,
)
from evalledger.cli.terminal.findings import BEYOND_ANY_RECORD, FORKS, finding_lines
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.output import count, out, say
from evalledger.cli.terminal.tables import write_table
from evalledger.cli.verification import CheckedRecord, Held
from evalledger.ledger.errors import CheckFailed, Inconclusive, Withheld
from evalledger.projections.query import Query
from evalledger.projections.state.publications import read_publications
from evalledger.runners.audit.figures import AuditedFigure, audit_figures
from evalledger.runners.audit.tables import AUDIT, AUDIT_BY_FINDING, figure_rows, finding_rows


class By(StrEnum):
    finding = "finding"


@with_flags
def audit(
    view: View,
    checkpoint: CheckpointsOption = None,
    key: KeyOption = None,
    witness: WitnessKeysOption = None,
    by: Annotated[
        By | None, Option("--by", case_sensitive=False, help="List each finding.")
    ] = None,
    format: FormatOption = Format.table,
) -> None:
    """Say whether each published figure can be trusted, and why."""
    held = Held.read(checkpoint, key, witness)
    with view.open(checking=True) as query:
        record = CheckedRecord(query.present, held)
        figures = audit_figures(
            query, record.verification, held.witnesses, unpublished=bool(view.run)
        )
        if figures or format != Format.table:
            _print(figures, by, format)
        record.require_sound()
        tell = out if format == Format.table else say
        checked = *record.checked(), *_filtered_out(query, figures), *record.not_checked()
        for line in ("", *checked, BEYOND_ANY_RECORD):
            tell(line)
        if may_be_a_fork := any(figure.level != "witnessed" for figure in figures):
            tell(FORKS)
        _require_clean(figures)
        # Once a witness has seen every call, a later fork has only the same replies to choose from.
        if may_be_a_fork:
            record.require_cosigned()


def _print(figures: Sequence[AuditedFigure], by: By | None, format: Format) -> None:
    if by:
        write_table(AUDIT_BY_FINDING, finding_rows(figures), format, "Findings")
        return
    write_table(AUDIT, figure_rows(figures), format, "Audit")
    if format == Format.table and (lines := list(finding_lines(finding_rows(figures)))):
        out("\n".join(["", *lines]))


def _filtered_out(query: Query, figures: Sequence[AuditedFigure]) -> list[str]:
    """The best of several published runs is clean, and only the others' rows show what it is."""
    published = sum(len(each.figures) for each in read_publications(query.present))
    others = published - sum(figure.publication is not None for figure in figures)
    return [f"The filters leave out {count(others, 'other published figure')}."] if others else []


def _require_clean(figures: Sequence[AuditedFigure]) -> None:
    """The gravest verdict decides the exit status."""
    if not figures:
        raise Inconclusive(
            "No published figure was found, so none was audited. To audit a run's figures "
            "before they are published, give --run RUN."
        )
    verdicts = Counter(figure.verdict for figure in figures)
    total = count(len(figures), "figure")
    if faults := verdicts["fault"]:
        raise CheckFailed(f"The record contradicts {faults:,} of {total}.")
    if unchecked := verdicts["unchecked"]:
        raise Withheld(f"{unchecked:,} of {total} cannot be checked from this record.")
    if qualified := verdicts["qualified"]:
        raise Inconclusive(f"The audit qualifies {qualified:,} of {total}. Weigh its findings.")
