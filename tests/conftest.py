import os
from pathlib import Path

import pytest
from hypothesis import settings

from support.endpoint import Endpoint
from support.lab import Lab, panel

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


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path)


@pytest.fixture
def endpoint():
    """A model server that plays the panel of `support.lab`, until a test sets another handler."""
    with Endpoint(panel) as server:
        yield server
