"""`evalledger export`, with only the tables of which an earlier export's folder has a file.

Usage: export_as_before.py EARLIER ARGUMENTS...
"""

import sys
from pathlib import Path

from evalledger.cli import main
from evalledger.cli.commands import export as command
from evalledger.projections import export

if __name__ == "__main__":
    names = {file.stem for file in Path(sys.argv.pop(1)).glob("*.parquet")}
    export.EXPORTED = [table for table in export.EXPORTED if table.name in names]
    command.for_export = lambda _: []
    main()
