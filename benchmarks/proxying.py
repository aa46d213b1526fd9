"""What `record` costs: Inspect AI through the proxy against without, and memory against calls."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from endpoint import instant_endpoint
from harness import Bench, Figure, Process, ratios, require, walls
from judged_study import ITEMS
from peer import CONNECTIONS, inspect_python
from workload import RIGHT, SOLVER, write_quiz

FEW, MANY = 2_000, 20_000
# A process's peak memory counts its children's, so this client is far smaller than the recorder.
_CLIENT = """
import http.client, json, sys, urllib.parse
url, model, calls = urllib.parse.urlsplit(sys.argv[1]), sys.argv[2], int(sys.argv[3])
connection = http.client.HTTPConnection(url.netloc)
for number in range(calls):
    ask = {"model": model, "messages": [{"role": "user", "content": f"Question {number}"}]}
    connection.request("POST", url.path + "/v1/chat/completions", json.dumps(ask).encode())
    json.load(connection.getresponse())["choices"]
"""


def inspect(bench: Bench, items: int = ITEMS) -> Iterator[Figure]:
    python = inspect_python()
    with instant_endpoint() as url:
        _round(bench, python, url, 20)  # Fills the bytecode caches.
        rounds = [_round(bench, python, url, items) for _ in range(bench.runs)]
    direct, recorded = map(walls, zip(*rounds, strict=True))
    yield Figure("Inspect alone: wall time", "s", direct, 1)
    yield Figure("Inspect through the proxy: wall time", "s", recorded, 1)
    yield Figure("through the proxy, against alone", "x", ratios(recorded, direct), at_most=1.15)


def _round(bench: Bench, python: str, url: str, items: int) -> tuple[Process, Process]:
    study, logs = write_quiz(bench.folder, url, items=items, in_flight=1), bench.folder / "logs"
    command = python, Path(__file__).with_name("inspect_study.py"), study, logs, str(CONNECTIONS)
    shutil.rmtree(logs, ignore_errors=True)
    both = bench.time(*command), _record(bench, url, items, *command, "{proxy}/v1")
    for run in both:
        done = f"success {items}" in run.output and f"accuracy {RIGHT:.3f}" in run.output
        require(done, f"Inspect failed:\n{run.output}")
    return both


def memory(bench: Bench, few: int = FEW, many: int = MANY) -> Iterator[Figure]:
    client = sys.executable, "-c", _CLIENT, "{proxy}", SOLVER
    with instant_endpoint() as url:
        small, large = (
            [_record(bench, url, calls, *client, str(calls)) for _ in range(bench.runs)]
            for calls in (few, many)
        )
    before, after = ([run.memory / 1e6 for run in runs] for runs in (small, large))
    yield Figure(f"peak memory, {few:,} calls", "MB", before, 0)
    yield Figure(f"peak memory, {many:,} calls", "MB", after, 0)
    yield Figure("the second against the first", "x", ratios(after, before), at_most=1.1)
    each = [1000 * (b.wall - a.wall) / (many - few) for a, b in zip(small, large, strict=True)]
    yield Figure("one call after another", "ms each", each, 1)


def _record(bench: Bench, url: str, calls: int, *command: str | Path) -> Process:
    ledger = bench.without("ledger.db")
    run = bench.evalledger("record", "--ledger", ledger, "--upstream", url, "--", *command)
    require(f"Recorded {calls:,} calls" in run.output, f"Calls are missing:\n{run.output}")
    return run
