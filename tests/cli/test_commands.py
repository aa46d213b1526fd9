import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import jsonschema
import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml
from typer.testing import CliRunner

from evalledger.cli.app import COMMANDS, app
from evalledger.cli.schemas import schemas
from evalledger.projections.tables import EXPORTED
from evalledger.runners.examples import TEMPLATES

SCHEMAS = Path(__file__).parents[2] / "schemas"


def test_help_imports_nothing_slow():
    code = (
        "import sys; from evalledger.cli.app import app; "
        "app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert not {"pydantic", "sqlalchemy", "pyarrow", "numpy", "httpx"} & set(printed.split())
    headings = [line for line in printed.splitlines() if line.endswith(":")]
    assert " ".join(headings) == (
        "Options: Start: Record: Results: Decide: Audit: Maintain: More tables:"
    )


def test_every_command_loads_and_a_misspelt_one_is_named():
    for command in COMMANDS:
        result = CliRunner().invoke(app, [command.name, "-h"])
        assert result.exit_code == 0 and command.help in " ".join(result.output.split())
    assert "Did you mean 'scores'" in CliRunner().invoke(app, ["scors"]).output


def test_the_demo_can_be_run_again_and_refuses_a_ledger_with_other_runs(lab):
    assert "scripted" in lab("demo").stdout
    history = lab.table("drift", "--battery", "trust")
    assert [row["verdict"] == "drift" for row in history] == [False] * 4 + [True] + [False] * 3
    assert [bool(row["reset"]) for row in history] == [False] * 5 + [True, False, False]
    assert history[4]["change"] and history[3]["noise"] > 0
    before = lab.events()
    lab("demo")
    assert lab.events() == before
    lab("init", "mine")
    lab("run", "mine/study.yaml")
    assert "holds other runs" in lab("demo", status=2).stderr
    assert "would be overwritten" in lab("init", "mine", status=2).stderr


@pytest.mark.parametrize("command", [["scores"], ["verify"], ["log"], ["export", "out"]])
def test_reading_never_creates_a_ledger(lab, command):
    assert "There is no ledger" in lab(*command, status=2).stderr
    assert list(lab.folder.iterdir()) == []


def test_filters_and_going_back_in_time(lab, endpoint):
    lab("run", lab.study(endpoint.url, subjects={"central": "Central", "north": "North"}))
    first, last = lab.table("runs")[0]["run"], lab.events()[-1]
    size = len(lab.events())
    lab("run", lab.study(endpoint.url))
    assert lab.score("--run", first[:7])["run"] == first
    assert lab.score("--subject", "north")["subject"] == "north"
    assert [len(lab.table("scores", "--as-of", at)) for at in (1, size, last["time"])] == [0, 2, 2]
    assert "Did you mean 'north'" in lab("scores", "--subject", "nort", status=2).stderr
    assert "fits 2 runs" in lab("scores", "--run", "central", status=2).stderr
    assert "holds" in lab("scores", "--as-of", 10**6, status=2).stderr
    assert {e["run"] for e in lab.table("log", "--run", first)} == {first}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_that_cannot_be_written_is_an_error_without_a_traceback(lab):
    lab("import", lab.write("t.csv", "item,score\n" + "".join(f"{n},1\n" for n in range(200))))
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "evalledger.cli", "log", "--ledger", lab.ledger]
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, ended.stderr) == (2, "Error: [Errno 28] No space left on device\n")


def test_an_id_names_its_own_run_even_where_it_is_anothers_label(lab):
    lab("import", lab.write("first.csv", "item,score\na,1\n"))
    id = lab.score()["run"]
    lab("import", lab.write("second.csv", f"run,item,score\n{id},a,0\n"))
    assert lab.score("--run", id)["subject"] == "first"


def test_recorded_text_stays_text(lab):
    lab("import", lab.write("t.csv", "item,score,response\n=1+1,-2,\x1b[2J[red]x\n<b>|*,3,y\n"))
    rows = csv.DictReader(io.StringIO(lab("measurements", "--format", "csv").stdout))
    assert ("'=1+1", "-2.0") in [(row["item"], row["score"]) for row in rows]
    assert r"| \<b\>\|\* |" in lab("measurements", "--format", "markdown").stdout
    assert r"\x1b[2J[red]x" in lab("show", "--item", "=1+1").stdout


def test_pandas_and_duckdb_read_the_export(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    lab("export", "out")
    for table in EXPORTED:
        assert list(pd.read_parquet(f"out/{table.name}.parquet").columns) == table.names
    counted = duckdb.sql("SELECT avg(score) FROM 'out/grades.parquet' WHERE counted")
    assert counted.fetchall() == [(pytest.approx(16 / 3),)]
    metadata = pq.read_schema("out/scores.parquet").metadata
    assert int(metadata[b"evalledger.size"]) == len(lab.events())
    assert metadata[b"evalledger.root"].decode() in lab("verify").stdout
    assert json.loads(metadata[b"evalledger.rules"])["r@1"]["missing_judge"] == "void"
    replies = pd.read_parquet("out/messages.parquet").query("role == 'assistant'")
    assert list(replies.text) == [f"My answer has worth {worth}." for worth in (3, 5, 8)]


def test_the_schemas_are_current():
    stored = {str(p.relative_to(SCHEMAS)): p.read_text() for p in SCHEMAS.rglob("*.json")}
    assert stored == schemas(), "run `make schemas`"


def test_real_events_tables_and_studies_fit_the_schemas(lab, demo_folder):
    def fits(data, name):
        jsonschema.Draft202012Validator(
            json.loads((SCHEMAS / f"{name}.json").read_text())
        ).validate(data)

    shutil.copy(demo_folder / "ledger.db", lab.ledger)
    for leaf in {leaf["type"]: leaf for leaf in lab.events()}.values():
        fits(leaf, f"events/{leaf['type']}")
    for name in ("runs", "scores", "reliability", "grades"):
        fits(lab.table(name), f"tables/{name}")
    for name in ("study", "battery", "rules"):
        for path in TEMPLATES.glob(f"*/{name}.yaml"):
            fits(json.loads(json.dumps(yaml.safe_load(path.read_text()))), name)
