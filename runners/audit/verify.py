"""All of `verify`: the record's integrity, and then the raw replies behind what it publishes."""

from collections import Counter
from dataclasses import dataclass, field, replace

from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.audit.verify import Integrity, check_integrity
from evalledger.projections.query import Query
from evalledger.projections.scoring.methods import METHODS
from evalledger.projections.state.publications import Publication, read_publications
from evalledger.runners.audit.replays import Replays


@dataclass(frozen=True)
class Verification:
    """A record's integrity, and the replays that were made because it had no fault."""

    integrity: Integrity
    replays: Replays = field(default_factory=Replays)

    @property
    def found(self) -> Integrity:
        """The same, with the findings of the replays."""
        replayed = (f for each in self.replays.done.values() for f in each.findings)
        return replace(self.integrity, findings=(*self.integrity.findings, *replayed))

    @property
    def episodes(self) -> Counter[str]:
        """How many episodes were `driven`, `erased` and so on, in the last replay of each run."""
        last = {run: each for (run, _), each in sorted(self.replays.done.items())}
        return sum((each.episodes for each in last.values()), Counter[str]())


def history_of(snapshot: Snapshot, publication: Publication) -> Query:
    """Every run as it stood at a publication, under that one's method."""
    then = snapshot.as_of(publication.size)
    return Query(snapshot, as_of=then, method=METHODS[publication.method], keep=False)


def verify(snapshot: Snapshot) -> Verification:
    """Checks a record, and replays each run that a publication rests on."""
    verification = Verification(check_integrity(snapshot))
    for publication in () if verification.integrity.faults else read_publications(snapshot):
        history = history_of(snapshot, publication)
        for run in (run for run in history.runs if run.id in publication.runs):
            verification.replays.of(history, run)
    return verification
