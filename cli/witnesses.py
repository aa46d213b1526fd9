"""The witness that `--witness URL` names, and checkpoints that it has cosigned."""

from collections.abc import Sequence
from contextlib import closing

from evalledger.cli.signing import signer
from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.store.locations import Location
from evalledger.runners.engine.witness import Witness


def witness_at(urls: Sequence[str] | None) -> Witness | None:
    """The option is a list only so that a second witness is refused, and not dropped."""
    if not urls:
        return None
    if len(urls) > 1:
        raise BadInput("Give one --witness. `checkpoint --witness URL` asks another afterwards.")
    return Witness(urls[0].strip(), signer())


def cosigned_checkpoint(location: Location, witness: Witness) -> str:
    """Has an existing ledger cosigned, records that, and returns the checkpoint."""
    with open_snapshot(location) as snapshot:
        if snapshot.bundle:
            raise BadInput(f"{snapshot.bundle.path} is a bundle. Only a ledger can be cosigned.")
    with closing(Ledger(location)) as ledger:
        return witness.cosign(ledger)
