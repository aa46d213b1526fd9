"""Recording rule sets, items, rubrics and models once each, and finding them again."""

import hashlib
import json
import random
import time
from collections.abc import Callable
from typing import Any, TypeVar

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import Conflict
from evalledger.ledger.events import Event, RulesAdopted
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream, rules_stream
from evalledger.projections.rules.rule_set import BUILT_IN, RuleSet
from evalledger.projections.state.runs import adopted, require_same
from evalledger.runners.identity import identity

T = TypeVar("T")
CONFLICT_TRIES = 30


class Definitions:
    """Finds or adds definitions. Nothing is written until the caller commits `streams`."""

    def __init__(self, load: Callable[[str], Stream]) -> None:
        self._load = load
        self._streams: dict[str, Stream] = {}
        self._editions: dict[str, dict[tuple[Event, str], int]] = {}

    @property
    def streams(self) -> list[Stream]:
        return list(self._streams.values())

    def stream(self, id: str) -> Stream:
        """Load a stream once, and keep it for the commit."""
        if id not in self._streams:
            self._streams[id] = self._load(id)
        return self._streams[id]

    def adopt(self, rules: RuleSet) -> None:
        """Add a rule set, refusing one whose label stands for other rules."""
        stream = self.stream(rules_stream(rules.label))
        recorded = adopted(stream)
        require_same(rules, recorded or BUILT_IN.get(rules.label))
        if recorded is None:
            content = {"rules": Content.of(identity(rules, exclude=rules.protected), "public")}
            if rules.protected:
                values = identity(rules, include=rules.protected)
                content["protected"] = Content.of(values, "all")
            stream.record(RulesAdopted(rules=rules.label, format=rules.format), **content)

    def edition(self, stream_id: str, event: Event, **texts: Any) -> int:
        """The number of the equal definition in this stream, which is added if there is none."""
        stream = self.stream(stream_id)
        if stream_id not in self._editions:
            self._editions[stream_id] = {
                (e.event, text_key({name: stream.read(e, name) for name in e.content})): e.seq
                for e in stream.entries
            }
        editions, key = self._editions[stream_id], (event, text_key(texts))
        if key not in editions:
            content = {name: Content.of(value) for name, value in texts.items()}
            editions[key] = stream.record(event, **content).seq
        return editions[key]


def text_key(value: Any) -> str:
    """A key that is the same for equal JSON values, and short however long they are."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def with_definitions(ledger: Ledger, write: Callable[[Definitions], T]) -> T:
    """Runs `write`, which commits, again if another writer defined something first."""
    for _ in range(CONFLICT_TRIES):
        try:
            return write(Definitions(ledger.stream))
        except Conflict:
            time.sleep(random.uniform(0, 0.1))
    return write(Definitions(ledger.stream))


def adopt_rules(ledger: Ledger, rules: RuleSet, *streams: Stream) -> None:
    """Record the rule set unless it is on record, in one commit with `streams`."""

    def write(definitions: Definitions) -> None:
        definitions.adopt(rules)
        ledger.commit(*definitions.streams, *streams)

    with_definitions(ledger, write)
