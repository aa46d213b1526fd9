"""Named locks that end with their process. They are advisory: only those who ask are kept out."""

from hashlib import sha256
from typing import Protocol


class Locks(Protocol):
    """A holder of named, advisory locks, which end with their process."""

    def take(self, key: int) -> bool:
        """Takes a lock, or returns False at once if another holds it."""

    def close(self) -> None:
        """Gives up all that were taken."""


def lock_key(*names: str) -> int:
    """The number of a named lock. It fits PostgreSQL's bigint."""
    return int.from_bytes(sha256(ascii(names).encode()).digest()[:8]) >> 1
