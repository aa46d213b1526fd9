"""Prints the coverage, false alarms and power in docs/explanation/statistics.md.

Every figure is exact or seeded. Those that miss their limit are bold, and listed at the end.
"""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from simulations import (
    agreement,
    alarms,
    gates,
    intervals,
    labels,
    plans,
    ranks,
    subjects,
    verdicts,
)
from simulations.mentalalign import RATINGS


def main() -> None:
    ratings = Path(os.environ.get("EVALLEDGER_TEST_DATA", "")) / RATINGS
    tables = {
        "intervals": partial(intervals.table, ratings),
        "agreement": agreement.table,
        "labels": partial(labels.table, ratings),
        "gates": gates.table,
        "plans": plans.table,
        "subjects": subjects.table,
        "ranks": ranks.table,
        "verdicts": verdicts.table,
        "alarms": alarms.table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TABLE", help=", ".join(tables))
    names = parser.parse_args().names or list(tables)
    if unknown := [name for name in names if name not in tables]:
        parser.error(f"no table {unknown[0]!r}; choose from {', '.join(tables)}")
    if {"intervals", "labels"} & {*names} and not ratings.is_file():
        sys.exit(f"Set EVALLEDGER_TEST_DATA to a folder that holds {RATINGS}.")
    missed = []
    for name in names:
        table = tables[name]()
        print(table, end="\n\n", flush=True)
        missed += table.misses()
    print("Short of the limit:" if missed else "Every figure is within its limit.")
    for line in missed:
        print(f"- {line}")


if __name__ == "__main__":
    main()
