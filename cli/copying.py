"""`copy`: between SQLite and PostgreSQL, in either direction."""

from typing import Annotated

from typer import Argument

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption
from evalledger.cli.terminal import count, out, say
from evalledger.cli.verifying import sound_audit
from evalledger.ledger.errors import BadInput
from evalledger.ledger.locations import shown


def copy(
    target: Annotated[str, Argument(metavar="TARGET", help="A new file, or a postgresql:// URL.")],
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Copy the ledger, with the same root."""
    from evalledger.ledger.copying import copy_ledger
    from evalledger.ledger.snapshot import open_snapshot

    with open_snapshot(ledger) as source:
        found = sound_audit(source)
        if source.hidden:
            raise BadInput("This bundle hides events, so it would not make a whole ledger.")
        if found.record.withheld:
            raise BadInput("This bundle withholds content, so it would not make a whole ledger.")
        copy_ledger(source, target)
    out(f"Copied {count(found.record.size, 'event')} to {shown(target)}.")
    out(f"Root: {found.record.root.hex()}")
    say("From now on write to only one of the two, or they become two histories with one id.")
