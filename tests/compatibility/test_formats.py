"""Ledgers and bundles that earlier releases wrote still open, verify and give their figures."""

import json
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
KEPT = [
    (folder.name, name)
    for folder in sorted(HERE.glob("format-*"))
    for name in ("ledger.sqlite", "bundle.zip")
]


@pytest.fixture(params=KEPT, ids=str)
def figures(lab, request, database):
    """Gives `lab` a copy of the file, since SQLite writes beside what it opens."""
    folder, name = request.param
    shutil.copytree(HERE / folder, lab.folder, dirs_exist_ok=True)
    if database == "postgresql":
        lab("copy", lab.ledger, "--ledger", name)
    else:
        lab.ledger = lab.folder / name
    return json.loads((lab.folder / "figures.json").read_text())


def test_it_verifies(lab, figures):
    told = lab("verify", "--checkpoint", "first.checkpoint", "--key", "verifier.key").stdout
    assert f"Derived {len(figures['publications'])} published figures again" in told


def test_it_gives_its_figures(lab, figures):
    for table, rows in figures.items():
        for found, kept in zip(lab.table(table), rows, strict=True):
            # A later release may add columns.
            assert {column: found[column] for column in kept} == pytest.approx(kept, abs=1e-9)


@pytest.mark.parametrize("figures", KEPT[:2], indirect=True, ids=str)
def test_the_import_has_the_figures_that_arithmetic_gives(lab, figures):
    first, second = (row["value"] for row in lab.table("publications", "--subject", "x"))
    assert (first, second) == pytest.approx(((3 + 5 + 8 + 1.5) / 4, (3 + 8 + 1.5) / 3))


def test_it_replays(lab, figures):
    erasures = lab.events("content.erased")
    for row in figures["runs"]:
        erased = any(row["run"] in event["stream"] for event in erasures)
        assert "nothing differs" in lab("replay", row["run"], status=4 if erased else 0).stdout
