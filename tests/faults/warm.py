"""Imported by the parent of all children, so that none of them spends its life starting up."""

import gc
import io
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from faults.child import COMMAND

for module in ("pytest", "psycopg", "sqlalchemy.dialects.postgresql", "httpcore", "anyio"):
    import_module(module)
import_module("evalledger.runners.decisions.erase")

with (
    TemporaryDirectory() as folder,
    redirect_stdout(io.StringIO()),
    redirect_stderr(io.StringIO()),
):
    ledger = f"--ledger={folder}/ledger.db"
    (table := Path(folder, "t.csv")).write_text("item,score\na,1\nb,0\n")
    for words in (["init", f"{folder}/s"], ["run", f"{folder}/s", ledger]):
        COMMAND.main(words, standalone_mode=False)
    COMMAND.main(["import", str(table), ledger], standalone_mode=False)
gc.freeze()
