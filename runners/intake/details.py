"""An episode's details: its item's target, choices and fields, and what its graders read and said.

They are content, and no figure or digest depends on them. What cannot be kept is left out whole,
since a grader that was given a part of it, or a note in its place, would grade something else.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import GradeExplained, ItemDescribed
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream
from evalledger.projections.state.items import description
from evalledger.runners.files.text import quote
from evalledger.runners.intake.json import plain
from evalledger.runners.providers.credentials import literals

# In characters: of one detail, and of all an episode's fields.
MAX_DETAIL, MAX_FIELDS = 50_000, 200_000

_MEDIA = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,")
_MOST_NAMED = 5


class Key(NamedTuple):
    """Which detail it is."""

    # `target`, `choices`, `field`, or one of `OF_GRADERS`.
    kind: str
    # That of the field, or of the grader.
    name: str = ""

    def __str__(self) -> str:
        return f"the field {quote(self.name)}" if self.kind == "field" else f"the {self.kind}"


Details = Mapping[Key, Any]
TARGET, CHOICES = Key("target"), Key("choices")
# What a grader read as the answer, and why it gave its grade.
OF_GRADERS = ("answer", "explanation")


def details(
    target: Any = None,
    choices: Any = None,
    fields: Any = None,
    explanations: Mapping[str, Any] | None = None,
    answers: Mapping[str, Any] | None = None,
) -> dict[Key, Any]:
    """Gather what a source gives, in whichever JSON types. A blank is no detail."""
    found: dict[Key, Any] = {}
    if isinstance(target, list | tuple):
        target = [text for each in target if (text := _text(each)).strip()]
    if target := target if isinstance(target, list) else _text(target).strip():
        found[TARGET] = target
    if choices and isinstance(choices, list | tuple):
        found[CHOICES] = list(map(_text, choices))
    if isinstance(fields, Mapping):
        found |= {Key("field", str(k)): v for k, v in fields.items() if v is not None}
    for kind, by_grader in (("answer", answers), ("explanation", explanations)):
        for grader, given in (by_grader or {}).items():
            if (text := _text(given)).strip():
                found[Key(kind, grader)] = text
    return found


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


class Screen:
    """Leaves out the details that must not be recorded, and counts them."""

    def __init__(self) -> None:
        self._left_out: dict[str, Counter[str]] = {}

    def passed(self, given: Details) -> dict[Key, Any]:
        """Those of an episode's details that may be recorded."""
        kept, room = {}, MAX_FIELDS
        for key, value in given.items():
            text = _text(value)
            size = len(text) + len(key.name)
            if key.kind == "field" and len(text) <= MAX_DETAIL and size > room:
                why: str | None = f"beyond {MAX_FIELDS:,} characters of fields"
            else:
                why = _unfit(key, value, text)
            if why:
                self._left_out.setdefault(why, Counter())[str(key)] += 1
            else:
                kept[key] = plain(value)
                room -= size if key.kind == "field" else 0
        return kept

    def notes(self) -> Iterator[str]:
        """Say what was left out, in a sentence for each cause."""
        for why, counts in self._left_out.items():
            named = [f"{what} ({n:,})" for what, n in counts.most_common(_MOST_NAMED)]
            more = f" and {len(counts) - len(named):,} more" if len(counts) > len(named) else ""
            yield f"not recorded, as {why}: {', '.join(named)}{more}."


def _unfit(key: Key, value: Any, text: str) -> str | None:
    if len(text) > MAX_DETAIL:
        return f"over {MAX_DETAIL:,} characters"
    if _MEDIA.search(text):
        return "an image or other media"
    try:
        value = plain(value)
    except BadInput:
        return "too deeply nested"
    # A target is the task's own text, as a prompt is, even where the task is to find a key.
    if key.kind in ("field", *OF_GRADERS):
        name = key.name if key.kind == "field" else "text"
        if next(literals({name: value}), None) is not None:
            return "a possible credential"
    return None


def recorded_details(stream: Stream) -> dict[Key, Any]:
    """Read those that an episode has on record."""
    return details(**description(stream, None)) | {
        Key(kind, entry.event.grader): text
        for entry in stream.of(GradeExplained)
        for kind in OF_GRADERS
        if (text := stream.read(entry, kind)) is not None
    }


def record_details(stream: Stream, new: Details, attempt: int = 1) -> None:
    """Record details in an episode's stream."""
    item = {key.kind: new[key] for key in (TARGET, CHOICES) if key in new}
    if fields := {key.name: value for key, value in new.items() if key.kind == "field"}:
        # A later event's fields take the place of an earlier one's.
        item["fields"] = description(stream, None).get("fields", {}) | fields
    if item:
        stream.record(ItemDescribed(), item=Content.of(item))
    for grader in dict.fromkeys(key.name for key in new if key.kind in OF_GRADERS):
        keys = (Key(kind, grader) for kind in OF_GRADERS)
        content = {key.kind: Content.of(new[key]) for key in keys if key in new}
        stream.record(GradeExplained(attempt=attempt, grader=grader), **content)
