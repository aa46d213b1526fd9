from contextlib import closing
from typing import Annotated

from typer import Option

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption
from evalledger.cli.signing import signer
from evalledger.cli.terminal.output import out, say
from evalledger.ledger.application import Ledger
from evalledger.ledger.open import ledger_exists
from evalledger.ledger.store.locations import display_name
from evalledger.runners.engine.witness import enrolled


def key(
    for_witness: Annotated[
        bool, Option("--for-witness", help="The ledger's origin and key, for a witness to enrol.")
    ] = False,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Print the verifier key, for whoever checks your checkpoints."""
    own = signer()
    if not for_witness:
        return out(str(own.verifier))
    existed = ledger_exists(ledger)
    with closing(Ledger(ledger)) as opened:
        named = enrolled(own, opened.id)
    if not existed:
        say(f"Created {display_name(ledger)}, since the origin is the ledger's own.")
    out(f"origin {named.name}")
    return out(f"vkey {named.verifier}")
