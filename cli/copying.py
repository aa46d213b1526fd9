"""`copy`: between SQLite and PostgreSQL, in either direction."""

from typing import Annotated

from typer import Argument

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption
from evalledger.cli.terminal import count, out, say
from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.locations import shown


def copy(
    target: Annotated[str, Argument(metavar="TARGET", help="A new file, or a postgresql:// URL.")],
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Copy the ledger, with the same root."""
    from evalledger.ledger.copying import copy_ledger
    from evalledger.ledger.snapshot import open_snapshot
    from evalledger.projections.audit import audit

    with open_snapshot(ledger) as source:
        found = audit(source)
        if found.faults:
            raise CheckFailed(
                f"The ledger does not verify, so it was not copied: {found.faults[0]}"
            )
        if found.record.withheld:
            raise BadInput("This bundle withholds content, so it would not make a whole ledger.")
        copy_ledger(source, target)
    out(f"Copied {count(found.record.size, 'event')} to {shown(target)}.")
    out(f"Root: {found.record.root.hex()}")
    say("From now on write to only one of the two, or they become two histories with one id.")
