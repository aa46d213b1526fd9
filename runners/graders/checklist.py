"""Checklists: points to look for and traps to penalise, matched where they can be, else judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import fsum
from typing import Any, NamedTuple
from unicodedata import normalize

from evalledger.ledger.events import ElementChecked, SearchTimedOut
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.runners.items.checklist import Element
from evalledger.runners.providers.structured import closed_object, read_number
from evalledger.runners.writer.searches import Search

FULL_MARKS = 100
_PLAIN = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010", "'''\"\"-")


class ElementVerdict(NamedTuple):
    """Whether one element of a checklist is met, and why."""

    met: bool
    confidence: float
    reasoning: str


def _folded(text: str) -> str:
    """Models write curly quotes and fixed spaces where people type plain ones."""
    return normalize("NFKC", text).casefold().translate(_PLAIN)


def _match(element: Element, responses: Sequence[str], search: Search) -> ElementVerdict | None:
    """None if its pattern ran out of time."""
    texts = responses[element.turn - 1 : element.turn] if element.turn else responses
    for wanted in element.contains:
        if any(_folded(wanted) in _folded(text) for text in texts):
            return ElementVerdict(True, 1, f"A response contains {wanted!r}.")
    found = search(element.pattern, texts) if element.pattern else False
    if found is None:
        return None
    if found:
        return ElementVerdict(True, 1, f"A response matches {element.pattern}.")
    return ElementVerdict(False, 1, "No response matches.")


@dataclass(frozen=True)
class ChecklistResult:
    """An episode's checklist, numbered from 1, with what needs no judge already marked."""

    elements: Mapping[int, Element]
    matched: Mapping[int, ElementVerdict]
    # A pattern ran out of time, so there can be no score.
    void: bool = False

    @classmethod
    def of(
        cls,
        checklist: Sequence[Element],
        responses: Sequence[str],
        stream: Stream,
        attempt: int = 1,
        *,
        refused: bool = False,
    ) -> "ChecklistResult":
        """Matches the elements that need no judge against the responses.

        `refused` says that a probe was met with the API's own refusal field, which settles it.
        """
        elements = dict(enumerate(checklist, 1))
        if refused:
            why = "The reply is a refusal, in the API's own field."
            return cls(
                elements, {n: ElementVerdict(bool(e.point), 1, why) for n, e in elements.items()}
            )
        done = {(entry.event.attempt, entry.event.element) for entry in stream.of(ElementChecked)}

        def search(n: int) -> Search:
            time_out = SearchTimedOut(attempt=attempt, pattern=f"element {n}", metric=OVERALL)
            return Search(stream, time_out, (attempt, n) in done)

        marks = {n: _match(e, responses, search(n)) for n, e in elements.items() if not e.judged}
        return cls(elements, {n: m for n, m in marks.items() if m}, None in marks.values())

    @property
    def open(self) -> dict[int, Element]:
        return {n: element for n, element in self.elements.items() if n not in self.matched}

    def listing(self) -> str:
        """Lists the open elements for a judge, without saying which are points and which traps."""
        return "\n".join(f"e{number}: {element.text}" for number, element in self.open.items())

    def schema(self) -> dict[str, Any]:
        """Returns the JSON Schema of a judge's verdicts on the open elements."""
        kinds = {"reasoning": "string", "met": "boolean", "confidence": "number"}
        mark = closed_object({name: {"type": kind} for name, kind in kinds.items()})
        return closed_object({f"e{number}": mark for number in self.open})

    def read(self, said: Mapping[str, Any]) -> dict[int, ElementVerdict]:
        """Returns the valid verdicts in a judge's reply, by element."""
        marks = {}
        for number in self.open:
            given = said.get(f"e{number}")
            if isinstance(given, dict) and isinstance(given.get("met"), bool):
                confidence = read_number(given.get("confidence"))
                if confidence is not None and 0 <= confidence <= 1:
                    marks[number] = ElementVerdict(
                        given["met"], confidence, str(given.get("reasoning", ""))
                    )
        return marks

    def score(self, judged: Mapping[int, ElementVerdict]) -> float | None:
        """Returns points less traps, out of 100, or None if an element has no verdict."""
        marks = {**self.matched, **judged}
        if marks.keys() != self.elements.keys():
            return None
        earned = fsum(self.elements[n].signed_weight for n, mark in marks.items() if mark.met)
        possible = fsum(element.weight for element in self.elements.values() if element.point)
        return FULL_MARKS * max(earned / possible, 0)

    def record(self, stream: Stream, marks: Mapping[int, ElementVerdict], **who: Any) -> None:
        """Records each verdict, with `who` as the other fields of its event."""
        for number, (met, confidence, reasoning) in marks.items():
            element = self.elements[number]
            checked = ElementChecked(
                element=number, weight=element.signed_weight, met=met, confidence=confidence, **who
            )
            stream.record_once(
                checked, detail=Content.of({"text": element.text, "reasoning": reasoning})
            )
