from evalledger.cli.signing import signer
from evalledger.cli.terminal.output import out


def key() -> None:
    """Print the verifier key, for whoever checks your checkpoints."""
    out(str(signer().verifier))
