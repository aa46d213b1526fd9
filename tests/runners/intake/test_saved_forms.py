import json
import sqlite3
import struct
import zipfile
import zlib
from contextlib import closing

import pandas as pd
import pytest
import zstandard

from evalledger.ledger.errors import BadInput
from evalledger.runners.intake import import_paths
from evalledger.runners.studies.item_files import read_item_file

ROWS = {
    "item": ["007", "7"],
    "time": pd.to_datetime(["2026-03-04 15:30", "2026-03-05 00:00"]),
    "score": [0.125, None],
    "prompt": ["Why?\nSay.", "no"],
}


def test_every_format_holds_the_same_run(desk):
    frame, stem = pd.DataFrame(ROWS), desk.folder / "quiz"
    frame.to_csv(f"{stem}.csv")
    frame.to_excel(f"{stem}.xlsx")
    frame.to_parquet(f"{stem}.parquet")
    frame.to_json(f"{stem}.jsonl", orient="records", lines=True, date_format="iso")
    frame.to_json(f"{stem}.json", orient="records", date_format="iso")
    paths = [stem.with_suffix(each) for each in (".xlsx", ".parquet", ".csv", ".jsonl", ".json")]
    assert [desk.load(path)[0].state for path in paths] == ["new"] + ["present"] * 4
    assert desk.cells("scores", "score") == [(0.125,)]


def test_a_ledger_or_a_bundle_is_named_as_such(lab):
    lab.write("quiz.csv", "item,score\na,1\n")
    lab("import", lab.folder / "quiz.csv")
    lab("bundle", bundle := lab.folder / "audit.zip")
    for path, kind in ((lab.ledger, "ledger"), (bundle, "bundle")):
        with pytest.raises(BadInput, match=f"is an evalledger {kind}.*scores --ledger"):
            import_paths(lab.folder / "other.db", [path])
    with pytest.raises(BadInput, match="is an evalledger ledger"):
        import_paths(lab.ledger, [lab.ledger])
    with closing(sqlite3.connect(foreign := lab.folder / "foreign.db")) as connection:
        connection.execute("CREATE TABLE notes (text)")
    with pytest.raises(BadInput) as refusal:
        import_paths(lab.ledger, [foreign])
    assert "is an evalledger" not in str(refusal.value)


def test_a_zstandard_member_of_several_frames_is_read_whole(desk):
    """Inspect starts a new frame after every 200 MiB."""
    about = {"run_id": "r", "task": "t", "model": "m", "created": "2025-01-02T03:04:05"}
    messages = [{"role": "assistant", "content": "yes"}]
    sample = json.dumps({"id": 1, "messages": messages, "scores": {"s": {"value": "C"}}}).encode()
    with zipfile.ZipFile(path := desk.folder / "log.eval", "w") as file:
        file.writestr("header.json", json.dumps({"version": 2, "eval": about}))
        file.writestr("samples/1.json", b"".join(map(zstandard.compress, (sample[:9], sample[9:]))))
    data = bytearray(path.read_bytes())
    # The method, checksum and size, in the member's own header and in the directory.
    for at in (data.rindex(b"PK\x03\x04") + 8, data.rindex(b"PK\x01\x02") + 10):
        struct.pack_into("<H", data, at, 93)
        struct.pack_into("<I", data, at + 6, zlib.crc32(sample))
        struct.pack_into("<I", data, at + 14, len(sample))
    path.write_bytes(data)
    desk.load(path)
    assert desk.cells("scores", "score") == [(1,)]


def test_item_files_in_every_format(tmp_path):
    frame = pd.DataFrame({"id": ROWS["item"], "prompt": ROWS["prompt"]})
    frame.to_excel(tmp_path / "items.xlsx")
    frame.to_parquet(tmp_path / "items.parquet")
    for name in ("items.xlsx", "items.parquet"):
        items = read_item_file(tmp_path / name, "utf-8").items
        assert [(i.id, i.turns) for i in items] == [("007", ("Why?\nSay.",)), ("7", ("no",))]


def test_a_lone_surrogate_is_kept_in_text_and_refused_in_a_name(desk):
    desk.load(desk.file('{"item": "a", "response": "cut \\ud83d", "score": 1}', "a.jsonl"))
    assert ("cut \ud83d",) in desk.cells("messages", "text")
    assert desk.faults() == ()
    named = desk.file('{"item": "\\ud83d", "score": 1}', "b.jsonl")
    assert "cannot be a name" in desk.refusal(named)


def test_a_slip_in_a_name_does_not_make_another_subject(desk):
    desk.load("subject,score\ncaf\xe9,1\ncafe\u0301,0\n")
    assert desk.cells("scores", "subject", "score") == [("caf\xe9", 0.5)]
    refusal = desk.refusal("subject,score\nnorth,1\nNorth,0\n")
    assert "'North' differs only in case or spacing from 'north' on line 2" in refusal
