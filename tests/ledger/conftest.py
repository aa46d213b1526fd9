import pytest

from evalledger.ledger.application import Ledger


@pytest.fixture
def ledger(location):
    opened = Ledger(location)
    yield opened
    opened.close()
