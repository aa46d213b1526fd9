"""The contract that eventsourcing sets for a recorder, in that library's own tests."""

from uuid import uuid4

import pytest
from eventsourcing.tests import persistence

from evalledger.ledger.store.connect import open_database
from evalledger.ledger.store.recorder import Recorder

pytestmark = pytest.mark.both_databases


class TestRecorder(persistence.ApplicationRecorderTestCase):
    # pytest gives no parameters to a unittest case, so PostgreSQL has a class of its own.
    @pytest.fixture
    def location(self, tmp_path):
        return tmp_path / "ledger.db"

    @pytest.fixture(autouse=True)
    def _database(self, location):
        self.database = open_database(location, write=True)
        yield
        self.database.close()

    def create_recorder(self):
        return Recorder(self.database)

    def new_originator_id(self):
        return str(uuid4())


class TestRecorderOnPostgreSQL(TestRecorder):
    @pytest.fixture
    def location(self, postgres_ledger):
        return postgres_ledger
