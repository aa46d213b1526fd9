"""What the readers of documents and of tables say about a file that will not open."""

from pathlib import Path

from evalledger.ledger.errors import BadInput


def unreadable(path: Path, error: OSError) -> BadInput:
    cause = (error.strerror or "cannot be read").lower()
    return BadInput(f"{path}: {cause}. Give the name of a file that you can read.")
