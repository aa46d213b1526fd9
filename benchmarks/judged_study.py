"""A whole `evalledger run`: one subject and four judges on an instant endpoint."""

import json
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from endpoint import instant_endpoint
from first_release import compared, side_by_side
from harness import Bench, Figure, Process, ratios, require, walls
from workload import JUDGES, write_study

ITEMS = 1000
CALLS_PER_ITEM = 1 + len(JUDGES)
IN_FLIGHT = (16, 256)


class Sample(NamedTuple):
    process: Process
    events: int
    size: int
    text: int


def measure(bench: Bench) -> Iterator[Figure]:
    samples: dict[int, list[Sample]] = {in_flight: [] for in_flight in IN_FLIGHT}
    with instant_endpoint() as url:
        _sample(bench, url, items=20, in_flight=IN_FLIGHT[0])  # Fills the bytecode cache.
        # The settings take turns, so that a busy moment does not fall on one of them.
        for in_flight in IN_FLIGHT * bench.runs:
            samples[in_flight].append(_sample(bench, url, items=ITEMS, in_flight=in_flight))
    for in_flight, taken in samples.items():
        yield from _figures(f"{in_flight} in flight", [sample.process for sample in taken])
    few, many = (walls(sample.process for sample in samples[n]) for n in IN_FLIGHT)
    yield Figure("256 in flight against 16: items/s", "x", ratios(few, many), at_least=1)
    every = [sample for taken in samples.values() for sample in taken]
    yield Figure("events, all verified", "", [sample.events for sample in every], 0)
    yield Figure("on disk per event", "bytes", [sample.size / sample.events for sample in every], 0)
    yield Figure("on disk", "MB", [sample.size / 1e6 for sample in every])
    yield Figure("distinct prompts and replies", "MB", [sample.text / 1e6 for sample in every])
    shares = [sample.size / (1.5 * sample.text + 700 * sample.events) for sample in every]
    yield Figure("on disk against 1.5 x text + 700 an event", "x", shares, at_most=1)


def against_first_release(bench: Bench) -> Iterator[Figure]:
    def run(release: Bench) -> Process:
        ledger = release.without("ledger.db")
        process = release.evalledger("run", study, "--ledger", ledger)
        require_complete(ledger, ITEMS)
        return process

    with instant_endpoint() as url:
        study = write_study(bench.folder, url, items=ITEMS, in_flight=IN_FLIGHT[-1])
        pairs = side_by_side(bench, run)
    yield from compared("run", pairs, cpu=0.75)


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
    events = require_complete(ledger, items)
    text = _text_bytes(ledger)
    ledger.unlink()
    return Sample(process, events, size, text)


def _text_bytes(ledger: Path) -> int:
    """Each item's prompt and each reply once. A judge's prompt only repeats them."""
    query = "SELECT name, packed FROM content WHERE name IN ('item', 'reply')"
    texts = set()
    with closing(sqlite3.connect(ledger)) as database:
        for name, packed in database.execute(query):
            piece = json.loads(zlib.decompress(packed))
            texts.update(piece["turns"] if name == "item" else [piece["text"]])
    return sum(len(text.encode()) for text in texts)


def require_complete(ledger: Path, items: int) -> int:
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
