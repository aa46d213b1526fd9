"""The manual's test vectors hold for the product and for the small verifier."""

import json
import re
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

import pytest

from evalledger.ledger.open import open_snapshot
from evalledger.ledger.proofs import merkle
from evalledger.ledger.proofs.notes import Signer
from evalledger.projections.audit import small_verifier
from evalledger.projections.query import Query
from support.manual import ROOT
from support.small import small

PAGE = (ROOT / "docs/reference/test-vectors.md").read_text("utf-8")
FILES = dict(re.findall(r"as `([\w.]+)`:\n\n```\w+\n(.*?)^```", PAGE, re.M | re.S))
KEY = json.loads(FILES["manifest.json"])["key"]


@pytest.fixture
def bundle(lab):
    with ZipFile("b.zip", "w") as archive:
        for name, text in FILES.items():
            archive.writestr(name, text)
    return small_verifier.open_bundle(Path("b.zip"), [], None)


def test_the_files_are_a_bundle_signed_by_the_stated_key(lab, bundle):
    counts = "22 events and 1 piece"
    assert counts in lab("verify", "--ledger", "b.zip", "--key", KEY).stdout
    assert counts in small("b.zip", "--key", KEY)
    body = FILES["checkpoint"].split("\n\n")[0] + "\n"
    assert str(Signer("example", bytes(range(32))).sign(body)) == FILES["checkpoint"]
    (commitment,) = re.findall(r"commits to:\n`(\w+)`", PAGE)
    assert bundle.events[1].content == {"rules": f"public:{commitment}"}


def test_the_hashes(bundle):
    leaves = FILES["leaves.jsonl"].encode().splitlines()
    single = re.findall(r"Leaf at position (\d+) \| `(\w+)`", PAGE)
    trees = re.findall(r"The first (\d+) leaves \| `(\w+)`", PAGE)
    assert len(single) == len(trees) == 3
    for position, expected in single:
        index = int(position) - 1
        assert merkle.leaf_hash(leaves[index]).hex() == bundle.hashes[index].hex() == expected
    with open_snapshot("b.zip") as snapshot:
        for size, expected in trees:
            assert merkle.root(int(size), snapshot.subtree).hex() == expected
            assert small_verifier.tree_hash(bundle.hashes[: int(size)]).hex() == expected


def test_the_drawn_panels(bundle):
    rows = re.findall(r"^\| (\d) \| `(.+)` \| (.+) \| (.+) \|$", PAGE, re.M)
    assert len(rows) == 3
    run, rules = small_verifier.read_runs(bundle, 22)["one"], small_verifier.read_rules(bundle)
    with open_snapshot("b.zip") as snapshot:
        (scored,) = Query(snapshot)
    for number, lot, order, counted in rows:
        hashes = sorted((sha256(f"{lot}/{j}".encode()).hexdigest()[:8], j) for j in "abcd")
        assert ", ".join(f"{judge} {start}" for start, judge in hashes) == order
        seated = scored.context.seating_for(scored.episodes[int(number)].plan).counted
        found, _ = small_verifier.seat(run.plan["subject"], run.panels[None], rules["r@1"], lot)
        assert [*seated] == found == counted.split(", ")


def test_the_worked_score(lab, bundle):
    stated = re.findall(r"^\| `(\w+)` \| .+ \| ([\d.]+) \|$", PAGE, re.M)
    assert len(stated) == 6
    run, rules = small_verifier.read_runs(bundle, 22)["one"], small_verifier.read_rules(bundle)
    figure, caveats = small_verifier.Scoring(run, "score", rules["r@1"], rules).figure(method=2)
    row = lab.score("--ledger", "b.zip")
    for name, value in stated:
        assert row[name] == figure[name] == float(value)
    assert row["low_coverage"] and caveats == {"low_coverage"}
