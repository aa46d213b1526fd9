import pytest

from evalledger.projections.catalog import CATALOG
from evalledger.projections.tables import TABLES


@pytest.mark.parametrize("entry", CATALOG, ids=lambda entry: entry.name)
def test_a_table_and_its_splits_are_named_as_listed_and_keyed_by_their_own_columns(entry):
    whole = TABLES[entry.name]
    assert [each.name for each in whole.by.values()] == [f"{entry.name}_by_{by}" for by in whole.by]
    for table in (whole, *whole.by.values()):
        assert table.key and set(table.key) <= set(table.names)
