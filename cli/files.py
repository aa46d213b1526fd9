"""A file that a command writes as it records something."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from evalledger.ledger.errors import BadInput


@contextmanager
def new_file(path: Path, hint: str) -> Iterator[BinaryIO]:
    """Made before anything is recorded, and never over another file. `hint` ends a refusal."""
    try:
        file = path.open("xb")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. {hint}") from None
    try:
        with file:
            yield file
    except BaseException:
        path.unlink()
        raise
