"""Signing a snapshot, and proving that an event or an earlier tree is part of it."""

from collections.abc import Iterable

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.proofs import merkle
from evalledger.ledger.proofs.checkpoints import Checkpoint, checkpoint_text
from evalledger.ledger.proofs.notes import Signer, to_base64
from evalledger.ledger.store.queries import read_head
from evalledger.ledger.store.snapshot import Snapshot

_DAMAGED = "The ledger's tree does not match its events or its checkpoint. Run `verify`."


def sign_checkpoint(snapshot: Snapshot, signer: Signer) -> str:
    """Signs the snapshot's size and root, and returns the checkpoint's text."""
    head = read_head(snapshot.connection)
    if merkle.root(head.size, snapshot.subtree) != head.root:
        raise CheckFailed(_DAMAGED)
    return str(signer.sign(checkpoint_text(snapshot.id, snapshot.size, snapshot.root())))


def inclusion_proof(snapshot: Snapshot, position: int, checkpoint: str) -> str:
    """Proves that an event is under a checkpoint, as a c2sp.org/tlog-proof file."""
    signed, index = Checkpoint.parse(checkpoint), position - 1
    if not 0 <= index < signed.size:
        raise BadInput(f"There is no position {position}: they run from 1 to {signed.size:,}.")
    proof = merkle.prove_inclusion(index, signed.size, snapshot.subtree)
    leaf = merkle.leaf_hash(snapshot.leaf(position))
    if not merkle.check_inclusion(leaf, index, signed.size, proof, signed.root):
        raise CheckFailed(_DAMAGED)
    return f"c2sp.org/tlog-proof@v1\nindex {index}\n{_lines(proof)}\n{checkpoint}"


def consistency_proof(snapshot: Snapshot, old: int, checkpoint: str) -> str:
    """Proves that a checkpoint extends the first `old` events, as c2sp.org/tlog-witness asks."""
    signed = Checkpoint.parse(checkpoint)
    if old == 0:  # A witness's first contact: it holds nothing yet that could be extended.
        return f"old 0\n\n{checkpoint}"
    if not 1 <= old <= signed.size:
        raise BadInput(f"The ledger never had the size {old}: it holds {signed.size:,} events.")
    proof = merkle.prove_consistency(old, signed.size, snapshot.subtree)
    old_root = merkle.root(old, snapshot.subtree)
    if not merkle.check_consistency(old, signed.size, proof, old_root, signed.root):
        raise CheckFailed(_DAMAGED)
    return f"old {old}\n{_lines(proof)}\n{checkpoint}"


def _lines(hashes: Iterable[bytes]) -> str:
    return "".join(f"{to_base64(each)}\n" for each in hashes)
