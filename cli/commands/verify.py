from evalledger.cli.options import (
    DEFAULT_LEDGER,
    CheckpointsOption,
    KeyOption,
    LedgerOption,
    WitnessKeysOption,
)
from evalledger.cli.terminal.output import out
from evalledger.cli.verification import Held, verification_lines
from evalledger.ledger.open import open_snapshot


def verify(
    checkpoint: CheckpointsOption = None,
    key: KeyOption = None,
    witness: WitnessKeysOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Check the whole record, and derive every published figure again."""
    held = Held.read(checkpoint, key, witness)
    with open_snapshot(ledger) as snapshot:
        for line in verification_lines(snapshot, held):
            out(line)
