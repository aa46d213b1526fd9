"""The protocol, against a witness in a process of its own."""

import shutil

import httpx
import pytest

from evalledger.ledger.proofs.checkpoints import Checkpoint
from evalledger.ledger.proofs.cosignatures import WitnessKey
from support.endpoint import Response
from support.lab import Lab
from support.quiz import quiz


def test_a_cosignature_is_printed_and_recorded(lab, witness):
    key = WitnessKey.parse(witness.key)
    for size in (1, 2, 3):  # Each command must learn again which size the witness holds.
        printed = Checkpoint.parse(lab("checkpoint", "--witness", witness.url).stdout)
        assert printed.size == size and key.accepts(printed.note)
    assert [leaf["data"]["size"] for leaf in lab.events("checkpoint.cosigned")] == [1, 2, 3]
    lab.write("kept", str(printed.note))
    lab("verify", "--checkpoint", "kept", "--key", lab("key").stdout)


def test_prove_since_0_is_a_first_contact(lab, witness):
    def submit():
        request = lab("prove", "--since", 0).stdout
        return httpx.post(f"{witness.url}/add-checkpoint", content=request, trust_env=False)

    origin = lab("key", "--for-witness").stdout.splitlines()[0]
    witness.set("logs", f"{origin}\nvkey {lab('key').stdout}")
    assert submit().status_code == 200
    assert (submit().status_code, submit().text) == (409, "1\n")
    # The key's own name, which was enrolled here, serves as well as the origin.
    lab("checkpoint", "--witness", witness.url)


def test_the_enrolled_key_is_named_after_the_origin(lab, witness):
    origin, vkey = (line.split()[1] for line in lab("key", "--for-witness").stdout.splitlines())
    assert origin == lab("checkpoint").stdout.splitlines()[0] == vkey.split("+")[0]
    assert vkey.split("+", 2)[2] == lab("key").stdout.strip().split("+", 2)[2]


def test_an_unknown_log_a_wrong_key_and_a_dead_witness_write_nothing(lab, witness):
    def told(status):
        result = lab("checkpoint", "--witness", witness.url, status=status)
        assert result.stdout == "" and len(lab.events()) == 1
        return result.stderr

    (lab.folder / "signing.key").unlink()
    assert "(HTTP 403)" in told(2)
    witness.set("logs", "")
    vkey = lab("key", "--for-witness").stdout.split()[-1]
    assert "(HTTP 404)" in told(2) and vkey in told(2)
    witness.stop()
    assert "cannot be reached" in told(3)


@pytest.mark.parametrize("seen, other", [(0, 0), (0, 3), (3, 0)])
def test_a_copy_of_any_length_is_refused(lab, witness, endpoint, seen, other):
    copy = Lab(lab.folder, shutil.copy(lab.ledger, lab.folder / "copy.db"))
    endpoint.handler = lambda request: "1"
    lab("run", quiz(lab, endpoint.url, 1 + seen))
    copy("run", quiz(lab, endpoint.url, 1 + other))
    lab("checkpoint", "--witness", witness.url)
    assert "another history" in copy("checkpoint", "--witness", witness.url, status=1).stderr
    assert copy.events("checkpoint.cosigned") == []


@pytest.mark.parametrize(
    "response, status, told",
    [
        (Response(200, b"<html>\x1b[2J</html>"), 2, "no Ed25519 cosignature"),
        (Response(200, b""), 2, "no Ed25519 cosignature"),
        (Response(200, b"x" * 10**6), 2, "no Ed25519 cosignature"),
        (Response(302, b"", {"Location": "/elsewhere"}), 2, "HTTP 302"),
        (Response(429), 3, "HTTP 429"),
    ],
    ids=["page", "empty", "huge", "redirect", "busy"],
)
def test_what_is_no_witness_is_named(lab, witness, endpoint, response, status, told):
    endpoint.handler = lambda request: response
    url = endpoint.url.replace("//", "//user:hunter2@")
    said = lab("checkpoint", "--witness", url, status=status).stderr
    assert told in said and "hunter2" not in said and len(lab.events()) == 1


def test_bad_uses_are_refused(lab, witness):
    lab("bundle", "all.zip")
    for words, told in [
        (["--witness", witness.key], "the witness's URL"),
        (["--witness", witness.url] * 2, "Give one --witness"),
        (["--witness", witness.url, "--ledger", "all.zip"], "is a bundle"),
        (["--witness", witness.url, "--ledger", "absent.db"], "absent.db"),
    ]:
        assert told in lab("checkpoint", *words, status=2).stderr
    assert not (lab.folder / "absent.db").exists()
