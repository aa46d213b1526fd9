"""Reading a big ledger: `verify` against a bare loop, and the figures against `verify`."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from harness import Bench, Figure, Process, cpus, ratios, require
from workload import EVENTS_PER_ITEM, JUDGES

# The size of the run that is read from a small ledger and from a big one.
RUN_EVENTS = 4000


def build(bench: Bench, name: str, events: int, runs: int = 1) -> Path:
    bench.script("big_ledger.py", bench.without(name), f"--events={events}", f"--runs={runs}")
    return bench.folder / name


def _ask(ledger: Path, query: str) -> Any:
    with closing(sqlite3.connect(ledger)) as database:
        return database.execute(query).fetchone()[0]


def count_events(ledger: Path) -> int:
    return _ask(ledger, "SELECT size FROM head")


def whole(bench: Bench) -> Iterator[Figure]:
    ledger, rules = build(bench, "big.db", bench.events), bench.folder / "rules.yaml"
    # Without one judge nearly every measurement changes, and each change is traced to its cause.
    scale = {"min": 1, "max": 10}
    rules.write_text(
        json.dumps({"name": "bench", "version": "2", "scale": scale, "seats": JUDGES[:-1]})
    )
    events, at = f"{count_events(ledger):,} events", ("--ledger", ledger)
    taken: dict[str, list[Process]] = {}
    for _ in range(bench.runs):
        for name, process, expected in (
            ("bare loop", bench.script("bare_verify.py", ledger), events),
            ("verify", bench.evalledger("verify", *at), events),
            ("scores", bench.evalledger("scores", *at), "subject-0"),
            ("restate --dry-run", bench.evalledger("restate", rules, "--dry-run", *at), "seats ("),
        ):
            require(expected in process.output, f"{name} lacks {expected}:\n{process.output}")
            taken.setdefault(name, []).append(process)
    for name, runs in taken.items():
        yield Figure(f"{name}, {events}: CPU", "s", cpus(runs), 1)
        yield Figure(f"{name}: peak memory", "MB", [run.memory / 1e6 for run in runs], 0)
    for name, other, target in (
        ("verify", "bare loop", 2),
        ("scores", "verify", 1),
        ("restate --dry-run", "verify", 1),
    ):
        times = ratios(cpus(taken[name]), cpus(taken[other]))
        yield Figure(f"{name} against {other}: CPU", "x", times, at_most=target)


def one_run(bench: Bench) -> Iterator[Figure]:
    big = build(bench, "big.db", bench.events, bench.events // RUN_EVENTS)
    items = _ask(big, "SELECT count(*) FROM events WHERE type = 'item.defined'")
    small = build(bench, "small.db", items * EVENTS_PER_ITEM)
    chosen = {ledger: _last_run(ledger) for ledger in (small, big)}
    taken: dict[Path, list[Process]] = {small: [], big: []}
    for ledger in (small, big) * (bench.runs + 1):
        process = bench.evalledger("scores", "--run", chosen[ledger], "--ledger", ledger)
        require(f"{items}/{items}" in process.output, f"Items are missing:\n{process.output}")
        taken[ledger].append(process)
    seconds = {ledger: cpus(runs[1:]) for ledger, runs in taken.items()}
    for ledger, values in seconds.items():
        yield Figure(f"one run among {count_events(ledger):,} events: CPU", "s", values)
    # Equal, within what two timings of one command differ by.
    yield Figure("big against small: CPU", "x", ratios(seconds[big], seconds[small]), at_most=1.1)


def _last_run(ledger: Path) -> str:
    query = "SELECT stream FROM events WHERE type = 'run.finished' ORDER BY position DESC"
    return _ask(ledger, query).removeprefix("run/")
