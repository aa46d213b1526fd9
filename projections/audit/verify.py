"""Verification: the stored bytes first, and then the checks on what they say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from evalledger.ledger.events import Event
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.parallel_verify import verify_in_parallel
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.ledger.verify import Fault, Keeper, Observer, Verified, verify_record
from evalledger.projections.audit.checks import INTEGRITY, OBSERVERS
from evalledger.projections.audit.checks.base import Check, Finding, Kind
from evalledger.projections.query import Query


@dataclass(frozen=True)
class Integrity:
    """What was hashed, and what the checks found. The record is sound only with no faults."""

    record: Verified
    findings: tuple[Finding, ...] = ()

    @property
    def faults(self) -> tuple[Fault, ...]:
        found = (Fault(f.message, f.position) for f in self.findings if f.kind == "fault")
        return (*self.record.faults, *found)

    def messages(self, kind: Kind) -> list[str]:
        """The message of each finding of one kind."""
        return [finding.message for finding in self.findings if finding.kind == kind]


def _show(observers: Sequence[Observer], entry: Entry[Event], texts: Mapping[str, bytes]) -> None:
    for observer in observers:
        observer(entry, texts)


def check_integrity(
    snapshot: Snapshot, checks: Sequence[Check] = INTEGRITY, keep: Keeper | None = None
) -> Integrity:
    """Hashes the record again, then runs the checks on it in the same transaction."""
    observe = partial(_show, [make() for make in OBSERVERS])
    record = (
        verify_record(snapshot, observe, keep) if keep else verify_in_parallel(snapshot, observe)
    )
    found, query = Integrity(record), Query(snapshot)
    for check in checks:
        # Anything derived from a damaged record would only repeat the damage.
        if found.faults:
            break
        found = Integrity(found.record, (*found.findings, *check(query)))
    return found
