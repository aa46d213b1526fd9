"""The Merkle tree of RFC 6962, with the proof checks of RFC 9162. Standard library only.

    hash of no leaves     SHA-256("")
    hash of one leaf      SHA-256(0x00 || leaf)
    hash of n leaves      SHA-256(0x01 || hash of the first k || hash of the rest)

where k is the largest power of two below n. Every tree is therefore a row of complete subtrees,
one for each bit set in its size, and the hash of a complete subtree never changes. Those hashes
are all that a store keeps: `Frontier.append` hands them out and a `Subtree` reads them back.

Each `prove_` function has a `check_` twin that needs no storage. Asking for a proof that cannot
exist raises ValueError; a check is given untrusted input, and only ever answers True or False.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Self

HASH_BYTES = 32
EMPTY_ROOT = sha256(b"").digest()

Subtree = Callable[[int, int], bytes]
"""(level, index) -> the hash of the 2**level leaves that start at leaf index * 2**level."""


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """The right edge of a growing tree: enough to append to it and to know its root."""

    def __init__(self) -> None:
        self.size = 0
        self._peaks: list[bytes] = []

    @classmethod
    def at(cls, size: int, subtree: Subtree) -> Self:
        """The frontier of the first `size` leaves of a stored tree."""
        frontier = cls()
        frontier.size = size
        frontier._peaks = _peaks(0, size, subtree)
        return frontier

    def append(self, leaf: bytes) -> bytes:
        """Add a leaf; return the joined hashes of the subtrees it completes, level 0 first.

        So subtree (level, index) is hash number `level` of leaf (index + 1) * 2**level - 1.
        """
        return self.append_hash(leaf_hash(leaf))

    def append_hash(self, hashed: bytes) -> bytes:
        """The same, for a leaf of which only the hash is known."""
        completed = top = hashed
        carry = self.size
        while carry & 1:  # As in adding one to a binary number: equal subtrees merge.
            top = node_hash(self._peaks.pop(), top)
            completed += top
            carry >>= 1
        self._peaks.append(top)
        self.size += 1
        return completed

    def root(self) -> bytes:
        return _fold(self._peaks)


def root(size: int, subtree: Subtree) -> bytes:
    """The hash of the first `size` leaves (RFC 9162, 2.1.1)."""
    return _span_hash(0, size, subtree)


def prove_inclusion(index: int, size: int, subtree: Subtree) -> list[bytes]:
    """The siblings on the way from leaf `index`, counted from 0, to the root (2.1.3.1)."""
    if not 0 <= index < size:
        raise ValueError(f"a tree of {size} leaves has no leaf {index}")
    start, end = 0, size
    siblings = []
    while end - start > 1:
        middle = _split(start, end)
        if index < middle:
            siblings.append(_span_hash(middle, end, subtree))
            end = middle
        else:
            siblings.append(_span_hash(start, middle, subtree))
            start = middle
    return siblings[::-1]


def check_inclusion(
    leaf_hash: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes
) -> bool:
    """Whether `proof` puts the leaf at `index` in the tree with this size and root (2.1.3.2)."""
    if not 0 <= index < size:
        return False
    reached = _climb(leaf_hash, index, size - 1, proof)
    return reached is not None and reached[1] == root


def prove_consistency(old: int, size: int, subtree: Subtree) -> list[bytes]:
    """The hashes that show the first `old` leaves to be a prefix of the first `size` (2.1.4.1)."""
    if not 0 < old <= size:
        raise ValueError(f"no consistency proof leads from {old} leaves to {size}")
    start, end = 0, size
    hashes = []
    while old < end:
        middle = _split(start, end)
        if old <= middle:
            hashes.append(_span_hash(middle, end, subtree))
            end = middle
        else:
            hashes.append(_span_hash(start, middle, subtree))
            start = middle
    if start > 0:  # Otherwise this span is the old tree, whose root the checker holds.
        hashes.append(_span_hash(start, end, subtree))
    return hashes[::-1]


def check_consistency(
    old: int, size: int, proof: Sequence[bytes], old_root: bytes, root: bytes
) -> bool:
    """Whether `proof` shows that the old tree is a prefix of the new one (2.1.4.2).

    An empty old tree is refused: it is a prefix of any history, so it vouches for none.
    """
    if not 0 < old <= size:
        return False
    if old == size:
        return not proof and old_root == root
    if old.bit_count() == 1:
        proof = [old_root, *proof]
    if not proof:
        return False
    index, last = old - 1, size - 1
    while index & 1:  # The proof starts at the old tree's last complete subtree.
        index, last = index >> 1, last >> 1
    return _climb(proof[0], index, last, proof[1:]) == (old_root, root)


def _climb(
    node: bytes, index: int, last: int, siblings: Sequence[bytes]
) -> tuple[bytes, bytes] | None:
    """Hash upwards from node `index` of a level whose nodes are numbered 0 to `last`.

    Returns the root of the tree that ends with this node and the root of the whole tree, or None
    if the siblings do not have the shape of a path to the top.
    """
    if any(len(each) != HASH_BYTES for each in (node, *siblings)):
        return None
    prefix = whole = node
    for sibling in siblings:
        if last == 0:
            return None
        if index & 1 or index == last:
            prefix, whole = node_hash(sibling, prefix), node_hash(sibling, whole)
            while not index & 1:  # A last node without a sibling rose unchanged.
                index, last = index >> 1, last >> 1
        else:
            whole = node_hash(whole, sibling)
        index, last = index >> 1, last >> 1
    return (prefix, whole) if last == 0 else None


def _split(start: int, end: int) -> int:
    """Where the right half of a span of two or more leaves begins."""
    return start + (1 << ((end - start - 1).bit_length() - 1))


def _span_hash(start: int, end: int, subtree: Subtree) -> bytes:
    return _fold(_peaks(start, end, subtree))


def _peaks(start: int, end: int, subtree: Subtree) -> list[bytes]:
    """The hashes of the complete subtrees that make up a node's span, largest first."""
    if end < start:
        raise ValueError(f"a tree cannot have {end - start} leaves")
    peaks = []
    while start < end:
        level = (end - start).bit_length() - 1
        peaks.append(subtree(level, start >> level))
        start += 1 << level
    return peaks


def _fold(peaks: Sequence[bytes]) -> bytes:
    if not peaks:
        return EMPTY_ROOT
    top = peaks[-1]
    for peak in reversed(peaks[:-1]):
        top = node_hash(peak, top)
    return top
