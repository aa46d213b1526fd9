"""Importing tables of scores."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from evalledger.ledger.errors import BadInput
from evalledger.runners.importing.cells import Cells, as_name, shown
from evalledger.runners.importing.facts import SourceRun
from evalledger.runners.importing.grouping import Grouping
from evalledger.runners.importing.recording import Imported, record_sources
from evalledger.runners.importing.roles import TableOptions, assign
from evalledger.runners.importing.staging import Staging, open_staging
from evalledger.runners.reading.files import unreadable
from evalledger.runners.reading.tables import open_table

Say = Callable[[str], None]


def import_tables(
    location: str | os.PathLike[str],
    paths: Iterable[str | os.PathLike[str]],
    options: TableOptions | None = None,
    say: Say = lambda _: None,
) -> list[Imported]:
    """Records every run of these tables, or refuses them all. `say` hears how each was read."""
    options = options or TableOptions()
    with open_staging() as staging:
        sources = [run for path in paths for run in _read(Path(path), options, staging, say)]
        return record_sources(location, sources, options.rules)


def _read(path: Path, options: TableOptions, staging: Staging, say: Say) -> list[SourceRun]:
    table = open_table(
        path,
        expected=options.headers,
        date_order=options.date_order,
        decimal=options.decimal,
        encoding=options.encoding,
    )
    roles = assign(table, options)
    for header in (*roles.scores, *roles.judge_columns):
        try:
            as_name(header)
        except ValueError as error:
            raise BadInput(f"{path}: the header {shown(header)} {error}") from None
    cells = Cells(roles, options)
    say(f"{path}: {roles.described(table.headers)}")
    source = {
        "file": path.name,
        "sha256": _sha256(path),
        "columns": dict(roles.columns),
        "values": dict(roles.values),
        "scores": dict(roles.scores),
        "judge_columns": roles.judge_columns,
    }
    return Grouping(table, roles, cells, staging).read(source)


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise unreadable(path, error) from None
