"""A large bundle is unpacked once, and its copy can neither mislead nor give anything away."""

import os
import sqlite3
import stat
import time
from contextlib import closing
from pathlib import Path

import pytest

from evalledger.ledger.bundle import load, unpacked
from evalledger.ledger.bundle.archive import Archive


@pytest.fixture
def copies(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALLEDGER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(unpacked, "MIN_BUNDLE_BYTES", 1)
    monkeypatch.setattr(unpacked, "_CHUNK_BYTES", 5000)
    return tmp_path / "cache" / "bundles"


@pytest.fixture
def unpackings(monkeypatch):
    calls, unpack = [], load._unpack
    monkeypatch.setattr(load, "_unpack", lambda *given: calls.append(unpack(*given)))
    return calls


def bundled(lab, subject, scores=(1, 0, 1, 1)):
    rows = "".join(f"q{n},Reply {n},{score}\n" for n, score in enumerate(scores))
    lab("import", lab.write(f"{subject}.csv", f"item,response,score\n{rows}"))
    lab("bundle", f"{subject}.zip", "--subject", subject)
    return "--ledger", f"{subject}.zip"


def score(lab, bundle):
    (row,) = lab.table("scores", *bundle)
    return row["score"]


def test_later_commands_unpack_nothing_and_show_the_same(lab, copies, unpackings):
    bundled(lab, "other")
    bundle = bundled(lab, "north")
    commands = [("log",), ("scores",), ("show", "--item", "q1")]
    shown = [lab(*command, *bundle).output for command in commands * 2]
    assert len(unpackings) == 1 and shown[:3] == shown[3:] and "Reply 1" in shown[2]
    assert score(lab, bundle) == 0.75


def test_a_copy_is_private_and_holds_nothing_readable(lab, copies):
    lab("verify", *bundled(lab, "north"))
    (copy,) = copies.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (copies, copy)] == [0o700, 0o600]
    assert not any(word in copy.read_bytes() for word in (b"north", b"SQLite", b"episode"))


def test_a_changed_or_foreign_copy_is_not_read(lab, copies, unpackings):
    lab("scores", *bundled(lab, "south", (0, 0)))
    (foreign,) = copies.iterdir()
    lab("scores", *(bundle := bundled(lab, "north")))
    (own,) = set(copies.iterdir()) - {foreign}
    good = own.read_bytes()
    flipped = good[:-100] + bytes([good[-100] ^ 1]) + good[-99:]
    for count, bad in enumerate([foreign.read_bytes(), flipped, good[:-1], good[:20], b""], 3):
        own.write_bytes(bad)
        assert score(lab, bundle) == 0.75 and len(unpackings) == count


@pytest.mark.parametrize(
    "command", [("verify",), ("audit",), ("report", "r.html"), ("export", "out"), ("copy", "c.db")]
)
def test_no_check_rests_on_a_copy_even_if_its_owner_forged_it(lab, copies, command):
    bundle, sound = bundled(lab, "north"), lab.folder / "sound.db"
    lab("scores", *bundle)
    with closing(Archive(Path("north.zip"))) as archive:
        assert unpacked.UnpackedCopy.of(archive).restore(sound)
    with closing(sqlite3.connect(sound)) as database:
        assert database.execute("SELECT count(*) FROM content").fetchone()[0] > 4
    altered = bytearray(Path("north.zip").read_bytes())
    altered[altered.index(b"content.jsonl") + 100] ^= 1
    Path("north.zip").write_bytes(altered)
    with closing(Archive(Path("north.zip"))) as archive:
        unpacked.UnpackedCopy.of(archive).keep(sound)
    assert score(lab, bundle) == 0.75
    assert "was altered" in lab(*command, *bundle, status=1).output


def test_few_copies_are_kept_and_not_for_long(lab, copies):
    for subject in ("north", "south", "east", "west"):
        lab("scores", *(bundle := bundled(lab, subject)))
    assert len(list(copies.iterdir())) == 3
    for copy in copies.iterdir():
        os.utime(copy, (eight_days_ago := time.time() - 8 * 86400, eight_days_ago))
    lab("scores", *bundle)
    assert len(list(copies.iterdir())) == 1


def test_a_cache_that_is_off_or_open_to_others_is_not_used(lab, copies, monkeypatch):
    bundle = bundled(lab, "north")
    copies.mkdir(parents=True)
    copies.chmod(0o755)
    assert score(lab, bundle) == 0.75
    copies.chmod(0o700)
    monkeypatch.setenv("EVALLEDGER_CACHE", "off")
    assert score(lab, bundle) == 0.75 and not any(copies.iterdir()) and not Path("off").exists()
