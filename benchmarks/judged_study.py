"""A whole `evalledger run`: one subject and four judges on an instant endpoint."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from endpoint import instant_endpoint
from harness import Bench, Figure, Process, require
from workload import JUDGES, write_study

ITEMS = 1000
CALLS_PER_ITEM = 1 + len(JUDGES)
IN_FLIGHT = (16, 256)


class Sample(NamedTuple):
    process: Process
    events: int
    size: int


def measure(bench: Bench) -> Iterator[Figure]:
    samples: dict[int, list[Sample]] = {in_flight: [] for in_flight in IN_FLIGHT}
    with instant_endpoint() as url:
        _sample(bench, url, items=20, in_flight=IN_FLIGHT[0])  # Fills the bytecode cache.
        # The settings take turns, so that a busy moment does not fall on one of them.
        for in_flight in IN_FLIGHT * bench.runs:
            samples[in_flight].append(_sample(bench, url, items=ITEMS, in_flight=in_flight))
    for in_flight, taken in samples.items():
        yield from _figures(f"{in_flight} in flight", [sample.process for sample in taken])
    every = [sample for taken in samples.values() for sample in taken]
    yield Figure("events, all verified", "", [sample.events for sample in every], 0)
    yield Figure("on disk per event", "bytes", [sample.size / sample.events for sample in every], 0)


def _figures(setting: str, runs: Sequence[Process]) -> Iterator[Figure]:
    per_call = [1000 * run.cpu / (ITEMS * CALLS_PER_ITEM) for run in runs]
    yield Figure(f"{setting}: CPU per call", "ms", per_call, at_most=2.5)
    yield Figure(f"{setting}: wall time", "s", [run.wall for run in runs], 1)
    yield Figure(f"{setting}: throughput", "items/s", [ITEMS / run.wall for run in runs], 0)
    yield Figure(f"{setting}: peak memory", "MB", [run.memory / 1e6 for run in runs], 0)


def _sample(bench: Bench, url: str, *, items: int, in_flight: int) -> Sample:
    study = write_study(bench.folder, url, items=items, in_flight=in_flight)
    ledger = bench.folder / "ledger.db"
    process = bench.evalledger("run", study, "--ledger", ledger)
    size = sum(file.stat().st_size for file in bench.folder.glob("ledger.db*"))
    bench.evalledger("verify", "--ledger", ledger)
    events = _count_events(ledger, items)
    ledger.unlink()
    return Sample(process, events, size)


def _count_events(ledger: Path, items: int) -> int:
    """How many there are, once it is clear that no call, grade or episode is missing."""
    with closing(sqlite3.connect(ledger)) as database:
        found = dict(database.execute("SELECT type, count(*) FROM events GROUP BY type"))
    expected = {
        "prompt.sent": items * CALLS_PER_ITEM,
        "response.received": items * CALLS_PER_ITEM,
        "judge.scored": items * len(JUDGES),
        "episode.finished": items,
        "run.finished": 1,
    }
    require(expected.items() <= found.items(), f"Expected {expected}, but found {found}.")
    return sum(found.values())
