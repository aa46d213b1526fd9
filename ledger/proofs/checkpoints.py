"""Checkpoints (c2sp.org/tlog-checkpoint): a ledger's signed size and root."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.proofs import merkle
from evalledger.ledger.proofs.keys import read_text
from evalledger.ledger.proofs.notes import Note, Verifier, from_base64, to_base64


def origin_of(ledger_id: str) -> str:
    return f"evalledger/{ledger_id}"


def checkpoint_text(ledger_id: str, size: int, root: bytes) -> str:
    """The three lines that a signer and a witness sign."""
    return f"{origin_of(ledger_id)}\n{size}\n{to_base64(root)}\n"


@dataclass(frozen=True)
class Checkpoint:
    """A ledger's size and root, with the signatures on them."""

    origin: str
    size: int
    root: bytes
    note: Note
    # What messages call it.
    name: str

    @classmethod
    def parse(cls, text: str, name: str = "The checkpoint") -> Self:
        try:
            note = Note.parse(text)
            lines = re.fullmatch(r"(.+)\n([1-9][0-9]{0,17})\n(.+)\n(.+\n)*", note.text)
            if not lines or len(root := from_base64(lines[3])) != merkle.HASH_BYTES:
                raise ValueError("its lines are not an origin, a size and a root")
        except ValueError as error:
            raise BadInput(
                f"{name} is not a whole checkpoint: {error}. `evalledger checkpoint` prints one."
            ) from None
        return cls(lines[1], int(lines[2]), root, note, name)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(f"{read_text(path)}\n", str(path))

    def require_signature(self, key: Verifier) -> None:
        """Raises CheckFailed unless this key signed it."""
        if not key.claimed(self.note):
            signers = ", ".join(signature.label for signature in self.note.signatures[:3])
            raise CheckFailed(f"Wrong key: {self.name} is signed by {signers}, not {key.label}.")
        if not key.accepts(self.note):
            raise CheckFailed(f"{self.name} was altered: its signature does not fit its text.")

    def require_origin(self, ledger_id: str) -> None:
        """Raises CheckFailed unless it is a checkpoint of this ledger."""
        if self.origin != origin_of(ledger_id):
            raise CheckFailed(
                f"{self.name} is a checkpoint of another ledger: it is of {self.origin}, and this "
                f"is {origin_of(ledger_id)}."
            )

    def require_prefix(self, size: int, subtree: merkle.Subtree) -> None:
        """Raises CheckFailed unless a tree of this size grew from the one that was signed."""
        if size < self.size:
            raise CheckFailed(
                f"History is cut short: {self.name} signs {self.size:,} events, and there are "
                f"only {size:,}. This is an older copy, or events were removed."
            )
        if merkle.root(self.size, subtree) != self.root:
            raise CheckFailed(
                f"History was rewritten: the first {self.size:,} events do not hash to the root "
                f"in {self.name}."
            )
