import pytest

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import EpisodeFinished, GradeExplained
from evalledger.ledger.open import ledger_exists, open_snapshot
from evalledger.projections.audit.verify import check_integrity
from evalledger.projections.query import Query
from evalledger.projections.state.items import description
from evalledger.projections.tables import TABLES
from evalledger.runners.intake import TableOptions, import_paths


class Desk:
    """A folder with a ledger, and tables to import into it."""

    def __init__(self, folder, ledger=None):
        self.folder, self.ledger, self.said = folder, ledger or folder / "ledger.db", []

    def file(self, text, name="quiz.csv"):
        (self.folder / name).write_text(text, encoding="utf-8")
        return self.folder / name

    def load(self, *tables, **options):
        paths = [self.file(table) if isinstance(table, str) else table for table in tables]
        return import_paths(self.ledger, paths, TableOptions(**options), self.said.append)

    def refusal(self, *tables, **options):
        before = self.size()
        with pytest.raises(BadInput) as caught:
            self.load(*tables, **options)
        assert self.size() == before
        return str(caught.value)

    def size(self):
        if not ledger_exists(self.ledger):
            return None
        with open_snapshot(self.ledger) as snapshot:
            return snapshot.size

    def rows(self, table, rules=None):
        with open_snapshot(self.ledger) as snapshot:
            return list(TABLES[table].rows(Query(snapshot, rules=rules)))

    def cells(self, table, *names, rules=None):
        return [tuple(row[name] for name in names) for row in self.rows(table, rules)]

    def events(self, kind):
        with open_snapshot(self.ledger) as snapshot:
            return [entry.event for entry in snapshot.entries(kind)]

    def details(self):
        """Each episode's target, choices and fields, with its explanations under `why`."""
        with open_snapshot(self.ledger) as snapshot:
            ended = dict.fromkeys(entry.stream for entry in snapshot.entries(EpisodeFinished))
            found = []
            for stream in map(snapshot.stream, ended):
                why = {
                    e.event.grader: stream.read(e, "explanation")
                    for e in stream.of(GradeExplained)
                    if "explanation" in e.content
                }
                found.append(description(stream, None) | ({"why": why} if why else {}))
            return found

    def faults(self):
        with open_snapshot(self.ledger) as snapshot:
            return check_integrity(snapshot).faults


@pytest.fixture
def desk(tmp_path, location):
    return Desk(tmp_path, location)
