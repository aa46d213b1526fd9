"""A large table's memory against a small one's, and an Inspect log against Inspect's own read."""

import os
import random
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Figure, require

SAMPLES = 1000
# The command also computes figures for a small import, which would flatter the ratio.
_RECORD = (
    "import sys; from evalledger.runners.intake import import_paths; "
    "print(sum(run.episodes for run in import_paths(sys.argv[1], [sys.argv[2]])))"
)
_READ = (
    "import sys; from inspect_ai.log import read_eval_log; "
    "print(len(read_eval_log(sys.argv[1]).samples))"
)


def _table(folder: Path, rows: int) -> Path:
    path, chance = folder / f"table-{rows}.csv", random.Random(rows)
    with path.open("w", encoding="utf-8") as file:
        file.write("item,domain,response,score\n")
        for row in range(rows):
            file.write(f"q{row},d{row % 8},{chance.randbytes(100).hex()},{chance.randint(0, 1)}\n")
    return path


def _fresh(bench: Bench) -> Path:
    for file in bench.folder.glob("ledger.db*"):
        file.unlink()
    return bench.folder / "ledger.db"


def tables(bench: Bench) -> Iterator[Figure]:
    peaks = []
    for rows in (10_000, 100_000):
        table = _table(bench.folder, rows)
        runs = [
            bench.time(sys.executable, "-c", _RECORD, _fresh(bench), table)
            for _ in range(bench.runs)
        ]
        require(all(run.output.strip() == str(rows) for run in runs), "Rows are missing.")
        peaks.append([run.memory / 1e6 for run in runs])
        yield Figure(f"{rows:,} rows: peak memory", "MB", peaks[-1], 0)
        yield Figure(f"{rows:,} rows: CPU", "s", [run.cpu for run in runs], 1)
    ratios = [large / small for small, large in zip(*peaks, strict=True)]
    yield Figure("memory for ten times the rows", "x", ratios, at_most=1.2)


def inspect_log(bench: Bench) -> Iterator[Figure]:
    python = os.environ.get("EVALLEDGER_TEST_INSPECT", "")
    require(bool(python), "EVALLEDGER_TEST_INSPECT must name a Python that has inspect-ai.")
    bench.time(python, Path(__file__).with_name("inspect_log.py"), "logs", str(SAMPLES))
    (log,) = (bench.folder / "logs").glob("*.eval")
    pairs = [
        (
            bench.evalledger("import", log, "--ledger", _fresh(bench)),
            bench.time(python, "-c", _READ, log),
        )
        for _ in range(bench.runs + 1)
    ][1:]
    for ours, theirs in pairs:
        require(f"{SAMPLES}/{SAMPLES}" in ours.output, f"Samples are missing:\n{ours.output}")
        require(str(SAMPLES) in theirs.output.split(), f"Inspect read less:\n{theirs.output}")
    for name, runs in zip(("import", "Inspect's read"), zip(*pairs, strict=True), strict=True):
        yield Figure(f"{name}: wall time", "s", [run.wall for run in runs])
        yield Figure(f"{name}: CPU", "s", [run.cpu for run in runs])
    ratios = [ours.wall / theirs.wall for ours, theirs in pairs]
    yield Figure("import against read: wall time", "x", ratios, at_most=1)
