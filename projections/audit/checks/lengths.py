"""Each episode's recorded length is that of its responses."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import EpisodeFinished, Event, ResponseReceived
from evalledger.ledger.format.leaves import Entry
from evalledger.projections.state.transcripts import is_response


@dataclass
class LengthObserver:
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
