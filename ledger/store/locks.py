"""Named locks that end with their process. They are advisory: only those who ask are kept out."""

from hashlib import sha256
from typing import Protocol


class Locks(Protocol):
    def take(self, key: int) -> bool:
        """False at once if another holds it."""

    def close(self) -> None:
        """Gives up all that were taken."""


def lock_key(*names: str) -> int:
    """It fits PostgreSQL's bigint."""
    return int.from_bytes(sha256(ascii(names).encode()).digest()[:8]) >> 1
