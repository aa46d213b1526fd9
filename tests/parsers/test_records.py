"""What an auditor is handed: leaves, checkpoints, keys and bundles. And `--as-of`."""

import io
import json
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalledger.cli.options import View
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.proofs.checkpoints import Checkpoint
from evalledger.ledger.proofs.keys import load_signer, read_verifier
from evalledger.ledger.proofs.notes import Signer
from evalledger.ledger.store.snapshot import read_leaf
from evalledger.projections.audit.verify import check_integrity
from parsers.inputs import WORDS, clearly, examples, garbled, garbled_text, spoiled

KEPT = Path(__file__).parents[1] / "compatibility/format-1"
BUNDLE = (KEPT / "bundle.zip").read_bytes()
with zipfile.ZipFile(io.BytesIO(BUNDLE)) as _file:
    MEMBERS = {name: _file.read(name) for name in _file.namelist()}
LEAVES = {leaf["type"]: leaf for leaf in map(json.loads, MEMBERS["leaves.jsonl"].splitlines())}
KEY = (KEPT / "verifier.key").read_text().strip()


def from_file(read, data):
    with TemporaryDirectory() as folder:
        (path := Path(folder, "file")).write_bytes(data)
        return read(path)


def as_leaf(value):
    return json.dumps(value, separators=(",", ":")).encode()


@examples(200)
@given(st.sampled_from(list(LEAVES.values())).flatmap(lambda leaf: spoiled(leaf, as_leaf)))
def test_leaves(leaf):
    with clearly():
        assert read_leaf(1, leaf).event.TYPE in leaf.decode(errors="replace")


@examples(100)
@given(garbled(MEMBERS["checkpoint"]))
def test_notes_and_checkpoints(data):
    with clearly():
        checkpoint = from_file(Checkpoint.read, data)
        checkpoint.require_signature(read_verifier(KEY))
        assert MEMBERS["checkpoint"].decode().startswith(checkpoint.note.text)


@examples(100)
@given(garbled_text(KEY), st.booleans())
def test_verifier_keys(text, in_a_file):
    data = text.encode(errors="surrogateescape")
    with clearly():
        key = from_file(lambda p: read_verifier(str(p)), data) if in_a_file else read_verifier(text)
        assert str(key) == KEY


@examples(50)
@given(garbled(Signer("name", bytes(32)).secret().encode()))
def test_signing_keys(data):
    with clearly():
        assert from_file(load_signer, data).seed == bytes(32)


def bundle_with(name, data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as file:
        for member, value in (MEMBERS | {name: data}).items():
            file.writestr(zipfile.ZipInfo(member), value)
    return packed.getvalue()


def verified_root(path):
    with open_snapshot(path) as snapshot:
        return None if check_integrity(snapshot).faults else snapshot.root()


BUNDLES = {
    **{name: garbled(data) for name, data in MEMBERS.items()},
    "manifest.json": spoiled(json.loads(MEMBERS["manifest.json"])),
    # The archive's directory is at its end.
    "archive": garbled(BUNDLE) | garbled(BUNDLE[-300:]).map(lambda end: BUNDLE[:-300] + end),
}
ROOT = Checkpoint.parse(MEMBERS["checkpoint"].decode()).root


def test_the_sample_is_valid():
    assert from_file(verified_root, bundle_with("checkpoint", MEMBERS["checkpoint"])) == ROOT


@pytest.mark.parametrize("part", BUNDLES)
@examples(20)
@given(data=st.data())
def test_bundles(part, data):
    changed = data.draw(BUNDLES[part])
    with clearly():
        bundle = changed if part == "archive" else bundle_with(part, changed)
        assert from_file(verified_root, bundle) in (None, ROOT)


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    path = tmp_path_factory.mktemp("as-of") / "ledger.db"
    path.write_bytes((KEPT / "ledger.sqlite").read_bytes())
    return str(path)


@examples(100)
@given(
    st.sampled_from(["12", "2026-01-31", "2026-01-31T09:00:00.5+01:00"]).flatmap(garbled_text)
    | st.sampled_from(WORDS)
    | st.datetimes().map(str)
    | st.integers().map(str)
)
def test_as_of(ledger, text):
    with clearly(), View(ledger, as_of=text).open() as query:
        assert len(query.runs) <= query.snapshot.size
