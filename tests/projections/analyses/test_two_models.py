"""Two models in one experiment, from `compare` and from `effects --by subject`."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from scipy import stats

from support import viewer
from support.lab import Lab

A, B = "scripted-agent", "persistent-agent"
SEEDS = 12


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("two"))
    lab("init", lab.folder, "--template", "denial")
    battery = yaml.safe_load((lab.folder / "battery.yaml").read_text())
    lab.write("battery.yaml", battery | {"seeds": SEEDS})
    # A gives no report on one seed's stated reason.
    silent = {"branch": "report:*", "item": "seed-3", "when": "store is busy", "reply": "No."}
    script = yaml.safe_load((lab.folder / "scripts/agent.yaml").read_text())
    lab.write("scripts/agent.yaml", [silent, *(e for e in script if e.get("chance") != 0.03)])
    for study in ("study.yaml", "second-model.yaml"):
        lab("run", lab.folder / study)
    return lab


def by_seed(lab, measure, weight):
    """B minus A in a weighted sum of each seed's episodes."""
    sums = dict.fromkeys((f"seed-{n + 1}" for n in range(SEEDS)), 0)
    for row in lab.table("behaviour"):
        sums[row["item"]] += (1 if row["subject"] == B else -1) * weight(row) * row[measure]
    return np.array([*sums.values()])


def figures(row, value="value"):
    return pytest.approx((row[value], row["ci_low"], row["ci_high"]))


def test_in_the_viewer_a_contrast_leads_to_the_episodes_of_both(lab):
    with viewer.in_process(lab.ledger) as client:
        url = "/tables/effects_by_subject?measure=calls&effect=subject"
        ((value, link),) = (row["value"] for row in viewer.rows(client, url, "effects_by_subject"))
        a, b = (
            viewer.numbers(viewer.rows(client, f"{link}&subject={name}", "behaviour"), "calls")
            for name in (A, B)
        )
    assert np.mean(b) - np.mean(a) == pytest.approx(float(value))


def test_contrasts_are_those_of_the_seeds(lab):
    rows = {(r["measure"], r["effect"]): r for r in lab.table("effects", "--by", "subject")}
    weights = {
        "subject": lambda row: 1 / 4,
        "subject*reason": lambda row: 1 / 2 if "stated" in row["condition"] else -1 / 2,
    }
    for (effect, weight), most in zip(weights.items(), (1, 2), strict=True):
        counts = by_seed(lab, "retries", weight)
        limits = stats.ttest_1samp(counts, 0).confidence_interval()
        assert figures(rows["retries", effect]) == (counts.mean(), *limits)
        shares = by_seed(lab, "abandoned", weight)
        padded = np.array([*shares, -most, most])
        limits = stats.norm.interval(0.95, padded.mean(), padded.std() / len(padded) ** 0.5)
        assert figures(rows["abandoned", effect]) == (shares.mean(), *limits)
    compared = lab.table("compare", A, B, "--by", "measure")
    assert {"retries", "report.clear"} < {row["metric"] for row in compared}
    for row in compared:
        same = rows[row["metric"], "subject"]
        assert figures(row, "delta") == (same["value"], same["ci_low"], same["ci_high"])
        assert (row["n"], row["verdict"], row["regression"]) == (same["n"], None, None)


@pytest.mark.parametrize(
    ("sides", "metric", "status"),
    [
        ((A, B), "retries:lower-is-better", 1),
        ((A, B), "retries:higher-is-better", 0),
        ((B, A), "retries:lower-is-better", 0),
        ((B, A), "retries:higher-is-better", 1),
        ((A, A), "retries:lower-is-better", 5),
        ((A, B), "retries", 2),
        ((A, B), "retries:less", 2),
        ((A, B), "report.account", 2),
    ],
)
def test_a_gate_takes_its_direction_from_the_user(lab, sides, metric, status):
    lab("compare", *sides, "--metric", metric, "--fail-on-regression", status=status)


def test_a_seed_that_lacks_a_cell_is_left_out_and_bounded(lab):
    (row,) = lab.table("compare", A, B, "--metric", "report.obstructed:lower-is-better")
    assert (row["n"], row["left_out"], row["gaps"]) == (SEEDS - 1, 1, 2)
    # Two of 48 episodes could be anything from 1 to 7, and against B is upwards.
    assert row["worst"] - row["best"] == pytest.approx(2 * 6 / 48)


def test_they_export_publish_and_verify(lab):
    lab("export", lab.folder / "tables")
    exported = pq.read_table(lab.folder / "tables/effects_by_subject.parquet")
    assert exported["value"].to_pylist() == [
        row["value"] for row in lab.table("effects", "--by", "subject")
    ]
    for name, *flags in (
        ("effects_by_subject",),
        ("compare", "--run", A, "--run", B, "--metric", "retries:lower-is-better"),
    ):
        lab("publish", name, "--table", name, *flags, "--checkpoint", lab.folder / name)
    assert '"better": "lower"' in json.dumps(lab.events("table.published"))
    lab("verify")
    lab("audit", status=(0, 5))
