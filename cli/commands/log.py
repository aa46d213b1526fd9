import sys
from enum import StrEnum
from typing import Annotated

from typer import Option

from evalledger.cli.options import View, with_flags
from evalledger.cli.terminal.formats import WRITERS
from evalledger.cli.terminal.output import count, one_line, say
from evalledger.projections.tables.record import EVENTS, event_rows, selected_leaves


class LogFormat(StrEnum):
    """The formats of every table, and `jsonl`."""

    table = "table"
    jsonl = "jsonl"
    json = "json"
    csv = "csv"
    markdown = "markdown"


@with_flags
def log(
    view: View,
    at: Annotated[
        list[int] | None,
        Option(
            "--at", metavar="N", min=1, help="Only the event at this position. May be repeated."
        ),
    ] = None,
    format: Annotated[
        LogFormat,
        Option("--format", case_sensitive=False, help="jsonl is each leaf's exact bytes."),
    ] = LogFormat.table,
) -> None:
    """The events, in order."""
    with view.open() as query:
        if format == LogFormat.jsonl:
            sys.stdout.buffer.writelines(leaf + b"\n" for _, leaf in selected_leaves(query, at))
        elif format == LogFormat.table:
            width = len(str(query.snapshot.size))
            for row in event_rows(query, at):
                where = f"{row['run']} {row['item']}#{row['repeat']}" if row["item"] else None
                data = row["data"] if at or len(row["data"]) <= 160 else f"{row['data'][:159]}…"
                head = f"{row['position']:>{width}} {row['time']:%Y-%m-%dT%H:%M:%SZ}"
                print(one_line(f"{head} {row['type']:<18} {where or row['stream']} {data}"))
        else:
            WRITERS[format](EVENTS.names, event_rows(query, at))
        if hidden := query.present.hidden:
            say(f"Left out: {count(hidden, 'event')} of which this bundle has only hashes.")
