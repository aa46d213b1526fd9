import os
from pathlib import Path
from uuid import uuid4

import psycopg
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


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases"):
        metafunc.parametrize("location", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def location(request, tmp_path):
    """Where a new ledger goes: a file or, under the mark `both_databases`, a URL as well."""
    if getattr(request, "param", None) == "postgresql":
        return request.getfixturevalue("postgres_ledger")
    return tmp_path / "ledger.db"


@pytest.fixture
def postgres_ledger(postgres_url):
    """The URL of a schema that this test has to itself."""
    name = f"test_{uuid4().hex}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
    yield f"{postgres_url}?options=-csearch_path%3D{name}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"DROP SCHEMA {name} CASCADE")


@pytest.fixture
def lab(tmp_path, monkeypatch, location):
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path, location)


@pytest.fixture
def endpoint():
    """A model server that plays the panel of `support.lab`, until a test sets another handler."""
    with Endpoint(panel) as server:
        yield server
