from pathlib import Path
from typing import Annotated

from typer import Argument

from evalledger.cli.options import View, with_flags
from evalledger.cli.terminal.output import count, out
from evalledger.projections.export import export as write_parquet
from evalledger.runners.audit.tables import for_export


@with_flags
def export(view: View, folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Every table, the events and the transcripts as Parquet."""
    with view.open(checking=True) as query:
        for path, rows in write_parquet(query, folder, for_export(query)).items():
            out(f"{path}: {count(rows, 'row')}")
