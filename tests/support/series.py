"""Imported histories of pass/fail runs, one a day."""

import csv
from datetime import date, timedelta


def passing(count, items=100, blank=()):
    """The first `count` items pass. Those in `blank` have no score."""
    return {f"i{n}": "" if n in blank else int(n < count) for n in range(items)}


def rows_of(*runs, first=1, **columns):
    """A run is its scores by item, or a number for `passing`. It is named d1, d2 and so on."""
    return [
        {"subject": "s", "run": f"d{day}", "time": date(2025, 12, 31) + timedelta(day)}
        | {"item": item, "score": score, **columns}
        for day, run in enumerate(runs, first)
        for item, score in (passing(run) if isinstance(run, int) else run).items()
    ]


def load(lab, rows, *flags, without=(), status=0):
    with (lab.folder / "exam.csv").open("w", newline="") as file:
        names = [name for name in {name: 0 for row in rows for name in row} if name not in without]
        writer = csv.DictWriter(file, names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return lab("import", "exam.csv", *flags, status=status)


def column(lab, name, *flags):
    return [row[name] for row in lab.table("drift", *flags)]


def gate(lab, status, *flags):
    """The gate's one line."""
    return lab("drift", "--fail-on-drift", *flags, status=status).stderr.splitlines()[-1]
