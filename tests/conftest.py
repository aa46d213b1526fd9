import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["support.services"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public logs and rating tables, which are not ours to ship."""
    folder = os.environ.get("EVALLEDGER_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("EVALLEDGER_TEST_DATA does not name the folder of public data")
    return Path(folder)
