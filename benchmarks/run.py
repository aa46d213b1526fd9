"""Runs the named benchmarks, or all of them. Exits with 1 if a target is missed."""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import auditing
import bulk
import head_lock
import importing
import judged_study
import peer
import proxying
import reading
import reading_again
import scaling
import startup
import viewer
from harness import Bench, machine

import sandbox

BENCHMARKS = {
    "study": judged_study.measure,
    "run": judged_study.against_first_release,
    "peer": peer.measure,
    "peer-quiz": peer.quiz,
    "proxy": proxying.inspect,
    "proxy-memory": proxying.memory,
    "reading": reading.whole,
    "audit": auditing.measure,
    "one-run": reading.one_run,
    "read-model": reading_again.measure,
    **{f"scale-{name}": partial(scaling.measure, name) for name in scaling.WORK},
    "history": scaling.history,
    "import": bulk.imports,
    "export": bulk.exports,
    "bundle": bulk.bundles,
    "verify": bulk.verifies,
    "head-lock": head_lock.measure,
    "startup": startup.measure,
    "viewer": viewer.measure,
    "import-table": importing.tables,
    "import-log": importing.inspect_log,
    "sandbox": sandbox.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--runs", type=int, default=5, help="timed runs behind each median")
    parser.add_argument("--events", type=int, default=1_000_000, help="the size of a big ledger")
    parser.add_argument("--dir", type=Path, default=".", help="a folder on the disk to measure")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")
    if options.runs < 1 or not options.dir.is_dir():
        parser.error("--runs must be at least 1, and --dir a folder that exists")
    if options.events < 10_000:
        parser.error("--events must be at least 10000")
    print(f"{machine()}\nMedian (least to most) of {options.runs} runs")
    missed = False
    for name in options.names or BENCHMARKS:
        print(f"\n{name}")
        # Not the system's temporary folder: that is often in memory, where a commit is free.
        with tempfile.TemporaryDirectory(prefix=".bench-", dir=options.dir) as folder:
            bench = Bench(Path(folder).resolve(), options.runs, options.events)
            for figure in BENCHMARKS[name](bench):
                print(f"  {figure}", flush=True)
                missed |= figure.missed
        print(f"  load average at the end: {os.getloadavg()[0]:.1f}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
