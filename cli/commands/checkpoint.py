from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption, WitnessOption
from evalledger.cli.signing import checkpoint_for, print_signed
from evalledger.cli.witnesses import cosigned_checkpoint, witness_at
from evalledger.ledger.open import open_snapshot


def checkpoint(witness: WitnessOption = None, ledger: LedgerOption = DEFAULT_LEDGER) -> None:
    """Print a signed checkpoint, for someone else to keep."""
    if asked := witness_at(witness):
        return print_signed(cosigned_checkpoint(ledger, asked))
    with open_snapshot(ledger) as snapshot:
        return print_signed(checkpoint_for(snapshot))
