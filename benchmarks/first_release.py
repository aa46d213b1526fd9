"""The first release, taken from git, to time a command side by side with today's code.

It opens only ledgers of format 1: those that it writes itself, and those of `big_ledger.py`.
"""

import compileall
import io
import subprocess
import tarfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness import Bench, Figure, Process, cpus, ratios, require, walls

COMMIT = "a4b100e"
_PARTS = ("ledger", "projections", "runners", "sandbox", "cli", "schemas")
# The same work by today's code and by the first release.
Pair = tuple[Process, Process]


def first_release(bench: Bench) -> Bench:
    """A bench in the same folder, whose commands are those of the first release."""
    source = bench.folder / COMMIT
    if not source.exists():
        command = ["git", "-C", str(Path(__file__).parents[1]), "archive", COMMIT, *_PARTS]
        archive = subprocess.run(command, capture_output=True)
        require(not archive.returncode, f"This needs a clone that has the commit {COMMIT}.")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(source / "evalledger", filter="data")
        # As a regular package it hides the installed namespace, and so every module of today's.
        (source / "evalledger" / "__init__.py").touch()
        compileall.compile_dir(source, quiet=2)
    return replace(bench, source=source)


def side_by_side(bench: Bench, work: Callable[[Bench], Process], *, untimed: int = 1) -> list[Pair]:
    """Does the work with each in turn. A first, untimed pair fills the caches."""
    first = first_release(bench)
    return [(work(bench), work(first)) for _ in range(untimed + bench.runs)][untimed:]


def compared(
    name: str, pairs: Sequence[Pair], *, cpu: float | None = None, wall: float | None = None
) -> Iterator[Figure]:
    """Today's cost, and its ratios to the first release's. `cpu` and `wall` are their targets."""
    today, first = zip(*pairs, strict=True)
    yield Figure(f"{name}: CPU", "s", cpus(today))
    yield Figure(f"{name}: CPU against {COMMIT}", "x", ratios(cpus(today), cpus(first)), 2, cpu)
    yield Figure(f"{name}: wall against {COMMIT}", "x", ratios(walls(today), walls(first)), 2, wall)
    yield Figure(f"{name}: peak memory", "MB", [run.memory / 1e6 for run in today], 0)
