"""How soon the viewer answers on a ledger of a million events, with nothing in its cache."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from harness import EVALLEDGER, Bench, Figure, require

EVENTS = 1_000_000
BROWSER = build_opener(ProxyHandler({}), HTTPCookieProcessor())
# Each page, something that it must show, and its target. A figure reads whole runs, and has none.
PAGES = {
    "runs": ("", "data-table", 1),
    "measurements": ("tables/measurements?run={run}", "data-table", 1),
    "late grades": ("tables/grades?from={run}.200&domain=d3", "data-table", 1),
    "rare status": ("tables/measurements?status=void", "Continue", 1),
    "events": ("tables/events", "data-table", 1),
    "search": ("search?q=no+such+words", "Continue", 1),
    "transcript": ("runs/{run}/200", "judge-west", 1),
    "sorted": ("tables/measurements?sort=score&from=0", "aria-sort", None),
    "scores": ("tables/scores", "data-table", None),
}


def measure(bench: Bench) -> Iterator[Figure]:
    for runs in (1, 250):
        ledger, builder = bench.folder / f"{runs}.db", Path(__file__).with_name("big_ledger.py")
        bench.time(sys.executable, builder, ledger, f"--events={EVENTS}", f"--runs={runs}")
        yield from pages(ledger, f"{runs} run{'s' * (runs > 1)}", bench.runs)
        ledger.unlink()


def pages(ledger: Path, shape: str, times: int) -> Iterator[Figure]:
    with serving(ledger) as url:
        run = re.findall(r'href="/runs/(\w+)"', get(url))[-1]
    for name, (path, expected, target) in PAGES.items():
        seconds = []
        for _ in range(times):
            with serving(ledger) as url:
                start = time.perf_counter()
                page = get(url + path.format(run=run))
                seconds.append(time.perf_counter() - start)
            require(expected in page, f"/{path} does not show {expected}")
        yield Figure(f"{shape}: {name}", "s", seconds, at_most=target)


@contextmanager
def serving(ledger: Path, cache: Path | None = None) -> Iterator[str]:
    """Gives the address of a viewer, whose cache is by default an empty one."""
    command = [*EVALLEDGER, "view", "--port", "0", "--ledger", str(ledger)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"EVALLEDGER_CACHE": str(cache or empty)}
        with subprocess.Popen(command, text=True, env=environment, **pipes) as server:
            try:
                url, _, token = server.stdout.readline().strip().partition("?")
                get(f"{url}status?{token}")
                yield url
            finally:
                server.terminate()


def get(url: str) -> str:
    with BROWSER.open(url) as response:
        return response.read().decode()
