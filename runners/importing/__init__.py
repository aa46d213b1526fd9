"""Recording history from other sources: a reader gives facts, and `recording` writes events."""

from evalledger.runners.importing.recording import Imported
from evalledger.runners.importing.roles import TableOptions
from evalledger.runners.importing.tables import import_tables

__all__ = ["Imported", "TableOptions", "import_tables"]
