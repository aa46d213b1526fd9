import json
from base64 import b64decode
from hashlib import sha256

import pytest

from evalledger.ledger.proofs import merkle

LEAVES = [f"leaf {number}".encode() for number in range(40)]
SIZES = range(1, len(LEAVES) + 1)
STRANGER = sha256(b"in no tree").digest()


def defined_root(leaves):
    """RFC 6962's recursive definition, which shares no code with the module."""
    if len(leaves) < 2:
        return sha256(b"".join(b"\x00" + leaf for leaf in leaves)).digest()
    k = max(2**power for power in range(len(leaves)) if 2**power < len(leaves))
    return sha256(b"\x01" + defined_root(leaves[:k]) + defined_root(leaves[k:])).digest()


def stored(leaves):
    """Keep each append's answer in the leaf's row, as the store does."""
    frontier = merkle.Frontier()
    rows = [frontier.append(leaf) for leaf in leaves]
    return lambda level, index: rows[((index + 1) << level) - 1][32 * level : 32 * level + 32]


def damaged(proof):
    """Each hash flipped, cut short, dropped and doubled in turn, and one added at either end."""
    for place, each in enumerate(proof):
        for instead in ([bytes([each[0] ^ 1]) + each[1:]], [each[:-1]], [], [each, each]):
            yield proof[:place] + instead + proof[place + 1 :]
    yield [STRANGER, *proof]
    yield [*proof, STRANGER]


ROOTS = [defined_root(LEAVES[:size]) for size in range(len(LEAVES) + 1)]


def test_the_published_three_leaf_root():
    found = merkle.root(3, stored([b"", b"\x00", b"\x10"]))
    assert found.hex() == "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77"


def test_an_append_returns_every_subtree_that_it_completes():
    frontier = merkle.Frontier()
    for size, leaf in enumerate(LEAVES, 1):
        widths = [width for width in (1, 2, 4, 8, 16, 32) if size % width == 0]
        expected = b"".join(defined_root(LEAVES[size - width : size]) for width in widths)
        assert frontier.append(leaf) == expected
        assert (frontier.size, frontier.root()) == (size, ROOTS[size])


def test_a_tree_can_be_taken_up_again_at_any_size():
    for size, expected in enumerate(ROOTS):
        subtree = stored(LEAVES[:size])
        frontier = merkle.Frontier.at(size, subtree)
        assert frontier.root() == merkle.root(size, subtree) == expected
        for leaf in LEAVES[size:]:
            frontier.append(leaf)
        assert frontier.root() == ROOTS[-1]


@pytest.mark.parametrize("size", SIZES)
def test_every_inclusion_proof_holds_and_no_damaged_one_does(size):
    subtree, root = stored(LEAVES[:size]), ROOTS[size]
    for index in range(size):
        leaf = merkle.leaf_hash(LEAVES[index])
        proof = merkle.prove_inclusion(index, size, subtree)
        assert merkle.check_inclusion(leaf, index, size, proof, root)
        assert not merkle.check_inclusion(STRANGER, index, size, proof, root)
        assert not merkle.check_inclusion(leaf, index, size, proof, STRANGER)
        assert not merkle.check_inclusion(leaf, index, size * 2, proof, root)
        for other in set(range(-1, size + 1)) - {index}:
            assert not merkle.check_inclusion(leaf, other, size, proof, root)
        for bad in damaged(proof):
            assert not merkle.check_inclusion(leaf, index, size, bad, root)


@pytest.mark.parametrize("size", SIZES)
def test_every_consistency_proof_holds_and_no_damaged_one_does(size):
    subtree, root = stored(LEAVES[:size]), ROOTS[size]
    for old in range(1, size + 1):
        proof = merkle.prove_consistency(old, size, subtree)
        assert merkle.check_consistency(old, size, proof, ROOTS[old], root)
        assert not merkle.check_consistency(old, size, proof, STRANGER, root)
        assert not merkle.check_consistency(old, size, proof, ROOTS[old], STRANGER)
        for other in set(range(size + 1)) - {old}:
            assert not merkle.check_consistency(other, size, proof, ROOTS[other], root)
        for bad in damaged(proof):
            assert not merkle.check_consistency(old, size, bad, ROOTS[old], root)


def test_bytes_cannot_be_moved_from_one_hash_to_its_neighbour():
    left, right = (merkle.leaf_hash(leaf) for leaf in LEAVES[:2])
    assert not merkle.check_inclusion(left + right[:1], 0, 2, [right[1:]], ROOTS[2])
    assert not merkle.check_inclusion(left + right, 0, 1, [], left + right)


def test_a_negative_size_is_consistent_with_nothing():
    assert not merkle.check_consistency(-1, -1, [], STRANGER, STRANGER)


def test_proofs_at_the_right_edge_of_a_tree_of_hundreds():
    leaves = [b"%d" % number for number in range(601)]
    subtree, root = stored(leaves), defined_root(leaves)
    proof = merkle.prove_inclusion(600, 601, subtree)
    assert merkle.check_inclusion(merkle.leaf_hash(b"600"), 600, 601, proof, root)
    for old in (300, 600, len(leaves)):
        proof = merkle.prove_consistency(old, 601, subtree)
        assert merkle.check_consistency(old, 601, proof, defined_root(leaves[:old]), root)


@pytest.mark.parametrize(
    ("function", "numbers"),
    [
        (merkle.root, [-1]),
        (merkle.Frontier.at, [-1]),
        (merkle.prove_inclusion, [-1, 4]),
        (merkle.prove_inclusion, [4, 4]),
        (merkle.prove_inclusion, [5, 4]),
        (merkle.prove_consistency, [-1, 4]),
        (merkle.prove_consistency, [0, 4]),
        (merkle.prove_consistency, [5, 4]),
    ],
)
def test_what_cannot_exist_is_refused(function, numbers):
    with pytest.raises(ValueError, match=f" {numbers[-1]} leaves|from {numbers[0]} leaves"):
        function(*numbers, stored(LEAVES))


@pytest.fixture
def vectors(public_data):
    """The Certificate Transparency maintainers' test data."""
    return lambda name: json.loads((public_data / f"reference/rfc6962_{name}.json").read_bytes())


@pytest.fixture
def reference_tree(vectors):
    return stored([bytes.fromhex(leaf) for leaf in vectors("tree")["leaves_hex"]])


def test_reference_roots(vectors, reference_tree):
    tree = vectors("tree")
    assert [reference_tree(0, index).hex() for index in range(8)] == tree["leaf_hashes_hex"]
    roots = [merkle.root(size, reference_tree).hex() for size in range(9)]
    assert roots == tree["roots_hex_by_size"]


def test_reference_inclusion_proofs(vectors, reference_tree):
    reproduced = 0
    for case in vectors("inclusion"):
        index, size = case["leafIdx"], case["treeSize"]
        leaf, root = b64decode(case["leafHash"]), b64decode(case["root"])
        proof = [b64decode(each) for each in case["proof"] or []]
        assert merkle.check_inclusion(leaf, index, size, proof, root) != case["wantErr"], case
        if case["desc"] == "happy path":
            assert merkle.prove_inclusion(index, size, reference_tree) == proof
            reproduced += 1
    assert reproduced > 1


def test_reference_consistency_proofs(vectors, reference_tree):
    reproduced = 0
    for case in vectors("consistency"):
        old, size = case["size1"], case["size2"]
        roots = b64decode(case["root1"]), b64decode(case["root2"])
        proof = [b64decode(each) for each in case["proof"] or []]
        assert merkle.check_consistency(old, size, proof, *roots) != case["wantErr"], case
        if case["desc"] == "happy path":
            assert merkle.prove_consistency(old, size, reference_tree) == proof
            reproduced += 1
    assert reproduced > 1
