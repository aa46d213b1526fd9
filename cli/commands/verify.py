from evalledger.cli.options import DEFAULT_LEDGER, CheckpointsOption, KeyOption, LedgerOption
from evalledger.cli.terminal.output import out
from evalledger.cli.verification import audit_lines
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.proofs.checkpoints import Checkpoint
from evalledger.ledger.proofs.keys import read_verifier


def verify(
    checkpoint: CheckpointsOption = None,
    key: KeyOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Check the whole record, and derive every published figure again."""
    held = [Checkpoint.read(path) for path in checkpoint or ()]
    verifier = None if key is None else read_verifier(key)
    with open_snapshot(ledger) as snapshot:
        for line in audit_lines(snapshot, held, verifier):
            out(line)
