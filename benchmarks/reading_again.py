"""Reading a ledger of many runs: the first time, again, and after one more run."""

import re
import resource
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from first_release import compared, side_by_side
from harness import Bench, Figure, Process, cpus, ratios, require, walls
from reading import RUN_EVENTS, build
from viewer import get, serving

Work = Callable[[Bench, Path], Process]


def measure(bench: Bench) -> Iterator[Figure]:
    runs = bench.events // RUN_EVENTS
    big, small = build(bench, "big.db", bench.events, runs), build(bench, "small.db", RUN_EVENTS)
    first = side_by_side(bench, lambda each: _command("scores", each, big))
    yield from compared("scores, first time", first, cpu=0.8)
    peaks = [today.memory / 1e6 for today, _ in first]
    yield Figure("scores, first time: memory limit", "MB", peaks, 0, at_most=500)

    works: dict[str, Work] = {name: partial(_command, name) for name in ("scores", "drift")}
    works["viewer"] = _first_page
    # A cache for each, or `drift` would find that `scores` has measured some runs for it.
    benches = {name: replace(bench, cache=bench.folder / f"cache-{name}") for name in works}
    for name, work in works.items():
        pairs = [[work(benches[name], at) for at in (big, small)] for _ in range(bench.runs + 1)]
        many, one = zip(*pairs[1:], strict=True)
        require(many[0].output == pairs[0][0].output, f"{name} changed when it was cached.")
        yield Figure(f"{name}, again: CPU", "s", cpus(many))
        yield Figure(f"{name}, again, against one run: CPU", "x", _ratios(many, one), at_most=2)
        if name == "viewer":
            yield Figure("viewer, again: the request alone", "ms", _ms(many), 0)
            yield Figure("viewer, one run: the request alone", "ms", _ms(one), 0)

    later: dict[str, list[tuple[Process, Process]]] = {name: [] for name in works}
    for _ in range(bench.runs):
        bench.script("big_ledger.py", big, "--add-run")
        for name, work in works.items():
            later[name].append((work(benches[name], big), work(bench, small)))
    for name, taken in later.items():
        many, one = zip(*taken, strict=True)
        yield Figure(f"{name}, one more run: CPU", "s", cpus(many))
        yield Figure(f"{name}, one more run, against it alone: CPU", "x", _ratios(many, one))


def _ratios(above: tuple[Process, ...], below: tuple[Process, ...]) -> list[float]:
    return ratios(cpus(above), cpus(below))


def _ms(runs: tuple[Process, ...]) -> list[float]:
    return [1000 * seconds for seconds in walls(runs)]


def _command(name: str, bench: Bench, ledger: Path) -> Process:
    process = bench.evalledger(name, "--ledger", ledger)
    require("subject-0" in process.output, f"{name} shows no run:\n{process.output}")
    return process


def _first_page(bench: Bench, ledger: Path) -> Process:
    """The CPU of a new viewer that serves one page, and the wall time of that request."""
    before = _cpu_of_children()
    with serving(ledger, bench.cache) as url:
        start = time.perf_counter()
        page = get(url)
        wall = time.perf_counter() - start
    require(bool(re.search(r'href="/runs/\w+"', page)), "The viewer lists no run.")
    return Process(_cpu_of_children() - before, wall, 0, page)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
