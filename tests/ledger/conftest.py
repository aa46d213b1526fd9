import pytest

from evalledger.ledger.application import Ledger


@pytest.fixture
def location(tmp_path):
    """Where a new ledger goes. Another kind of database is another parameter of this."""
    return tmp_path / "ledger.db"


@pytest.fixture
def ledger(location):
    opened = Ledger(location)
    yield opened
    opened.close()
