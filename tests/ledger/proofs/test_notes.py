from concurrent.futures import ThreadPoolExecutor

import pytest

from evalledger.ledger.errors import BadInput
from evalledger.ledger.proofs.checkpoints import Checkpoint
from evalledger.ledger.proofs.keys import load_signer
from evalledger.ledger.proofs.notes import Note, Signer, Verifier
from support.databases import stored

# The example in C2SP's signed-note.
KEY = "example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k"
NOTE = (
    "This is an example message.\n\n— example.com/foo Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2ONn"
    "cAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72IneyaQM=\n"
)
ROOT = "A" * 43 + "="
SIGNER = Signer("me", bytes(range(32)))


def accepted(note):
    try:
        return Verifier.parse(KEY).accepts(Note.parse(note))
    except ValueError:
        return False


def test_the_published_example():
    assert accepted(NOTE)
    assert (str(Note.parse(NOTE)), str(Verifier.parse(KEY))) == (NOTE, KEY)


def test_no_other_character_will_do_anywhere():
    for at, old in enumerate(NOTE):
        for new in ("", chr(ord(old) + 1), f"{old}\n", f" {old}"):
            assert not accepted(NOTE[:at] + new + NOTE[at + 1 :]), (at, new)


def test_other_signatures_are_skipped_but_a_bad_one_of_ours_is_not():
    (witness,) = SIGNER.sign("anything\n").signatures
    assert accepted(f"{NOTE}{witness}\n")
    assert not accepted(NOTE + NOTE.split("\n\n")[1].replace("srV1", "srV2"))
    assert not accepted(NOTE + f"{witness}\n" * 100)


@pytest.mark.parametrize(
    "key", [KEY.replace("530d", "530D"), KEY.replace("foo", "fo"), KEY[:-4], f"{KEY}=", ""]
)
def test_a_key_has_one_spelling(key):
    with pytest.raises(ValueError):
        Verifier.parse(key)


@pytest.mark.parametrize(
    "lines",
    [f"07\n{ROOT}", f"+7\n{ROOT}", f"0\n{ROOT}", f"٧\n{ROOT}", f"7\n{'A' * 42}B=", "7\nAAAA", "7"],  # noqa: RUF001
)
def test_a_checkpoint_has_one_spelling(lines):
    assert Checkpoint.parse(str(SIGNER.sign(f"o\n7\n{ROOT}\n"))).size == 7
    with pytest.raises(BadInput, match="not a whole checkpoint"):
        Checkpoint.parse(str(SIGNER.sign(f"o\n{lines}\n")))


def test_those_who_start_together_share_one_private_key(tmp_path):
    path = tmp_path / "new" / "key"
    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(load_signer, [path] * 16))) == 1
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(path.parent.iterdir()) == [path]


def test_the_key_needs_no_ledger_and_replaces_no_file(lab):
    key = lab("key").stdout
    assert lab("key").stdout == key
    assert stored(lab.ledger) is None
    lab.write("signing.key", key)
    assert "not a signing key" in lab("key", status=2).stderr
    assert (lab.folder / "signing.key").read_text() == key
