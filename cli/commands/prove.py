from typing import Annotated

from typer import Argument, Option

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption
from evalledger.cli.signing import checkpoint_for, print_signed
from evalledger.ledger.errors import BadInput
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.prove import consistency_proof, inclusion_proof


def prove(
    position: Annotated[
        int | None, Argument(metavar="POSITION", help="Prove that this event is in the ledger.")
    ] = None,
    since: Annotated[
        int | None, Option(metavar="SIZE", help="Prove that the ledger only grew from this size.")
    ] = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Print an inclusion or a consistency proof, with its checkpoint."""
    with open_snapshot(ledger) as snapshot:
        if position is not None and since is None:
            print_signed(inclusion_proof(snapshot, position, checkpoint_for(snapshot)))
        elif since is not None and position is None:
            print_signed(consistency_proof(snapshot, since, checkpoint_for(snapshot)))
        else:
            raise BadInput("Give either an event's position or --since SIZE.")
