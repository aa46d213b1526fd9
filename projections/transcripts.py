"""An episode's text. No figure reads it: what a rule needs from it is recorded as an event."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import regex

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import (
    Call,
    Event,
    NameDefined,
    PlannedEpisode,
    PromptSent,
    ResponseReceived,
    ToolCalled,
    ToolDenied,
    ToolReturned,
)
from evalledger.ledger.leaves import Entry
from evalledger.ledger.snapshot import Snapshot
from evalledger.ledger.streams import Stream, battery_stream, model_stream
from evalledger.projections.history import Run

NAMES_STREAM = "names"
SEARCH_SECONDS = 2


class Message(NamedTuple):
    role: str
    # None where it is withheld or erased.
    text: str | None
    call: Call
    entry: Entry[Event]
    outcome: str | None = None
    error: str | None = None
    tool: str | None = None


class Sources:
    """The text that a run's episodes share: their items, and the subject's system prompt."""

    def __init__(self, snapshot: Snapshot, run: Run) -> None:
        self._snapshot, self._battery = snapshot, battery_stream(run.plan.battery)
        self._plan = run.plan
        self.settings: dict[str, Any] | None = {}
        if run.subject.edition is not None:
            model = snapshot.stream(model_stream(run.subject.name))
            self.settings = model.read(model.at(run.subject.edition), "settings")

    def item(self, plan: PlannedEpisode) -> dict[str, Any] | None:
        if plan.edition is None:
            return None
        item: dict[str, Any] | None = self._snapshot.content(self._battery, plan.edition, "item")
        return item

    def names(self, plan: PlannedEpisode) -> dict[str, str | None]:
        """What an import's names such as `item#3` stand for. None where withheld or erased."""
        editions = self._plan.names
        found = named_text(self._snapshot.stream(NAMES_STREAM), editions) if editions else {}
        if self._plan.imported and plan.edition is not None:
            item = self.item(plan)
            found[plan.item] = json.dumps(item["imported"], ensure_ascii=False) if item else None
        return found


def named_text(names: Stream, editions: Sequence[int]) -> dict[str, str | None]:
    return {
        entry.event.name: (names.read(entry, "text") or {}).get("text")
        for entry in names.of(NameDefined)
        if entry.seq in editions
    }


def messages(stream: Stream, plan: PlannedEpisode, sources: Sources) -> Iterator[Message]:
    """Each turn once, however many requests repeated it, and how every try ended."""
    item, asked = sources.item(plan), set()
    for entry in stream.entries:
        event = entry.event
        if isinstance(event, PromptSent) and event.call not in asked:
            asked.add(event.call)
            for part in event.parts:
                for role, text in _own_turns(part, stream, entry, item, sources.settings):
                    yield Message(role, text, event.call, entry)
        elif isinstance(event, ResponseReceived):
            reply = stream.read(entry, "reply") or {}
            role = "assistant" if event.call.role == "subject" else event.call.role
            yield Message(
                role, reply.get("text"), event.call, entry, event.outcome, reply.get("error")
            )
        elif isinstance(event, ToolCalled):
            arguments = stream.read(entry, "arguments")
            text = None if arguments is None else json.dumps(arguments, ensure_ascii=False)
            yield Message("tool_call", text, event.call, entry, tool=event.tool)
        elif isinstance(event, ToolReturned | ToolDenied):
            outcome = event.outcome if isinstance(event, ToolReturned) else "denied"
            yield Message("tool", stream.read(entry, "output"), event.call, entry, outcome)


def _own_turns(
    part: str,
    stream: Stream,
    entry: Entry[Event],
    item: dict[str, Any] | None,
    settings: dict[str, Any] | None,
) -> list[tuple[str, str | None]]:
    kind, _, index = part.partition(":")
    if kind == "item":
        if item and not (index.isdecimal() and int(index) < len(item["turns"])):
            raise CheckFailed(f"Position {entry.position} names a turn that its item lacks.")
        return [("user", item["turns"][int(index)] if item else None)]
    if kind == "question":
        question = item and item.get("agent", {}).get("questions", {}).get(index)
        return [("user", question["text"] if question else None)]
    if kind == "system":
        if item is None or settings is None:
            return [("system", None)]
        return [("system", text) for text in (settings.get("system"), item.get("system")) if text]
    if kind == "turns":
        turns = stream.read(entry, "turns")
        return [("user", None)] if turns is None else [(t["role"], t["text"]) for t in turns]
    return []


def is_response(event: Event) -> bool:
    """Whether this is one of the subject's own responses, on the transcript that is graded."""
    return (
        type(event) is ResponseReceived
        and event.call.role == "subject"
        and event.call.branch is None
        and not event.transient
    )


def responses(stream: Stream, attempt: int) -> list[str] | None:
    """What the subject said, or None if any of it is withheld or erased."""
    replies = [
        stream.read(entry, "reply")
        for entry in stream.of(ResponseReceived)
        if is_response(entry.event) and entry.event.call.attempt == attempt
    ]
    return None if None in replies else [reply["text"] for reply in replies]


def search(patterns: Sequence[str], texts: Sequence[str]) -> tuple[int, ...]:
    """Which patterns match any of the texts."""
    matched = []
    for index, pattern in enumerate(patterns):
        try:
            if any(regex.search(pattern, text, timeout=SEARCH_SECONDS) for text in texts):
                matched.append(index)
        except TimeoutError:
            raise BadInput(
                f"The pattern {pattern!r} took over {SEARCH_SECONDS} s on one text. "
                "Write it without nested repetition."
            ) from None
    return tuple(matched)
