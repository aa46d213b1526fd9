"""Every table of the catalog, by name. `columns.py` shows how to add one."""

from importlib import import_module

from evalledger.projections.catalog import CATALOG
from evalledger.projections.tables.columns import Table

_DECLARED: list[Table] = [
    getattr(import_module(f"{__name__}.{entry.module}"), entry.name.upper()) for entry in CATALOG
]
TABLES = {table.name: table for whole in _DECLARED for table in (whole, *whole.by.values())}
EXPORTED = [table for table in TABLES.values() if table.exported]
