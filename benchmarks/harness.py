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
from collections.abc import Sequence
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
    """What a benchmark is given: an empty folder, and how many timed runs to make."""

    folder: Path
    runs: int

    def time(self, *command: str | Path) -> Process:
        environment = os.environ | {"no_proxy": "127.0.0.1"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        with tempfile.TemporaryFile("w+") as log:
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


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    values: Sequence[float]
    digits: int = 2
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        return self.at_most is not None and median(self.values) > self.at_most

    def __str__(self) -> str:
        middle, low, high = (f"{of(self.values):,.{self.digits}f}" for of in (median, min, max))
        line = f"{self.name:<36}{middle:>8} {self.unit:<8} ({low} to {high})"
        if self.at_most is None:
            return line
        return f"{line}  at most {self.at_most:g}: {'MISSED' if self.missed else 'met'}"


def require(holds: bool, otherwise: str) -> None:
    """A time counts only if the work was done."""
    if not holds:
        raise SystemExit(otherwise)


def machine() -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )
