"""Verification: the stored record, and every fact that was drawn from its text."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import (
    EpisodeFinished,
    Event,
    FiguresPublished,
    PublishedFigure,
    ResponseReceived,
    RunsReplaced,
    TextSearched,
)
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.ledger.verify import Fault, Verified, verify_record
from evalledger.projections.audit.publications import Erratum, Unchecked, check_publication
from evalledger.projections.query import Query
from evalledger.projections.rules.patterns import NotRepeated, search_again
from evalledger.projections.state.runs import read_runs
from evalledger.projections.state.transcripts import is_response, responses


@dataclass
class _Lengths:
    """Adds up each episode's responses as they pass, to compare with its recorded length."""

    sums: Counter[tuple[str, int]] = field(default_factory=Counter)
    unreadable: set[str] = field(default_factory=set)

    def __call__(self, entry: Entry[Event], texts: Mapping[str, bytes]) -> None:
        event = entry.event
        if type(event) is ResponseReceived and is_response(event):
            if "reply" in texts:
                self.sums[entry.stream, event.call.attempt] += _length(texts["reply"])
            else:
                self.unreadable.add(entry.stream)
        elif type(event) is EpisodeFinished and entry.stream not in self.unreadable:
            found = self.sums[entry.stream, event.attempt]
            if found != (event.length or 0):
                raise CheckFailed("the recorded length is not that of the responses")


def _length(reply: bytes) -> int:
    try:
        return len(json.loads(reply)["text"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise CheckFailed("the reply is not well formed") from None


@dataclass
class _Searches:
    # The first that is wrong.
    fault: Fault | None = None
    unread: int = 0
    unrepeated: tuple[str, ...] = ()


def _check_searches(query: Query) -> _Searches:
    found = _Searches()
    for entry in query.snapshot.entries(TextSearched):
        texts = responses(query.snapshot.stream(entry.stream), entry.event.attempt)
        found.unread += texts is None
        try:
            patterns = query.rules_named(entry.event.rules).unmeasured_if
        except BadInput:
            return _Searches(Fault(f"there is no rule set {entry.event.rules}", entry.position))
        recorded = entry.event.matched, entry.event.timed_out
        try:
            if texts is not None and search_again(patterns, texts, recorded[1]) != recorded:
                message = "the recorded matches are not those of the responses"
                return _Searches(Fault(message, entry.position))
        except NotRepeated as error:
            found.unrepeated += (f"Position {entry.position}: {error}",)
    return found


@dataclass(frozen=True)
class Audit:
    record: Verified
    faults: tuple[Fault, ...]
    # How many published figures were derived again, and those that could not be.
    derived: int = 0
    unchecked: tuple[str, ...] = ()
    # Results of text rules that were taken as recorded, since their text is withheld or erased.
    unsearched: int = 0
    # Searches whose time here does not fit the record, which confirms and refutes nothing.
    unrepeated: tuple[str, ...] = ()
    # What the present method gives for each publication under an earlier one.
    errata: tuple[str, ...] = ()


def audit(snapshot: Snapshot) -> Audit:
    """Figures are derived in the transaction in which the leaves and their indexes were checked."""
    record = verify_record(snapshot, _Lengths())
    # Anything derived from a damaged record would only repeat the damage.
    if record.faults:
        return Audit(record, record.faults)
    if any(snapshot.leaves(RunsReplaced)):
        read_runs(snapshot)  # Objects to a correction that names the wrong runs.
    searches = _check_searches(Query(snapshot))
    if searches.fault:
        return Audit(record, (searches.fault,))
    published = snapshot.entries(FiguresPublished)
    found = [result for entry in published for result in check_publication(snapshot, entry)]
    return Audit(
        record,
        faults=tuple(result for result in found if isinstance(result, Fault)),
        derived=sum(isinstance(result, PublishedFigure) for result in found),
        unchecked=tuple(result.message for result in found if isinstance(result, Unchecked)),
        unsearched=searches.unread,
        unrepeated=searches.unrepeated,
        errata=tuple(result.message for result in found if isinstance(result, Erratum)),
    )
