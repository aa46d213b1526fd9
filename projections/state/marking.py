"""Why an episode has its grades: what was expected, what was read, and what its graders said."""

import json
from collections.abc import Iterator
from string import ascii_uppercase
from typing import Any, Literal, NamedTuple

from evalledger.ledger.events import (
    CheckScored,
    ElementChecked,
    GradeExplained,
    ItemDescribed,
    ScorerFailed,
)
from evalledger.ledger.format.streams import Stream
from evalledger.projections.state.items import description

Kind = Literal[
    "fields", "choices", "target", "reply", "answer", "no_answer", "error", "explanation"
]
# A field may be a whole document.
_FIELD_SHOWN = 200


class Note(NamedTuple):
    """One thing that bears on a grade."""

    kind: Kind
    heading: str
    # None where it is withheld or erased, which `absent` then says.
    text: str | None
    absent: str | None = None
    # A note about the item has neither.
    attempt: int | None = None
    grader: str | None = None


def marking(stream: Stream, item: dict[str, Any] | None) -> list[Note]:
    """An episode's notes, with those about its item first."""
    return [*_of_item(stream, description(stream, item)), *_of_graders(stream)]


def _of_item(stream: Stream, described: dict[str, Any]) -> Iterator[Note]:
    if fields := described.get("fields"):
        lines = (f"{name}: {' '.join(_as_text(value).split())}" for name, value in fields.items())
        cut = (line[:_FIELD_SHOWN] + "..." * (len(line) > _FIELD_SHOWN) for line in lines)
        yield Note("fields", "fields", "\n".join(cut))
    if choices := described.get("choices"):
        labels = ascii_uppercase if len(choices) <= len(ascii_uppercase) else "-" * len(choices)
        lettered = (f"{label}) {choice}" for label, choice in zip(labels, choices, strict=False))
        yield Note("choices", "choices", "\n".join(lettered))
    if isinstance(target := described.get("target"), str):
        yield Note("target", "target", target)
    elif target:
        yield Note("target", "target" if len(target) == 1 else "targets", "\n".join(target))
    elif not described and (entry := next(stream.of(ItemDescribed), None)):
        yield Note("target", "target, choices or fields", None, stream.absence(entry, "item"))


def _of_graders(stream: Stream) -> Iterator[Note]:
    for entry in stream.entries:
        event = entry.event
        pieces: dict[str, tuple[Kind, str]]
        if isinstance(event, CheckScored):
            grader, heading = event.check, f"answer read for {', '.join(event.scores)}"
            pieces = {"answer": ("answer", heading)}
            if event.no_answer:
                text = "[none, or two that conflict]"
                yield Note("no_answer", heading, text, None, event.attempt, grader)
        elif isinstance(event, ScorerFailed):
            grader = event.check
            pieces = {"message": ("error", f"error of the scorer {event.metric}")}
        elif isinstance(event, GradeExplained):
            grader = event.grader
            pieces = {
                "answer": ("answer", f"answer read by {grader}"),
                "explanation": ("explanation", f"explanation by {grader}"),
            }
        else:
            continue
        for piece, (kind, heading) in pieces.items():
            if piece not in entry.content:
                continue
            if (value := stream.read(entry, piece)) is None:
                yield Note(kind, heading, None, stream.absence(entry, piece), event.attempt, grader)
            else:
                yield Note(kind, heading, _as_text(value), None, event.attempt, grader)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def checklist(stream: Stream) -> list[dict[str, Any]]:
    """Each verdict on an element of a checklist, with the element's text and the reasoning."""
    return [
        vars(entry.event)
        | {"by": entry.event.judge or "matching", "position": entry.position, "reasoning": None}
        | (stream.read(entry, "detail") or {"text": f"[{stream.absence(entry, 'detail')}]"})
        for entry in stream.of(ElementChecked)
    ]
