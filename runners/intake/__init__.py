"""Recording history from other sources: a reader gives facts, and `write` records them."""

from evalledger.runners.intake.importer import import_paths
from evalledger.runners.intake.tables.roles import TableOptions
from evalledger.runners.intake.write import Imported

__all__ = ["Imported", "TableOptions", "import_paths"]
