"""Each recorded result of `unmeasured_if` is what a search of the responses gives."""

from collections.abc import Iterator

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import TextSearched
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.query import Query
from evalledger.projections.rules.patterns import NotRepeated, search_again
from evalledger.projections.state.transcripts import responses


def check(query: Query) -> Iterator[Finding]:
    """Repeats every recorded search, up to the first that is wrong."""
    for entry in query.snapshot.entries(TextSearched):
        event, at = entry.event, entry.position
        texts = responses(query.snapshot.stream(entry.stream), event.attempt)
        try:
            patterns = query.rules_named(event.rules).unmeasured_if
        except BadInput:
            yield Finding("fault", f"there is no rule set {event.rules}", at)
            return
        if texts is None:
            yield Finding("unsearched", "the responses are withheld or erased", at)
            continue
        try:
            if search_again(patterns, texts, event.timed_out) != (event.matched, event.timed_out):
                yield Finding("fault", "the recorded matches are not those of the responses", at)
                return
        except NotRepeated as error:
            yield Finding("unrepeated", f"Position {at}: {error}", at)
