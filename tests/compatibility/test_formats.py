"""Ledgers and bundles that earlier releases wrote still open, verify and give their figures."""

import json
import shutil
from pathlib import Path

import pytest

from support.forgery import rewrite
from support.intervals import padded

pytestmark = pytest.mark.both_databases

HERE = Path(__file__).parent
KEPT = [
    (folder.name, name)
    for folder in sorted(HERE.glob("format-*"))
    for name in ("ledger.sqlite", "bundle.zip")
]
# The columns that method 2 corrected. Nothing that was published is among them.
INTERVAL = ("ci_low", "ci_high", "method", "reason")
ERRATA = {
    "scores": (*INTERVAL, "method_version", "notes"),
    "reliability": ("method_version",),
    "effects": INTERVAL,
    "drift": ("reason",),
}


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
    errata = ERRATA if figures["publications"][0]["method_version"] == 1 else {}
    for table, rows in figures.items():
        for found, kept in zip(lab.table(table), rows, strict=True):
            # A null has since become ICC(Q,k). No publication pinned it.
            if (kept.get("statistic"), kept.get("value")) == ("icc_3_k", None):
                continue
            # A later release may add columns.
            kept = {c: value for c, value in kept.items() if c not in errata.get(table, ())}
            assert {column: found[column] for column in kept} == pytest.approx(kept, abs=1e-9)


@pytest.mark.parametrize("figures", KEPT[:2], indirect=True, ids=str)
def test_the_import_has_the_figures_that_arithmetic_gives(lab, figures):
    first, second = (row["value"] for row in lab.table("publications", "--subject", "x"))
    assert (first, second) == pytest.approx(((3 + 5 + 8 + 1.5) / 4, (3 + 8 + 1.5) / 3))


@pytest.mark.sqlite_only
@pytest.mark.parametrize("figures", KEPT[2:3], indirect=True, ids=str)
def test_verify_says_what_method_2_gives_and_still_finds_a_forgery(lab, figures):
    run = next(row["run"] for row in figures["runs"] if row["subject"] == "t-clipped")
    low, _ = padded([10, 10, 7], 1, 10)
    assert f"{run} score: method 2 gives ci_low {low:.6g} (published: " in lab("verify").stdout
    (row,) = lab.table("publications", "--subject", "escalated")
    assert (row["worst"], row["best"]) == pytest.approx(((23 + 2) / 6, (23 + 20) / 6))

    def improve(data, _):
        next(figure for figure in data["figures"] if figure["run"] == run)["ci_low"] = low

    rewrite(lab.ledger, "figures.published", improve)
    assert "ci_low is published as" in lab("verify", status=1).output


def test_it_replays(lab, figures):
    erasures = lab.events("content.erased")
    for row in figures["runs"]:
        erased = any(row["run"] in event["stream"] for event in erasures)
        assert "nothing differs" in lab("replay", row["run"], status=4 if erased else 0).stdout


@pytest.mark.sqlite_only
@pytest.mark.parametrize("figures", [("format-2-features", "bundle.zip")], indirect=True, ids=str)
def test_a_witnessed_run_stays_clean(lab, figures):
    told = lab("audit", "--witness", "witness.key", "--format", "json", status=5).stdout
    first = [row for row in json.loads(told) if row["name"] == "first"]
    assert {(row["level"], row["verdict"]) for row in first} == {("witnessed", "clean")}
