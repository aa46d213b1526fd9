"""The witness that `--witness URL` names, and checkpoints that it has cosigned."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from evalledger.cli.signing import signer
from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput, EvalledgerError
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


def cosigned_checkpoint(location: Location, witness: Witness, kept: str = "") -> str:
    """Has an existing ledger cosigned, records that, and returns the checkpoint.

    `kept` ends any error, and says what the command has done all the same.
    """
    with open_snapshot(location) as snapshot:
        if snapshot.bundle:
            raise BadInput(f"{snapshot.bundle.path} is a bundle. Only a ledger can be cosigned.")
    try:
        with closing(Ledger(location)) as ledger:
            return witness.cosign(ledger)
    except EvalledgerError as error:
        raise type(error)(f"{error}\n{kept}".rstrip()) from error


def cosign_file(location: Location, witness: Witness, path: Path) -> None:
    """Replaces a new publication's checkpoint with a cosigned one."""
    kept = (
        f"The figures are published, and {path} is signed but not cosigned. "
        "`evalledger checkpoint --witness URL` prints one that is."
    )
    path.write_bytes(cosigned_checkpoint(location, witness, kept).encode())


def witness_flags(urls: Sequence[str] | None, dropped: bool) -> list[str]:
    """The flags with which to resume a run. A URL that may hold a credential is not repeated."""
    if urls and dropped:
        raise BadInput("Give --witness or --no-witness, not both.")
    if not urls:
        return ["--no-witness"] if dropped else []
    return ["--witness", "URL" if {"@", "?"} & set(urls[0]) else urls[0]]
