"""The same study through evalledger and through Inspect AI: one with judges, and a quiz."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from endpoint import instant_endpoint
from harness import Bench, Figure, Process, cpus, ratios, require, walls
from judged_study import ITEMS, require_complete
from workload import RIGHT, write_quiz, write_study

# Our limit is for the whole run, and Inspect's is for each model.
IN_FLIGHT, CONNECTIONS = 256, 32
_RECOMPUTE = (
    "import sys; from inspect_ai.log import read_eval_log, recompute_metrics; "
    "log = read_eval_log(sys.argv[1]); recompute_metrics(log); "
    "print(log.results.scores[0].scored_samples)"
)


def measure(bench: Bench) -> Iterator[Figure]:
    python = inspect_python()
    with instant_endpoint() as url:
        _round(bench, python, url, 20)  # Fills the bytecode caches.
        rounds = [_round(bench, python, url, ITEMS) for _ in range(bench.runs)]
    run, their_run, scores, their_scores = zip(*rounds, strict=True)
    yield from _side_by_side(run, their_run, at_least=10)
    yield Figure("scores: wall time", "s", walls(scores))
    yield Figure("Inspect's read and recompute: wall time", "s", walls(their_scores))
    faster = ratios(walls(their_scores), walls(scores))
    yield Figure("scores, times faster than Inspect", "x", faster, at_least=4)
    yield Figure("Inspect's CPU against ours", "x", ratios(cpus(their_scores), cpus(scores)))


def _round(bench: Bench, python: str, url: str, items: int) -> tuple[Process, ...]:
    study = write_study(bench.folder, url, items=items, in_flight=IN_FLIGHT)
    ledger, logs = bench.without("ledger.db"), bench.folder / "logs"
    run = bench.evalledger("run", study, "--ledger", ledger)
    require_complete(ledger, items)
    their_run = _inspect(bench, python, study, items)
    scores = bench.evalledger("scores", "--ledger", ledger)
    require(f"{items}/{items}" in scores.output, f"Items are missing:\n{scores.output}")
    their_scores = bench.time(python, "-c", _RECOMPUTE, *logs.glob("*.eval"))
    require(str(items) in their_scores.output.split(), f"Inspect read:\n{their_scores.output}")
    return run, their_run, scores, their_scores


def quiz(bench: Bench) -> Iterator[Figure]:
    python = inspect_python()
    with instant_endpoint() as url:
        _quiz_round(bench, python, url, 20)  # Fills the bytecode caches.
        rounds = [_quiz_round(bench, python, url, ITEMS) for _ in range(bench.runs)]
    run, their_run = zip(*rounds, strict=True)
    yield from _side_by_side(run, their_run, at_least=8)


def _quiz_round(bench: Bench, python: str, url: str, items: int) -> tuple[Process, Process]:
    study = write_quiz(bench.folder, url, items=items, in_flight=IN_FLIGHT)
    ledger = bench.without("ledger.db")
    run = bench.evalledger("run", study, "--ledger", ledger)
    their_run = _inspect(bench, python, study, items)
    require(f"accuracy {RIGHT:.3f}" in their_run.output, f"Inspect scored:\n{their_run.output}")
    bench.evalledger("verify", "--ledger", ledger)
    (row,) = json.loads(bench.evalledger("scores", "--ledger", ledger, "--format", "json").output)
    require((row["score"], row["n"]) == (RIGHT, items), f"We scored: {row}")
    return run, their_run


def inspect_python() -> str:
    python = os.environ.get("EVALLEDGER_TEST_INSPECT", "")
    require(bool(python), "EVALLEDGER_TEST_INSPECT must name a Python with inspect-ai and openai.")
    return python


def _inspect(bench: Bench, python: str, study: Path, items: int) -> Process:
    logs = bench.folder / "logs"
    shutil.rmtree(logs, ignore_errors=True)
    their_run = bench.script("inspect_study.py", study, logs, str(CONNECTIONS), python=python)
    require(f"success {items}" in their_run.output, f"Inspect failed:\n{their_run.output}")
    return their_run


def _side_by_side(
    run: Sequence[Process], their_run: Sequence[Process], *, at_least: float
) -> Iterator[Figure]:
    for name, runs in (("run", run), ("Inspect's run", their_run)):
        yield Figure(f"{name}: throughput", "items/s", [ITEMS / wall for wall in walls(runs)], 1)
        yield Figure(f"{name}: wall time", "s", walls(runs), 1)
        yield Figure(f"{name}: CPU", "s", cpus(runs), 1)
        yield Figure(f"{name}: peak memory", "MB", [each.memory / 1e6 for each in runs], 0)
    faster = ratios(walls(their_run), walls(run))
    yield Figure("items/s against Inspect's", "x", faster, at_least=at_least)
    yield Figure("Inspect's CPU against ours", "x", ratios(cpus(their_run), cpus(run)))
