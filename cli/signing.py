"""The user's signing key, and checkpoints signed with it."""

import os
import sys
from pathlib import Path

from typer import get_app_dir

from evalledger.ledger.proofs.keys import load_signer
from evalledger.ledger.proofs.notes import Signer
from evalledger.ledger.prove import sign_checkpoint
from evalledger.ledger.store.snapshot import Snapshot


def signer() -> Signer:
    """Loads the user's signing key."""
    default = Path(get_app_dir("evalledger"), "signing.key")
    return load_signer(Path(os.environ.get("EVALLEDGER_KEY") or default).expanduser())


def checkpoint_for(snapshot: Snapshot) -> str:
    """Signs a checkpoint. A bundle keeps its own, since its reader vouches for nothing."""
    if snapshot.bundle:
        return str(snapshot.bundle.checkpoint.note)
    return sign_checkpoint(snapshot, signer())


def print_signed(text: str) -> None:
    """Prints a signed note as UTF-8 with bare line feeds, whatever the terminal's own habits."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
