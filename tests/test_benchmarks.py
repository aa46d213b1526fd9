"""The benchmarks still start, and do the work that they time."""

import subprocess
import sys

import peer
import proxying
from endpoint import instant_endpoint
from first_release import side_by_side
from harness import Bench

from support.manual import ROOT


def test_every_benchmark_can_be_imported():
    command = [sys.executable, ROOT / "benchmarks/run.py", "--help"]
    assert "peer" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_both_tools_find_three_answers_in_four_right(tmp_path, inspect_python):
    with instant_endpoint() as url:
        ours, theirs = peer._quiz_round(Bench(tmp_path, runs=1), inspect_python, url, items=8)
    assert " 0.750 " in ours.output and "accuracy 0.750" in theirs.output


def test_the_proxys_memory_is_measured_on_recorded_calls(tmp_path):
    few, many, *_ = proxying.memory(Bench(tmp_path, runs=1), few=2, many=5)
    assert "5 calls" in many.name and min(few.values) > 20


def test_side_by_side_runs_todays_code_and_the_first_release(tmp_path, first_release_source):
    script = "from evalledger import ledger; print(ledger.__file__)"
    bench = Bench(tmp_path, runs=1)
    ((today, first),) = side_by_side(bench, lambda each: each.time(sys.executable, "-c", script))
    assert first.output.startswith(str(tmp_path)) and not today.output.startswith(str(tmp_path))
