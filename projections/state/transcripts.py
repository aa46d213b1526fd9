"""An episode's text. No figure reads it: what a rule needs from it is recorded as an event."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, islice
from typing import Any, NamedTuple

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import (
    Call,
    EpisodeFinished,
    Event,
    JudgeScored,
    NameDefined,
    PlannedEpisode,
    PromptSent,
    ResponseReceived,
    ToolCalled,
    ToolDenied,
    ToolReturned,
)
from evalledger.ledger.format.erasures import Erasures
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import (
    NAMES_STREAM,
    Stream,
    battery_stream,
    episode_stream,
    model_stream,
)
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.prompts import turns_as_sent
from evalledger.projections.state.runs import Run

# The role of an assistant's turn that came with its item.
GIVEN = "given_assistant"
# How many episodes' items are fetched together, and held compressed.
_AHEAD = 100


class Message(NamedTuple):
    """One turn, reply, tool call or tool result of a transcript."""

    role: str
    # None where it is withheld or erased.
    text: str | None
    call: Call
    entry: Entry[Event]
    outcome: str | None = None
    error: str | None = None
    tool: str | None = None
    # Why there is no text: `erased` or `withheld`.
    absent: str | None = None
    # One request may hold several turns: which of them it is, from 0.
    turn: int = 0

    @property
    def place(self) -> str:
        """Its event's position, and for a request's later turns their number as well."""
        return f"{self.entry.position}-{self.turn}" if self.turn else str(self.entry.position)

    @property
    def display_text(self) -> str:
        return f"[{self.absent}]" if self.text is None else self.text


class SharedText:
    """The text that a run's episodes share: its items and prompt, and the subject's settings."""

    def __init__(self, snapshot: Snapshot, run: Run) -> None:
        self._snapshot, self._battery = snapshot, battery_stream(run.plan.battery)
        self._run, self._plan = run.id, run.plan
        self._items = Stream(self._battery)
        self._defined: dict[int, Entry[Event]] = {}
        # The item that was read last, with its edition. An episode asks for it several times.
        self._last: tuple[int | None, dict[str, Any] | None] = None, None
        self.settings: dict[str, Any] | None = {}
        self._settings_absence = ""
        if run.subject.edition is not None:
            model = snapshot.stream(model_stream(run.subject.name))
            defined = model.at(run.subject.edition)
            self.settings = model.read(defined, "settings")
            self._settings_absence = model.absence(defined, "settings")

    def streams(self, plans: Iterable[tuple[int, PlannedEpisode]]) -> Iterator[Stream]:
        """The streams of these numbered episodes, to read their text. It fetches their items too.

        The judges' grades and each episode's end are left out: they are many, and have no text.
        """
        remaining = iter(plans)
        while batch := list(islice(remaining, _AHEAD)):
            if editions := {plan.edition for _, plan in batch if plan.edition is not None}:
                self._items = self._snapshot.part(self._battery, editions)
                self._defined = {entry.seq: entry for entry in self._items.entries}
            ids = (episode_stream(self._run, number) for number, _ in batch)
            yield from self._snapshot.streams(ids, without=(JudgeScored, EpisodeFinished))

    def item(self, plan: PlannedEpisode) -> dict[str, Any] | None:
        """An episode's item, or None if it has none on record or that cannot be read."""
        if plan.edition is None:
            return None
        if plan.edition != self._last[0]:
            item = (
                self._items.read(defined, "item")
                if (defined := self._defined.get(plan.edition))
                else self._snapshot.content(self._battery, plan.edition, "item")
            )
            self._last = plan.edition, item
        return self._last[1]

    @cached_property
    def prompt(self) -> dict[str, Any] | None:
        """The run's template and examples, or None if they cannot be read."""
        if self._plan.prompt is None:
            return {}
        edition = self._plan.prompt
        found: dict[str, Any] | None = self._snapshot.content(self._battery, edition, "prompt")
        return found

    def turns(self, plan: PlannedEpisode, item: dict[str, Any]) -> Sequence[str | None]:
        """What the user says in an episode of this item, as it is sent."""
        if self.prompt is None:
            return [None, *item.get("turns", ())[1:]]
        preface = self.prompt.get("prefaces", {}).get(plan.condition)
        try:
            return turns_as_sent(plan.item, plan.domain, item, self.prompt.get("template"), preface)
        except KeyError:
            raise CheckFailed(f"The template names a field that item {plan.item} lacks.") from None

    def absence(self, plan: PlannedEpisode, part: str) -> str:
        """Why a part of a request that episodes share cannot be read."""
        if part == "system" and self.settings is None:
            return self._settings_absence
        if self.prompt is None and (part == "examples" or self.item(plan) is not None):
            prompt = self._snapshot.numbered(self._battery, self._plan.prompt or 0)
            return self._erasures.absence(prompt, "prompt")
        if plan.edition is None:
            return "withheld"
        defined = self._snapshot.numbered(self._battery, plan.edition)
        # A corrected import defines an item that was erased without any content.
        return self._erasures.absence(defined, "item") if defined.content else "erased"

    @cached_property
    def _erasures(self) -> Erasures:
        return self._snapshot.erasures(self._battery)

    def names(self, plan: PlannedEpisode) -> dict[str, str]:
        """What an import's names such as `item#3` stand for, for people to read."""
        found = {}
        if editions := self._plan.names:
            names = self._snapshot.stream(NAMES_STREAM)
            absent = {e.event.name: names.absence(e, "text") for e in names.of(NameDefined)}
            for name, text in named_text(names, editions).items():
                found[name] = f"[{absent[name]}]" if text is None else text
        if self._plan.imported and plan.edition is not None:
            if item := self.item(plan):
                found[plan.item] = json.dumps(item["imported"], ensure_ascii=False)
            else:
                found[plan.item] = f"[{self.absence(plan, 'item')}]"
        return found


def named_text(names: Stream, editions: Sequence[int]) -> dict[str, str | None]:
    """The text behind each of these editions' names, or None where it cannot be read."""
    return {
        entry.event.name: (names.read(entry, "text") or {}).get("text")
        for entry in names.of(NameDefined)
        if entry.seq in editions
    }


def messages(
    stream: Stream, plan: PlannedEpisode, shared: SharedText, *, judges: bool = True
) -> Iterator[Message]:
    """Each turn once, however many requests repeated it, and how every try ended."""
    item, asked = shared.item(plan), set()

    def own(message: Message, name: str) -> Message:
        if message.text is not None:
            return message
        return message._replace(absent=stream.absence(message.entry, name))

    for entry in stream.entries:
        event = entry.event
        if type(event) is PromptSent:
            if (not judges and event.call.role == "judge") or event.call in asked:
                continue
            asked.add(event.call)
            numbers = count()
            for part in event.parts:
                for role, text in _own_turns(part, stream, entry, plan, item, shared):
                    message = Message(role, text, event.call, entry, turn=next(numbers))
                    if text is None and part != "turns":
                        yield message._replace(absent=shared.absence(plan, part))
                    else:
                        yield own(message, "turns")
        elif type(event) is ResponseReceived:
            if not judges and event.call.role == "judge":
                continue
            reply = stream.read(entry, "reply") or {}
            role = "assistant" if event.call.role == "subject" else event.call.role
            text, error = reply.get("text"), reply.get("error")
            yield own(Message(role, text, event.call, entry, event.outcome, error), "reply")
        elif isinstance(event, ToolCalled):
            arguments = stream.read(entry, "arguments")
            text = None if arguments is None else json.dumps(arguments, ensure_ascii=False)
            yield own(Message("tool_call", text, event.call, entry, tool=event.tool), "arguments")
        elif isinstance(event, ToolReturned | ToolDenied):
            outcome = event.outcome if isinstance(event, ToolReturned) else "denied"
            text = stream.read(entry, "output")
            yield own(Message("tool", text, event.call, entry, outcome), "output")


def _own_turns(
    part: str,
    stream: Stream,
    entry: Entry[Event],
    plan: PlannedEpisode,
    item: dict[str, Any] | None,
    shared: SharedText,
) -> list[tuple[str, str | None]]:
    kind, _, index = part.partition(":")
    settings = shared.settings
    # An assistant's turn that the subject did not write has a role of its own.
    if kind == "examples":
        examples = (shared.prompt or {}).get("examples", [{"role": "user", "text": None}])
        return [(f"example_{turn['role']}", turn["text"]) for turn in examples]
    if kind == "history":
        history = (item or {}).get("history", [{"role": "user", "text": None}])
        return [("user" if t["role"] == "user" else GIVEN, t["text"]) for t in history]
    if kind == "item":
        sent = shared.turns(plan, item) if item else ()
        if item and not (index.isdecimal() and int(index) < len(sent)):
            raise CheckFailed(f"Position {entry.position} names a turn that its item lacks.")
        return [("user", sent[int(index)] if item else None)]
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


def last_exchange(
    transcript: Iterable[Message], attempt: int = 0
) -> tuple[Message | None, Message | None, int]:
    """The last user turn of an attempt, the last reply to it, and the number of replies."""
    said = [
        message
        for message in transcript
        if message.call.role == "subject" and message.call.branch is None
    ]
    attempt = attempt or max((message.call.attempt for message in said), default=0)
    prompt, answer, replies = None, None, 0
    for message in (message for message in said if message.call.attempt == attempt):
        if message.role == "user":
            prompt, answer = message, None
        elif is_response(message.entry.event) and message.outcome != "error":
            answer, replies = message, replies + 1
    return prompt, answer, replies


def responses(stream: Stream, attempt: int) -> list[str] | None:
    """What the subject said, or None if any of it is withheld or erased."""
    replies = [
        stream.read(entry, "reply")
        for entry in stream.of(ResponseReceived)
        if is_response(entry.event) and entry.event.call.attempt == attempt
    ]
    return None if None in replies else [reply["text"] for reply in replies]
