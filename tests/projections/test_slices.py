import pyarrow.parquet as pq
import pytest

from evalledger.runners import open_ledger
from support.endpoint import Endpoint
from support.quiz import even_sums, quiz


def run(lab, **battery):
    with Endpoint(even_sums) as server:
        lab("run", quiz(lab, server.url, battery=battery))


def test_each_value_has_its_own_score_in_the_command_and_in_parquet(lab):
    run(lab, slices=["level"])
    rows = lab.table("scores", "--by", "level")
    expected = [("2", 3, pytest.approx(2 / 3)), ("10", 3, pytest.approx(1 / 3))]
    assert [(row["slice"], row["n"], row["score"]) for row in rows] == expected
    lab("export", lab.folder)
    rows = pq.read_table(lab.folder / "scores_by_slice.parquet").to_pylist()
    assert [(row["slice"], row["n"], row["score"]) for row in rows] == expected


def test_a_gate_names_the_slice_that_fails(lab):
    run(lab, slices=["level"])
    lab("scores", "--fail-below", 0.5)
    said = lab("scores", "--by", "level", "--fail-below", 0.5, status=1).stderr
    assert "level 10" in said and "level 2" not in said


def test_a_run_without_the_field_is_not_passed_over(lab):
    run(lab, slices=["level"])
    run(lab)
    *_, last = lab.table("scores", "--by", "level")
    assert (last["slice"], last["n"], last["score"]) == (None, 6, 0.5)


def test_an_unknown_field_is_refused_with_those_there_are(lab):
    run(lab, slices=["level"])
    assert "only by domain, level" in lab("scores", "--by", "topic", status=2).stderr


def test_the_python_api_splits_by_a_field(lab):
    run(lab, slices=["level"])
    with open_ledger(lab.ledger) as ledger:
        assert ledger.table("scores", by="level")["slice"].to_pylist() == ["2", "10"]
