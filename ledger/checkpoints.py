"""Checkpoints (c2sp.org/tlog-checkpoint): a signed size and root, and proofs that lead to one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from evalledger.ledger import merkle
from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.keys import read_text
from evalledger.ledger.notes import Note, Signer, Verifier, from_base64, to_base64
from evalledger.ledger.queries import read_head

if TYPE_CHECKING:
    from evalledger.ledger.snapshot import Snapshot

_DAMAGED = "The ledger's tree does not match its events or its checkpoint. Run `verify`."


def origin_of(ledger_id: str) -> str:
    return f"evalledger/{ledger_id}"


@dataclass(frozen=True)
class Checkpoint:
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
        if not key.claimed(self.note):
            signers = ", ".join(signature.label for signature in self.note.signatures[:3])
            raise CheckFailed(f"Wrong key: {self.name} is signed by {signers}, not {key.label}.")
        if not key.accepts(self.note):
            raise CheckFailed(f"{self.name} was altered: its signature does not fit its text.")

    def require_origin(self, ledger_id: str) -> None:
        if self.origin != origin_of(ledger_id):
            raise CheckFailed(
                f"{self.name} is a checkpoint of another ledger: it is of {self.origin}, and this "
                f"is {origin_of(ledger_id)}."
            )

    def require_prefix(self, size: int, subtree: merkle.Subtree) -> None:
        """That a tree of this size grew from the one that was signed."""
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


def sign_checkpoint(snapshot: "Snapshot", signer: Signer) -> str:
    head = read_head(snapshot.connection)
    if merkle.root(head.size, snapshot.subtree) != head.root:
        raise CheckFailed(_DAMAGED)
    text = f"{origin_of(snapshot.id)}\n{snapshot.size}\n{to_base64(snapshot.root())}\n"
    return str(signer.sign(text))


def inclusion_proof(snapshot: "Snapshot", position: int, checkpoint: str) -> str:
    """A c2sp.org/tlog-proof file. It is checked before it is handed out."""
    signed, index = Checkpoint.parse(checkpoint), position - 1
    if not 0 <= index < signed.size:
        raise BadInput(f"There is no position {position}: they run from 1 to {signed.size:,}.")
    proof = merkle.prove_inclusion(index, signed.size, snapshot.subtree)
    leaf = merkle.leaf_hash(snapshot.leaf(position))
    if not merkle.check_inclusion(leaf, index, signed.size, proof, signed.root):
        raise CheckFailed(_DAMAGED)
    return f"c2sp.org/tlog-proof@v1\nindex {index}\n{_lines(proof)}\n{checkpoint}"


def consistency_proof(snapshot: "Snapshot", old: int, checkpoint: str) -> str:
    """What a c2sp.org/tlog-witness is sent: the old size, the proof and the checkpoint."""
    signed = Checkpoint.parse(checkpoint)
    if not 1 <= old <= signed.size:
        raise BadInput(f"The ledger never had the size {old}: it holds {signed.size:,} events.")
    proof = merkle.prove_consistency(old, signed.size, snapshot.subtree)
    old_root = merkle.root(old, snapshot.subtree)
    if not merkle.check_consistency(old, signed.size, proof, old_root, signed.root):
        raise CheckFailed(_DAMAGED)
    return f"old {old}\n{_lines(proof)}\n{checkpoint}"


def _lines(hashes: Iterable[bytes]) -> str:
    return "".join(f"{to_base64(each)}\n" for each in hashes)
