"""Timing whole processes, and reporting figures against their targets.

Nothing here imports evalledger: a child's peak memory starts from that of its parent.
"""

import os
import platform
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

EVALLEDGER = (sys.executable, "-m", "evalledger.cli")
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Process:
    """What one finished process cost. Times are in seconds, and memory is its peak in bytes."""

    cpu: float
    wall: float
    memory: int
    output: str


@dataclass(frozen=True)
class Bench:
    """What a benchmark is given: an empty folder, how many timed runs, and a big ledger's size."""

    folder: Path
    runs: int
    events: int = 1_000_000
    # A folder with another `evalledger` package, to run in place of the installed one.
    source: Path | None = None
    # A cache that its commands share. Without one, each starts with an empty cache.
    cache: Path | None = None

    def time(self, *command: str | Path) -> Process:
        # A benchmark signs with a key of its own, and leaves none in the user's home.
        key = str(self.folder / "signing.key")
        environment = os.environ | {"no_proxy": "127.0.0.1", "EVALLEDGER_KEY": key}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        if self.source:
            environment["PYTHONPATH"] = str(self.source)
        with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryDirectory() as empty:
            environment["EVALLEDGER_CACHE"] = str(self.cache or empty)
            start = time.perf_counter()
            with subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=log, stderr=log
            ) as child:
                _, status, usage = os.wait4(child.pid, 0)
            wall = time.perf_counter() - start
            log.seek(0)
            output = log.read()
        require(status == 0, f"{' '.join(map(str, command))} failed:\n{output}")
        return Process(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * _RSS_UNIT, output)

    def evalledger(self, *arguments: str | Path) -> Process:
        return self.time(*EVALLEDGER, *arguments)

    def script(self, name: str, *arguments: str | Path, python: str = sys.executable) -> Process:
        return self.time(python, Path(__file__).with_name(name), *arguments)

    def without(self, name: str) -> Path:
        """The path of a ledger that does not exist, or no longer."""
        for file in self.folder.glob(f"{name}*"):
            file.unlink()
        return self.folder / name


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    values: Sequence[float]
    digits: int = 2
    at_most: float | None = None
    at_least: float | None = None

    @property
    def missed(self) -> bool:
        middle = median(self.values)
        too_high = self.at_most is not None and middle > self.at_most
        return too_high or (self.at_least is not None and middle < self.at_least)

    def __str__(self) -> str:
        middle, low, high = (f"{of(self.values):,.{self.digits}f}" for of in (median, min, max))
        line = f"{self.name:<48}{middle:>8} {self.unit:<8} ({low} to {high})"
        for side, target in (("at most", self.at_most), ("at least", self.at_least)):
            if target is not None:
                line += f"  {side} {target:g}: {'MISSED' if self.missed else 'met'}"
        return line


def ratios(above: Iterable[float], below: Iterable[float]) -> list[float]:
    """Run by run, so that both sides of a ratio met the machine in the same state."""
    return [a / b for a, b in zip(above, below, strict=True)]


def walls(runs: Iterable[Process]) -> list[float]:
    return [run.wall for run in runs]


def cpus(runs: Iterable[Process]) -> list[float]:
    return [run.cpu for run in runs]


def require(holds: bool, otherwise: str) -> None:
    """A time counts only if the work was done."""
    if not holds:
        raise SystemExit(otherwise)


def machine() -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )
