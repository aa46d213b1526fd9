"""Importing tables of scores."""

from collections.abc import Callable
from pathlib import Path

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.tables.table import open_table
from evalledger.runners.files.text import quote
from evalledger.runners.intake.json import sha256
from evalledger.runners.intake.scratch import Staging
from evalledger.runners.intake.source import SourceRun
from evalledger.runners.intake.tables.cells import Cells, as_name
from evalledger.runners.intake.tables.roles import TableOptions, assign
from evalledger.runners.intake.tables.runs import Grouping
from evalledger.runners.intake.tables.votes import holds_votes, read_votes

Say = Callable[[str], None]


def read_table(path: Path, options: TableOptions, staging: Staging, say: Say) -> list[SourceRun]:
    """Read a table's runs, and say how its columns were taken."""
    table = open_table(
        path,
        expected=options.headers,
        date_order=options.date_order,
        decimal=options.decimal,
        encoding=options.encoding,
        sheet=options.sheet,
    )
    if holds_votes(table, options):
        return [read_votes(table, options, say)]
    roles = assign(table, options)
    for header in (*roles.scores, *roles.judge_columns):
        try:
            as_name(header)
        except ValueError as error:
            raise BadInput(f"{path}: the header {quote(header)} {error}") from None
    cells = Cells(roles, options)
    sheet = f", sheet {table.sheet!r}" if table.sheet else ""
    say(f"{path}{sheet}: {roles.described(table.headers)}")
    source = {
        "file": path.name,
        "sha256": sha256(path),
        "columns": dict(roles.columns),
        "values": dict(roles.values),
        "scores": dict(roles.scores),
        "judge_columns": roles.judge_columns,
    } | ({"sheet": table.sheet} if table.sheet else {})
    # A replay reads the harness's new table in the same way.
    for name in "encoding", "decimal", "date_order", "keep_summaries":
        if (given := getattr(options, name)) != getattr(TableOptions, name):
            source[name] = given
    grouping = Grouping(table, roles, cells, staging)
    runs = grouping.read(source)
    for note in grouping.notes():
        say(f"{path}: {note}")
    for role in filter(roles.has, ("domain", "cluster")):
        episodes = (episode for run in runs for episode in run.episodes())
        if blank := sum(getattr(episode, role) is None for episode in episodes):
            say(
                f"{path}: the {role} is blank for {blank:,} of its episodes. A merged cell fills "
                "only its first row."
            )
    return runs
