"""Recording history from other sources: a reader gives facts, and `recording` writes events."""

from evalledger.runners.importing.paths import import_paths
from evalledger.runners.importing.recording import Imported
from evalledger.runners.importing.roles import TableOptions

__all__ = ["Imported", "TableOptions", "import_paths"]
