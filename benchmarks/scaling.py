"""Ten times the events: how the time of each heavy command grows, and its peak memory."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from random import Random

from endpoint import instant_endpoint
from harness import Bench, Figure, Process, cpus, ratios, require
from judged_study import require_complete
from reading import build, count_events
from workload import EVENTS_PER_ITEM, PROMPT_WORDS, REASONING_WORDS, prose, write_study

EVENTS_PER_ROW = 4
EVENTS_PER_RUN = 4000
_OVER_HISTORY = {
    "scores": ("scores",),
    "scores again": ("scores",),
    "drift": ("drift",),
    "drift again": ("drift",),
    "verify": ("verify",),
    "bundle": ("bundle", "bundle.zip"),
    "export": ("export", "tables"),
}
# One go at a size: the process, and how many events it dealt with.
Work = Callable[[Bench, int], tuple[Process, int]]


def _run(bench: Bench, events: int) -> tuple[Process, int]:
    items, ledger = events // EVENTS_PER_ITEM, bench.without("ledger.db")
    with instant_endpoint() as url:
        study = write_study(bench.folder, url, items=items, in_flight=64)
        process = bench.evalledger("run", study, "--ledger", ledger)
    return process, require_complete(ledger, items)


def _import(bench: Bench, events: int) -> tuple[Process, int]:
    rows, random, table = events // EVENTS_PER_ROW, Random(0), bench.folder / "table.csv"
    with table.open("w") as file:
        file.write("item,domain,prompt,response,score\n")
        for n in range(rows):
            prompt, response = prose(random, PROMPT_WORDS), prose(random, REASONING_WORDS)
            file.write(f'q{n},d{n % 5},"{prompt}","{response}",{random.randint(0, 1)}\n')
    process = bench.evalledger("import", table, "--ledger", ledger := bench.without("ledger.db"))
    require(f"{rows:,} episodes" in process.output, f"Rows are missing:\n{process.output}")
    return process, count_events(ledger)


def _read(command: tuple[str, ...], bench: Bench, events: int) -> tuple[Process, int]:
    if not (ledger := bench.folder / f"{events}.db").exists():
        build(bench, ledger.name, events)
    shutil.rmtree(bench.folder / "tables", ignore_errors=True)
    return bench.evalledger(*command, "--ledger", ledger), count_events(ledger)


WORK: dict[str, Work] = {
    "run": _run,
    "import": _import,
    "verify": partial(_read, ("verify",)),
    "export": partial(_read, ("export", "tables")),
    "bundle": partial(_read, ("bundle", "bundle.zip")),
}


def history(bench: Bench) -> Iterator[Figure]:
    """Ten times the runs, each of the same size."""
    taken: dict[str, list[list[Process]]] = defaultdict(list)
    for events in (bench.events // 10, bench.events):
        ledger = build(bench, "history.db", events, runs=max(events // EVENTS_PER_RUN, 1))
        caches = [replace(bench, cache=bench.folder / f"{events}-{n}") for n in range(bench.runs)]
        for name, command in _OVER_HISTORY.items():
            runs = [each.evalledger(*command, "--ledger", ledger) for each in caches]
            taken[name].append(runs)
            yield Figure(f"{name}, {count_events(ledger):,} events: CPU", "s", cpus(runs), 1)
            yield Figure("its peak memory", "MB", [run.memory / 1e6 for run in runs], 0)
        bench.without(ledger.name)
    for name, (small, large) in taken.items():
        growth = ratios(cpus(large), cpus(small))
        yield Figure(f"{name}, ten times the runs: CPU", "x", growth, 1, at_most=12)


def measure(name: str, bench: Bench) -> Iterator[Figure]:
    work, sizes = WORK[name], (bench.events // 10, bench.events)
    work(bench, 1000)  # Fills the bytecode cache.
    taken = [[work(bench, size) for size in sizes] for _ in range(bench.runs)]
    seconds = []
    for samples in zip(*taken, strict=True):
        runs, about = [run for run, _ in samples], f"{name}, {samples[0][1]:,} events"
        seconds.append(cpus(runs))
        yield Figure(f"{about}: CPU", "s", seconds[-1], 1)
        peaks = [run.memory / 1e6 for run in runs]
        yield Figure(f"{about}: peak memory", "MB", peaks, 0, 1000 if name == "run" else 500)
    yield Figure(f"{name}, ten times the events: CPU", "x", ratios(*seconds[::-1]), 1, at_most=12)
