"""A table's rows as JSON, CSV or Markdown: every column, with nothing rounded."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any

from evalledger.cli.terminal.output import one_line, plain
from evalledger.projections.tables.columns import Row


class Format(StrEnum):
    """How a table is printed."""

    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


def _format_value(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)


def _use_utf8() -> None:
    """These formats are for programs and files, to which the console's code page means nothing."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def write_json(names: Sequence[str], rows: Iterable[Row]) -> None:
    """Prints rows as a JSON array, one row to a line."""
    _use_utf8()
    separator = "["
    for row in rows:
        print(separator, json.dumps(row, default=_format_value, allow_nan=False), sep="\n", end="")
        separator = ","
    print("[]" if separator == "[" else "\n]")


def csv_cell(value: Any) -> str:
    """Formats a value so that a spreadsheet shows it, and runs none of it."""
    if not isinstance(value, str):
        return _format_value(value)
    # A spreadsheet would run text that starts like a formula.
    return plain(f"'{value}" if re.match(r"\s*[=+@-]|[\t\r]", value) else value)


def write_csv(names: Sequence[str], rows: Iterable[Row]) -> None:
    """Prints rows as CSV."""
    _use_utf8()
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([csv_cell(row[name]) for name in names] for row in rows)


def _markdown_cell(value: Any) -> str:
    return re.sub(r"[\\`*\[\]<>|&~]|\b_|_\b", r"\\\g<0>", one_line(_format_value(value)))


def write_markdown(names: Sequence[str], rows: Iterable[Row]) -> None:
    """Prints rows as a Markdown table."""
    _use_utf8()
    print(f"| {' | '.join(names)} |\n|{' --- |' * len(names)}")
    for row in rows:
        print(f"| {' | '.join(_markdown_cell(row[name]) for name in names)} |")


WRITERS = {"json": write_json, "csv": write_csv, "markdown": write_markdown}
