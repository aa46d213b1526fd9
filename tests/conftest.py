import gc
import os
import signal
import tempfile
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import settings

from support.databases import query
from support.endpoint import Endpoint
from support.lab import Lab, panel

pytest_plugins = [
    "support.services",
    "support.browsers",
    "support.releases",
    "support.shared",
    "support.tiers",
]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """No test, fixture or process of theirs reaches the user's own cache."""
    folder = tempfile.TemporaryDirectory(prefix="evalledger-cache-", ignore_cleanup_errors=True)
    config.add_cleanup(folder.cleanup)
    os.environ["EVALLEDGER_CACHE"] = folder.name


@pytest.fixture(autouse=True)
def cache_folder():
    """Each test starts with an empty cache, whatever it does to the rest of its environment."""
    folder = Path(os.environ["EVALLEDGER_CACHE"], uuid4().hex)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVALLEDGER_CACHE", str(folder))
        yield folder


def pytest_collection_finish():
    """Spares every later garbage collection the objects of all the imported libraries."""
    gc.freeze()


def pytest_generate_tests(metafunc):
    """A test runs on PostgreSQL too only where the database matters to it."""
    marked = metafunc.definition.get_closest_marker
    if (
        "database" in metafunc.fixturenames
        and marked("both_databases")
        and not marked("sqlite_only")
    ):
        metafunc.parametrize("database", ["sqlite", "postgresql"])


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def new_schema(postgres_url):
    """Makes schemas that this test has to itself, and gives each one's URL."""
    names = []

    def make():
        names.append(f"test_{uuid4().hex}")
        query(postgres_url, f"CREATE SCHEMA {names[-1]}")
        return f"{postgres_url}?options=-csearch_path%3D{names[-1]}"

    yield make
    for name in names:
        query(postgres_url, f"DROP SCHEMA {name} CASCADE")


@pytest.fixture
def postgres_ledger(new_schema):
    return new_schema()


@pytest.fixture
def new_location(request, database, tmp_path):
    """Gives one more place for a ledger, in the database under test."""
    if database == "postgresql":
        return request.getfixturevalue("new_schema")
    return lambda: tmp_path / f"{uuid4().hex}.db"


@pytest.fixture
def location(database, new_location, tmp_path):
    return new_location() if database == "postgresql" else tmp_path / "ledger.db"


@pytest.fixture
def lab(tmp_path, monkeypatch, location):
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path, location)


@pytest.fixture
def endpoint():
    """A model server that plays the panel of `support.lab`, until a test sets another handler."""
    with Endpoint(panel) as server:
        yield server
