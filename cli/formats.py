"""A table's rows as JSON, CSV or Markdown: every column, with nothing rounded."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from evalledger.cli.terminal import one_line, plain

Row = dict[str, Any]


def _spelled(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)


def write_json(names: Sequence[str], rows: Iterable[Row]) -> None:
    separator = "["
    for row in rows:
        print(separator, json.dumps(row, default=_spelled, allow_nan=False), sep="\n", end="")
        separator = ","
    print("[]" if separator == "[" else "\n]")


def _csv_cell(value: Any) -> str:
    if not isinstance(value, str):
        return _spelled(value)
    # A spreadsheet would run text that starts like a formula.
    return plain(f"'{value}" if re.match(r"\s*[=+@-]|[\t\r]", value) else value)


def write_csv(names: Sequence[str], rows: Iterable[Row]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([_csv_cell(row[name]) for name in names] for row in rows)


def _markdown_cell(value: Any) -> str:
    return re.sub(r"[\\`*\[\]<>|&~]|\b_|_\b", r"\\\g<0>", one_line(_spelled(value)))


def write_markdown(names: Sequence[str], rows: Iterable[Row]) -> None:
    print(f"| {' | '.join(names)} |\n|{' --- |' * len(names)}")
    for row in rows:
        print(f"| {' | '.join(_markdown_cell(row[name]) for name in names)} |")


WRITERS = {"json": write_json, "csv": write_csv, "markdown": write_markdown}
