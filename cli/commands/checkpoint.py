from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption
from evalledger.cli.signing import checkpoint_for, print_signed
from evalledger.ledger.open import open_snapshot


def checkpoint(ledger: LedgerOption = DEFAULT_LEDGER) -> None:
    """Print a signed checkpoint, for someone else to keep."""
    with open_snapshot(ledger) as snapshot:
        print_signed(checkpoint_for(snapshot))
