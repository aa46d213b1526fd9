"""The commands that sign the record, check it and hand it to an auditor."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, get_app_dir

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption
from evalledger.cli.terminal import out
from evalledger.ledger.errors import BadInput

if TYPE_CHECKING:
    from evalledger.ledger.notes import Signer
    from evalledger.ledger.snapshot import Snapshot


def key_file() -> Path:
    default = Path(get_app_dir("evalledger"), "signing.key")
    return Path(os.environ.get("EVALLEDGER_KEY") or default).expanduser()


def signer() -> "Signer":
    from evalledger.ledger.keys import load_signer

    return load_signer(key_file())


def checkpoint_for(snapshot: "Snapshot") -> str:
    """A bundle's reader vouches for nothing, so a bundle keeps the checkpoint that it came with."""
    from evalledger.ledger.checkpoints import sign_checkpoint

    if snapshot.bundle:
        return str(snapshot.bundle.checkpoint.note)
    return sign_checkpoint(snapshot, signer())


def print_signed(text: str) -> None:
    """A signed note is UTF-8 with bare line feeds, whatever the terminal's own habits."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())


def key() -> None:
    """Print the verifier key, for whoever checks your checkpoints."""
    out(str(signer().verifier))


def checkpoint(ledger: LedgerOption = DEFAULT_LEDGER) -> None:
    """Print a signed checkpoint, for someone else to keep."""
    from evalledger.ledger.snapshot import open_snapshot

    with open_snapshot(ledger) as snapshot:
        print_signed(checkpoint_for(snapshot))


def prove(
    position: Annotated[
        int | None, Argument(metavar="[POSITION]", help="Prove that this event is in the ledger.")
    ] = None,
    since: Annotated[
        int | None,
        Option("--since", metavar="SIZE", help="Prove that the ledger only grew from this size."),
    ] = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Print an inclusion or a consistency proof, with its checkpoint."""
    from evalledger.ledger.checkpoints import consistency_proof, inclusion_proof
    from evalledger.ledger.snapshot import open_snapshot

    with open_snapshot(ledger) as snapshot:
        if position is not None and since is None:
            print_signed(inclusion_proof(snapshot, position, checkpoint_for(snapshot)))
        elif since is not None and position is None:
            print_signed(consistency_proof(snapshot, since, checkpoint_for(snapshot)))
        else:
            raise BadInput("Give either an event's position or --since SIZE.")
