import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from evalledger.ledger.open import open_snapshot
from evalledger.projections import export
from evalledger.projections.query import Query
from evalledger.projections.tables import TABLES, record


def test_long_replies_are_written_a_few_at_a_time(lab, monkeypatch):
    monkeypatch.setattr(export, "BATCH_BYTES", 100_000)
    replies = [f"{n:02}" * 15_000 for n in range(40)]
    rows = (json.dumps({"response": reply, "score": 1}) for reply in replies)
    lab("import", lab.write("t.jsonl", "\n".join(rows)))
    lab("export", lab.folder / "out")
    file = pq.ParquetFile(lab.folder / "out" / "messages.parquet")
    # Three replies of 30,000 bytes are under the limit, and the fourth ends the batch.
    assert [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)] == [4] * 10
    assert file.read().column("text").to_pylist() == replies


def test_tables_that_share_a_pass_are_as_each_is_alone(tmp_path):
    kept = Path(__file__).parents[1] / "compatibility" / "format-2-features" / "ledger.sqlite"
    with open_snapshot(shutil.copy(kept, tmp_path / "ledger.db")) as snapshot:
        export.export(Query(snapshot), tmp_path)
        for name in ("items", "episodes", "messages", "tool_calls"):
            alone = export.to_arrow(TABLES[name], Query(snapshot, keep=False))
            assert alone.num_rows
            assert pq.read_table(tmp_path / f"{name}.parquet").equals(alone), name


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces `ulimit -v`")
def test_it_works_under_a_cap_on_address_space(lab):
    lab("import", lab.write("t.csv", "item,score\na,1\nb,4\nc,2\n"))
    command = [sys.executable, "-m", "evalledger.cli", "export", "out", "--ledger", str(lab.ledger)]
    env = {name: value for name, value in os.environ.items() if not name.startswith("ARROW_")}
    capped = ["sh", "-c", 'ulimit -v 1500000 && exec "$@"', "sh", *command]
    subprocess.run(capped, cwd=lab.folder, env=env, check=True)
    assert pq.read_table(lab.folder / "out" / "scores.parquet")["n"].to_pylist() == [3]


@pytest.mark.parametrize(
    "after",
    [
        "}",
        ',"salt":"00"}',
        ',"content":{"data":"all:00"}}',
        # No release writes these, but readers take them, and the last of two keys counts.
        ' , "salt":"00"}',
        ',"data":{"b":2}}',
        ',"content":{},"d\\u0061ta":{"b":2},"content":{}}',
    ],
)
def test_an_events_data_is_what_a_json_reader_finds_in_its_leaf(after):
    leaf = '{"time":"t","type":"x","v":1,"stream":"s","seq":1,"data":{"a":"}","salt":{}}' + after
    assert json.loads(record._data(leaf)) == json.loads(leaf)["data"]
