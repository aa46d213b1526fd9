"""A user's Python function, named as FILE.py:FUNCTION. Only `run` and `judge` ever load one."""

import hashlib
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evalledger.ledger.errors import BadInput


def load_function(name: str, folder: Path) -> Callable[..., Any]:
    """Runs the file of FILE.py:FUNCTION, and returns that function."""
    file, _, function = name.rpartition(":")
    # So that it can import the files beside it. Last, so that none of them hides a library.
    if (beside := str((folder / file).resolve().parent)) not in sys.path:
        sys.path.append(beside)
    try:
        defined = runpy.run_path(str(folder / file))
    # A stray `exit()` would otherwise end the command with status 0, and nothing run.
    except (Exception, SystemExit) as error:
        raise BadInput(f"{folder / file}: {type(error).__name__}: {error}") from error
    found: Callable[..., Any] | None = defined.get(function)
    if not callable(found):
        raise BadInput(f"{folder / file} has no function {function!r}.")
    return found


def source_digest(name: str, folder: Path) -> str | None:
    """Returns the SHA-256 of a function's file, or None for a registered task."""
    file = name.rpartition(":")[0]
    # As text, so that line endings do not count.
    text = (folder / file).read_text("latin-1") if file else None
    return text and hashlib.sha256(text.encode()).hexdigest()
