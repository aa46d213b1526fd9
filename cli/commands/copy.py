from typing import Annotated

from typer import Argument

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption
from evalledger.cli.terminal.output import count, out, say
from evalledger.cli.verification import require_sound
from evalledger.ledger.errors import BadInput
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.store.copy import copy_ledger
from evalledger.ledger.store.locations import display_name


def copy(
    target: Annotated[str, Argument(metavar="TARGET", help="A new file, or a postgresql:// URL.")],
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Copy the ledger, with the same root."""
    with open_snapshot(ledger) as source:
        found = require_sound(source)
        if source.hidden:
            raise BadInput("This bundle hides events, so it would not make a whole ledger.")
        if found.record.withheld:
            raise BadInput("This bundle withholds content, so it would not make a whole ledger.")
        copy_ledger(source, target)
    out(f"Copied {count(found.record.size, 'event')} to {display_name(target)}.")
    out(f"Root: {found.record.root.hex()}")
    say("From now on write to only one of the two, or they become two histories with one id.")
