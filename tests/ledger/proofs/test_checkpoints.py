import json
import os
import subprocess
from pathlib import Path

import pytest

from evalledger.ledger.open import open_snapshot
from evalledger.ledger.proofs.keys import load_signer
from evalledger.ledger.proofs.notes import Signer
from evalledger.ledger.prove import sign_checkpoint
from support.databases import unguarded
from support.forgery import rehash

STRANGER = str(Signer("stranger", bytes(32)).verifier)


@pytest.fixture
def key(lab):
    """A ledger with a few scores, and its checkpoint in the file `held`."""
    lab("import", lab.write("a.csv", "item,score\na,1\nb,2\nc,3\n"))
    (lab.folder / "held").write_bytes(lab("checkpoint").stdout_bytes)
    return lab("key").stdout.strip()


def test_verify_says_what_it_could_not_check(lab, key):
    (lab.folder / "signing.key").unlink()
    assert "no checkpoint was given" in lab("verify").stdout
    assert "Who signed" in lab("verify", "--checkpoint", "held").stdout
    assert "Not checked" not in lab("verify", "--checkpoint", "held", "--key", key).stdout
    assert "--checkpoint" in lab("verify", "--key", key, status=2).stderr
    before = len(lab.events())
    lab("import", lab.write("b.csv", "item,score\na,1\n"))
    report = lab("verify", "--checkpoint", "held", "--key", key).stdout
    assert f"it lacks {len(lab.events()) - before} events" in report
    assert not (lab.folder / "signing.key").exists()


def test_files_that_went_through_windows(lab, key):
    for name, text in (("held", Path("held").read_text()), ("public key", f"{key}\n")):
        Path(name).write_text(f"{text}\n", encoding="utf-8-sig", newline="\r\n")
    assert "signed by" in lab("verify", "--checkpoint", "held", "--key", "public key").stdout


def test_each_mix_up_is_named(lab, key):
    def refusal(checkpoint, key, status):
        return lab("verify", "--checkpoint", checkpoint, "--key", key, status=status).stderr

    lab("import", "a.csv", "--ledger", "other.db")
    lab.write("other", lab("checkpoint", "--ledger", "other.db").stdout)
    text, secret = Path("held").read_text(), Path("signing.key").read_text().strip()
    lab.write("edited", text.replace("\n", "\n1", 1))
    lab.write("cut", text[:60])
    assert "Wrong key" in refusal("held", STRANGER, 1)
    assert "checkpoint of another ledger" in refusal("other", key, 1)
    assert "was altered" in refusal("edited", key, 1)
    assert "not a whole checkpoint" in refusal("cut", key, 2)
    assert "No such file" in refusal("absent", key, 2)
    assert "neither a file nor a verifier key" in refusal("held", "x" * 5000, 2)
    for given in (secret, "signing.key"):
        assert "must stay secret" in (message := refusal("held", given, 2))
        assert secret[-20:] not in message


def rebuild(lab, change):
    """A ledger that is sound in itself, with every hash worked out afresh."""
    leaves = change(lab("log", "--format", "jsonl").stdout_bytes.splitlines())
    with unguarded(lab.ledger) as sql:
        sql("DELETE FROM events WHERE position > ?", len(leaves))
        for position, leaf in enumerate(leaves, 1):
            sql("UPDATE events SET leaf = ? WHERE position = ?", leaf, position)
        rehash(sql)


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        (lambda leaves: leaves[:-1], "cut short"),
        (lambda leaves: [leaf.replace(b":2.0", b":9.0") for leaf in leaves], "rewritten"),
    ],
)
@pytest.mark.both_databases
def test_only_a_checkpoint_catches_a_history_that_is_sound_in_itself(lab, key, change, saying):
    rebuild(lab, change)
    lab.write("fresh", lab("checkpoint").stdout)
    lab("verify", "--checkpoint", "fresh", "--key", key)
    both = "--checkpoint", "fresh", "--checkpoint", "held"
    assert saying in lab("verify", *both, "--key", key, status=1).stderr


@pytest.mark.parametrize(
    "words", [[], [0], [99], ["--since", -1], ["--since", 99], [1, "--since", 1]]
)
def test_a_proof_that_cannot_exist(lab, key, words):
    assert lab("prove", *words, status=2).stdout == ""


def altered(case):
    """The case with each line of its proof changed in turn, and with other things to prove."""
    lines = case["Proof"].split("\n")
    for at, line in enumerate(lines):
        if line:
            changed = line[:-9] + ("B" if line[-9:-8] == "A" else "A") + line[-8:]
            yield case | {"Proof": "\n".join([*lines[:at], changed, *lines[at + 1 :]])}
    yield case | {"Key": STRANGER}
    yield case | {"Leaf": case.get("Leaf", "") + " ", "Old": ""}


def test_go_accepts_our_checkpoints_and_proofs_and_no_altered_ones(lab, key, go_path):
    signer, cases = load_signer(lab.folder / "signing.key"), []
    with open_snapshot(lab.ledger) as snapshot:
        for at, leaf in enumerate(lab("log", "--format", "jsonl").stdout.splitlines(), 1):
            old = sign_checkpoint(snapshot.as_of(at), signer)
            cases.append({"Key": key, "Proof": lab("prove", at).stdout, "Leaf": leaf})
            cases.append({"Key": key, "Proof": lab("prove", "--since", at).stdout, "Old": old})
    assert len(cases) > 16
    wrong = [other for case in cases for other in altered(case)]
    verdicts = subprocess.check_output(
        ["go", "run", Path(__file__).with_name("check.go")],
        input="\n".join(map(json.dumps, cases + wrong)),
        env=os.environ | {"GO111MODULE": "off", "GOPATH": go_path, "CGO_ENABLED": "0"},
        text=True,
    ).splitlines()
    assert [verdict == "ok" for verdict in verdicts] == [True] * len(cases) + [False] * len(wrong)
