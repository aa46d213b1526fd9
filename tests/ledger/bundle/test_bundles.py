import json
import random
import tempfile
import tracemalloc
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_STORED, ZipFile

import pytest

from evalledger.ledger.bundle import archive
from evalledger.ledger.bundle.archive import CHECKPOINT, CONTENT, LEAVES, MANIFEST
from evalledger.ledger.errors import EvalledgerError
from evalledger.ledger.events import ItemDefined
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream
from evalledger.ledger.open import open_snapshot
from support.endpoint import Endpoint
from support.lab import Lab, panel
from support.small import small

TIERS = ("public", "shared", "all")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Two runs on other editions of their items, a protected rule field and an erasure."""
    lab = Lab(tmp_path_factory.mktemp("original"))
    rules = {"weighting": {"a": 1234.5678, "b": 1}, "protected": ["weighting"]}
    with Endpoint(panel) as server:
        lab("run", lab.study(server.url, worths=(3, 8), rules=rules))
        lab("run", lab.study(server.url, worths=(3, 6), subjects={"north": "North"}, rules=rules))
    lab("erase", "--run", "central", "--item", "i0", "--reason", "asked to")
    lab("bundle", lab.folder / "b.zip", "--disclose", "all")
    return lab


@pytest.fixture
def lab(lab, original):
    original("copy", lab.ledger)
    for name in ("signing.key", "b.zip"):
        (lab.folder / name).write_bytes((original.folder / name).read_bytes())
    return lab


def members(path="b.zip"):
    with ZipFile(path) as bundle:
        return {name: bundle.read(name) for name in bundle.namelist()}


def repack(pairs, method=ZIP_DEFLATED):
    with ZipFile("b.zip", "w", method) as bundle:
        for name, data in pairs:
            bundle.writestr(name, data)


def edit(name, change):
    found = members()
    assert change(found[name]) != found[name]
    repack((found | {name: change(found[name])}).items())


def swap(old, new):
    return lambda data: data.replace(old, new, 1)


def lines(change):
    return lambda data: b"".join(change(data.splitlines(keepends=True)))


def refusal(lab, status, command="runs"):
    return lab(command, "--ledger", "b.zip", status=status).stderr


@pytest.mark.both_databases
def test_reading_commands_give_the_same_and_leave_nothing(lab, monkeypatch):
    (scratch := lab.folder / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    readers = "scores", "grades", "runs", "log --format jsonl", "show --item i1", "prove 5"
    for words in map(str.split, (*readers, "checkpoint", "scores --as-of 40")):
        assert lab(*words, "--ledger", "b.zip").stdout == lab(*words).stdout
    edit(CONTENT, swap(b"worth 8", b"worth 9"))
    refusal(lab, 1)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("filters", [[], ["--subject", "north", "--all-events"]])
@pytest.mark.both_databases
def test_what_is_disclosed(lab, tier, filters):
    lab("bundle", "b.zip", "--disclose", tier, *filters)
    found, key = members(), lab("key").stdout.strip()
    assert found[LEAVES] == lab("log", "--format", "jsonl").stdout_bytes
    whole = b"".join(found.values())
    assert b"asked to" in whole
    assert (b"1234.5678" in whole) == (tier == "all")
    for text in (b"Question 1, worth 6", b"answer has worth 6", b"Rate it."):
        assert (text in whole) == (tier != "public")
    for text in (b"Question 1, worth 8", b"answer has worth 8"):
        assert (text in whole) == (tier != "public" and not filters)
    report = lab("verify", "--ledger", "b.zip", "--key", key).stdout
    assert ("withheld" in report) == (tier != "all" or bool(filters))
    assert "erased" in report
    assert f"Verified: {len(lab.events())} events" in small("b.zip", "--key", key)


def test_a_figure_that_needs_withheld_content_is_never_called_verified(lab):
    lab("publish", "paper", "--subject", "north")
    for flags, status in [(["all"], 0), (["shared"], 4), (["all", "--subject", "north"], 0)]:
        lab("bundle", "b.zip", "--allow-inference", "--disclose", *flags)
        report = lab("verify", "--ledger", "b.zip", status=status).stdout
        assert ("Derived 1 published figure again" in report) == (status == 0)
        assert ("Not checkable" in report) == (status == 4)
        assert ("withholds the rule `weighting`" in small("b.zip", status=status)) == (status == 4)


@pytest.mark.parametrize(
    ("name", "change", "saying", "step"),
    [
        (LEAVES, swap(b'"score":3.0', b'"score":9.0'), "do not hash to the root", "root"),
        (LEAVES, lines(lambda ls: ls[:-1]), "that its checkpoint signs", "root"),
        (LEAVES, lines(lambda ls: ls + ls[-1:]), "more events", "root"),
        (LEAVES, lambda data: data[:-9], "cut off in line", "cut off"),
        (CONTENT, swap(b"worth 8", b"worth 9"), "does not match its hash", "content"),
        (CONTENT, lines(lambda ls: ls + ls[-1:]), "repeated or out of order", "content"),
        (CONTENT, lines(lambda ls: [*ls, ls[-1].replace(b":", b":99", 1)]), "no such", "content"),
        (CONTENT, swap(b'"salt":"', b'"salt":"00'), "line 1 of content.jsonl is malf", "content"),
        (CHECKPOINT, swap(b"\n", b"\n1"), "signature does not fit", "signature"),
        (CHECKPOINT, lambda data: data[:50], "checkpoint is malformed", "not a checkpoint"),
        (MANIFEST, swap(b'"all"', b'"most"'), "malformed (disclose", "unknown tier"),
        (MANIFEST, swap(b"evalledger-", b"x"), "no verifier key", "not a verifier key"),
        (MANIFEST, lambda _: b"[" * 10**5, "not a JSON object", "malformed"),
    ],
)
def test_an_altered_bundle_does_not_open(lab, name, change, saying, step):
    edit(name, change)
    assert "was altered" in (message := refusal(lab, 1))
    assert saying in message
    assert step in small("b.zip", status=1)


@pytest.mark.parametrize(
    ("tier", "name", "change", "saying"),
    [
        ("all", CONTENT, lines(lambda ls: ls[:5] + ls[6:]), "is missing"),
        ("public", CONTENT, lines(lambda ls: ls[:-1]), "'reason' is missing"),
        ("public", MANIFEST, swap(b'"public"', b'"shared"'), "is missing"),
        ("shared", MANIFEST, swap(b'"shared"', b'"public"'), "though the manifest withholds"),
    ],
)
def test_content_is_what_the_manifest_says(lab, tier, name, change, saying):
    lab("bundle", "b.zip", "--disclose", tier)
    edit(name, change)
    assert saying in refusal(lab, 1, "verify")
    assert ("is missing" in small("b.zip", status=1)) == ("missing" in saying)


def test_a_bundle_signed_afresh_by_someone_else_fails_under_the_key(lab):
    key = lab("key").stdout.strip()
    Path("signing.key").unlink()
    lab("bundle", "b.zip")
    assert "Who signed" in lab("verify", "--ledger", "b.zip").stdout
    assert "Wrong key" in lab("verify", "--ledger", "b.zip", "--key", key, status=1).stderr
    assert "Wrong key" in small("b.zip", "--key", key, status=1)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_the_list_of_members(lab):
    found = [(name, members()[name]) for name in (MANIFEST, CHECKPOINT, LEAVES, CONTENT)]
    newer = MANIFEST, json.dumps({"format": 99})
    for pairs, status, saying in [
        ([*found, ("../extra", b"")], 1, "extra member '../extra'"),
        ([*found, found[2]], 1, "duplicate of the member leaves.jsonl"),
        (found[:3], 1, "lacks the member content.jsonl"),
        (found[1:], 2, "not a bundle"),
        ([newer, ("other", b"")], 2, "format 99, from a newer release"),
    ]:
        repack(pairs)
        assert saying in refusal(lab, status)
        small("b.zip", status=status)
    repack(found, ZIP_BZIP2)
    assert "neither stored nor deflated" in refusal(lab, 1)


@pytest.mark.parametrize(
    ("name", "size", "method", "saying"),
    [
        (CHECKPOINT, 2**16 + 1, ZIP_DEFLATED, "over 65,536"),
        (CONTENT, 2**24 + 1, ZIP_DEFLATED, "over 200 times"),
        (LEAVES, 2**24 + 1, ZIP_STORED, "line 1 of leaves.jsonl is over"),
    ],
)
def test_an_oversized_bundle(lab, name, size, method, saying):
    repack((members() | {name: b"x" * size}).items(), method)
    assert "is oversized" in (message := refusal(lab, 2))
    assert saying in message


def test_a_cut_off_bundle(lab):
    whole = Path("b.zip").read_bytes()
    for size in (4, 100, len(whole) // 2, len(whole) - 1):
        Path("b.zip").write_bytes(whole[:size])
        assert "cut off" in refusal(lab, 2)


def test_a_changed_byte_is_refused_or_changes_nothing(lab):
    whole, before = Path("b.zip").read_bytes(), members()
    places = [*range(len(whole) - 260, len(whole)), *random.Random(0).sample(range(len(whole)), 40)]
    for at in places:
        Path("b.zip").write_bytes(whole[:at] + bytes([whole[at] ^ 0xC1]) + whole[at + 1 :])
        try:
            with open_snapshot("b.zip"):
                assert members() == before
        except EvalledgerError:
            pass


def define(ledger, texts):
    stream = Stream("battery/large")
    for text in texts:
        stream.record(ItemDefined(item="i"), item=Content.of(text))
    ledger.commit(stream)


def test_our_own_bundle_is_never_too_dense_for_us(lab, ledger, monkeypatch):
    monkeypatch.setattr(archive, "SMALL_BYTES", 2**20)
    define(ledger, ["again " * 10**6])
    lab("bundle", "b.zip")
    lab("verify", "--ledger", "b.zip")


def test_memory_does_not_grow_with_the_bundle(lab, ledger):
    define(ledger, (random.Random(n).randbytes(5000).hex() for n in range(2000)))
    tracemalloc.start()
    try:
        lab("bundle", "b.zip")
        lab("verify", "--ledger", "b.zip")
        assert tracemalloc.get_traced_memory()[1] < 2000 * 10_000 / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("mode", [0o644, 0o444])
def test_writing_commands_refuse_a_bundle(lab, mode):
    before = Path("b.zip").read_bytes()
    Path("b.zip").chmod(mode)
    table = lab.write("t.csv", "item,score\na,1\n")
    for words in (["import", table], ["erase", "--run", "north", "--item", "i0", "--reason", "r"]):
        assert "is a bundle" in lab(*words, "--ledger", "b.zip", status=2).stderr
    assert Path("b.zip").read_bytes() == before


def test_a_bundle_of_a_bundle_keeps_its_checkpoint_and_gains_nothing(lab):
    Path("signing.key").unlink()
    lab("bundle", "north.zip", "--ledger", "b.zip", "--subject", "north")
    lab("bundle", "again.zip", "--ledger", "north.zip")
    assert members("again.zip") == members("north.zip")
    assert members("again.zip")[CHECKPOINT] == members()[CHECKPOINT]
    lab("verify", "--ledger", "again.zip")
    more = "bundle", "more.zip", "--ledger", "north.zip"
    assert "cannot disclose `all`" in lab(*more, "--disclose", "all", status=2).stderr
    lab("bundle", "north.zip", "--ledger", "b.zip", "--subject", "north", "--all-events")
    assert "withholds the text" in lab(*more, "--subject", "central", status=2).stderr
    assert not Path("signing.key").exists()


def test_a_bundle_replaces_only_a_bundle(lab):
    Path("link").symlink_to("ledger.db")
    with ZipFile("mine.xlsx", "w") as workbook:
        workbook.writestr(MANIFEST, "{}")
    before = {path: path.read_bytes() for path in lab.folder.iterdir()}
    others = {path.name for path in before} - {"b.zip"}
    for name in (*others, "ledger.db-wal", ".", "no/b.zip", "x" * 300):
        lab("bundle", name, status=2)
    lab("bundle", "b.zip", "--ledger", "b.zip", status=2)
    assert {path: path.read_bytes() for path in lab.folder.iterdir()} == before


@pytest.mark.both_databases
def test_a_damaged_ledger_is_not_bundled(lab, ledger):
    with ledger.database.writing() as connection:
        connection.exec_driver_sql("DELETE FROM content WHERE name = 'reply'")
    assert "does not verify" in lab("bundle", "new.zip", status=1).stderr
    assert not Path("new.zip").exists()
