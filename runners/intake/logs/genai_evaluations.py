"""OpenTelemetry's evaluation results, each with the conversation that it is about."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from evalledger.runners.intake.json import name, number
from evalledger.runners.intake.logs.chat import text_of
from evalledger.runners.intake.logs.genai_calls import RESPONSE_ID, Call
from evalledger.runners.intake.logs.otlp_record import Record

_PREFIX = "gen_ai.evaluation."
_LABELS = {"pass": 1.0, "true": 1.0, "correct": 1.0, "fail": 0.0, "false": 0.0, "incorrect": 0.0}
# More than any real trace has, so that parents that go round in a circle end.
_MAX_ANCESTORS = 200

_UNTIED = "fit no single reply, and are left out"
_UNSCORED = "failed, or have neither a number nor a label such as pass or fail, and give no score"
_REPEATED = "are among several of one name for one episode, which has their mean"


class Evaluated(NamedTuple):
    """A conversation's scores by metric, and the reasons for them."""

    scores: dict[str, float]
    explanation: str


def evaluations(
    records: Sequence[Record], conversations: Sequence[Sequence[Call]], say: Callable[[str], None]
) -> list[Evaluated]:
    """What was found of each conversation. `say` hears of the results that are not plain scores."""
    index, notes = _Index(records, conversations), Counter[str]()
    # A result may be exported twice, as in a span and in a log.
    results = {
        json.dumps([r.trace, r.span, r.time, r.attributes], sort_keys=True): r
        for r in records
        if f"{_PREFIX}name" in r.attributes
    }
    values: list[dict[str, list[float]]] = [defaultdict(list) for _ in conversations]
    reasons: list[list[str]] = [[] for _ in conversations]
    for result in sorted(results.values(), key=lambda each: each.time):
        if (at := index.conversation_of(result)) is None:
            notes[_UNTIED] += 1
            continue
        metric = result.attributes[f"{_PREFIX}name"]
        if (value := _score(result)) is None:
            notes[_UNSCORED] += 1
        else:
            values[at][name(metric)].append(value)
        if reason := text_of(result.attributes.get(f"{_PREFIX}explanation")):
            reasons[at].append(f"{metric}: {reason}")
    notes[_REPEATED] = sum(len(v) for own in values for v in own.values() if len(v) > 1)
    for note, count in (+notes).items():
        say(f"of its evaluation results, {count:,} {note}.")
    return [
        Evaluated({metric: fmean(given) for metric, given in own.items()}, "\n".join(why))
        for own, why in zip(values, reasons, strict=True)
    ]


def _score(result: Record) -> float | None:
    given = result.attributes
    if result.error or given.get("error.type"):
        return None
    if (value := given.get(f"{_PREFIX}score.value")) is not None:
        return number(value)
    return _LABELS.get(str(given.get(f"{_PREFIX}score.label")).lower())


class _Index:
    """Finds conversations by a reply's id, by a span that holds them, or by their trace."""

    def __init__(self, records: Sequence[Record], conversations: Sequence[Sequence[Call]]) -> None:
        parents = {(r.trace, r.span): r.parent for r in records if r.event is None}
        self._by: dict[tuple[str, ...], set[int]] = defaultdict(set)
        for at, conversation in enumerate(conversations):
            for record in (call.record for call in conversation):
                if id := record.attributes.get(RESPONSE_ID):
                    self._by["reply", str(id)].add(at)
                if record.trace:
                    self._by["trace", record.trace].add(at)
                span = record.span
                for _ in range(_MAX_ANCESTORS):
                    if not span:
                        break
                    self._by["span", record.trace, span].add(at)
                    span = parents.get((record.trace, span), "")

    def conversation_of(self, result: Record) -> int | None:
        """The only conversation that the result can be about."""
        near = self._by["span", result.trace, result.span] or self._by["trace", result.trace]
        if id := result.attributes.get(RESPONSE_ID):
            named = self._by["reply", str(id)]
            # Some servers give every reply the same id.
            near = named & near if len(named) > 1 else named
        return next(iter(near)) if len(near) == 1 else None
