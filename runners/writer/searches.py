"""Searching an episode's text, so that a resume or a replay on another machine finds the same."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalledger.ledger.events import Event, TextSearched
from evalledger.ledger.format.streams import Stream
from evalledger.projections.rules.patterns import (
    Find,
    T,
    found_again,
    matches,
    search,
    search_again,
)
from evalledger.projections.rules.rule_set import RuleSet


def record_search(stream: Stream, attempt: int, rules: RuleSet, texts: Sequence[str]) -> bool:
    """Whether the rules take these responses for no answer, or could not tell in time."""
    if not rules.unmeasured_if or not texts:
        return False
    if not (event := _searched(stream, attempt, rules)):
        recorded = stream.original and _searched(stream.original, attempt, rules)
        if recorded:
            found = search_again(rules.unmeasured_if, texts, recorded.timed_out)
        else:
            found = search(rules.unmeasured_if, texts)
        event = TextSearched(attempt=attempt, rules=rules.label, **found._asdict())
        stream.record(event)
    return bool(event.matched or event.timed_out)


def _searched(stream: Stream, attempt: int, rules: RuleSet) -> TextSearched | None:
    events = (entry.event for entry in stream.of(TextSearched))
    return next((e for e in events if (e.attempt, e.rules) == (attempt, rules.label)), None)


@dataclass(frozen=True)
class Search:
    """One use of a battery's pattern in an episode. Calling it gives None if time runs out."""

    stream: Stream
    # What to record then.
    time_out: Event
    # Whether the stream already holds what followed from this search.
    done: bool

    def __call__(self, pattern: str, texts: Sequence[str]) -> bool | None:
        return self.using(matches, pattern, texts)

    def using(self, find: Find[T], pattern: str, texts: Sequence[str]) -> T | None:
        stream, original = self.stream, self.stream.original
        if self._is_in(stream):
            return None
        if original or self.done:
            found = found_again(find, pattern, texts, timed_out=self._is_in(original or stream))
        else:
            found = find(pattern, texts, None)
        if found is None:
            stream.record(self.time_out)
        return found

    def _is_in(self, stream: Stream) -> bool:
        return any(entry.event == self.time_out for entry in stream.of(type(self.time_out)))
