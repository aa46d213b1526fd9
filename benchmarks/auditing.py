"""`audit` against `verify` and `replay`, and `publish` as publications pile up."""

import json
from collections.abc import Iterator
from pathlib import Path

from endpoint import instant_endpoint
from harness import Bench, Figure, cpus, ratios, require
from workload import write_study

ITEMS, FEW, MANY, PUBLICATIONS = 250, 2, 12, 6


def measure(bench: Bench) -> Iterator[Figure]:
    few, many = _recorded(bench, FEW), _recorded(bench, MANY)
    # Before anything is published `verify` replays nothing, so no work is counted twice.
    unpublished = bench.folder / "unpublished.db"
    bench.evalledger("copy", unpublished, "--ledger", few)
    listed = bench.evalledger("runs", "--format", "json", "--ledger", few).output
    steps = [("verify",), *(("replay", row["run"]) for row in json.loads(listed))]
    first = bench.evalledger("publish", "few", "--ledger", few)
    bench.evalledger("publish", "many", "--ledger", many)
    apart, small, large = [], [], []
    for _ in range(bench.runs):
        apart.append(sum(bench.evalledger(*step, "--ledger", unpublished).cpu for step in steps))
        small.append(bench.evalledger("audit", "--ledger", few))
        large.append(bench.evalledger("audit", "--ledger", many))
    require(f"of {MANY * ITEMS:,} episodes" in large[0].output, large[0].output)
    yield Figure(f"verify, and replay of {FEW} runs: CPU", "s", apart)
    yield Figure(f"audit of {FEW} runs: CPU", "s", cpus(small))
    yield Figure("audit against those: CPU", "x", ratios(cpus(small), apart), at_most=1.3)
    yield Figure(f"audit of {MANY} runs: CPU", "s", cpus(large))
    memory = [[run.memory / 1e6 for run in runs] for runs in (large, small)]
    yield Figure(f"audit of {MANY} runs: peak memory", "MB", memory[0], 0)
    yield Figure(f"{MANY} runs against {FEW}: peak memory", "x", ratios(*memory), at_most=1.1)
    *_, last = (bench.evalledger("publish", f"p{n}", "--ledger", few) for n in range(PUBLICATIONS))
    name = f"publish after {PUBLICATIONS} others, against the first: CPU"
    yield Figure(name, "x", [last.cpu / first.cpu], at_most=1.3)


def _recorded(bench: Bench, runs: int) -> Path:
    ledger = bench.without(f"runs-{runs}.db")
    with instant_endpoint() as url:
        study = write_study(bench.folder, url, items=ITEMS, in_flight=64)
        bench.evalledger("run", study, "--times", str(runs), "--ledger", ledger)
    return ledger
