"""The model calls in OpenTelemetry's spans and events, joined into conversations."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from evalledger.ledger.events import Outcome
from evalledger.runners.intake.json import Json
from evalledger.runners.intake.logs.chat import text_of
from evalledger.runners.intake.logs.endings import ending
from evalledger.runners.intake.logs.genai_messages import instructions, messages
from evalledger.runners.intake.logs.otlp_record import Record

OPERATION, RESPONSE_ID = "gen_ai.operation.name", "gen_ai.response.id"

_INFERENCE = ("chat", "generate_content", "text_completion")
_DETAILS = "gen_ai.client.inference.operation.details"
# Up to version 1.36 of the conventions, each message was an event.
_MESSAGE = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_TOOL_ENDS = ("tool_call", "tool_calls", "tool_use", "function_call")


class Call(NamedTuple):
    """One request to a model, with its reply."""

    record: Record
    # None where the content was not captured.
    asked: list[Json] | None
    reply: Json | None

    @property
    def finish(self) -> str | None:
        given = self.record.attributes.get("gen_ai.response.finish_reasons")
        first = given[0] if given and isinstance(given, list) else given
        return first or (self.reply or {}).get("finish_reason")

    @property
    def error(self) -> str | None:
        return self.record.error or text_of(self.record.attributes.get("error.type")) or None

    @property
    def outcome(self) -> Outcome:
        reply = self.reply or {}
        said = not reply or bool(text_of(reply.get("content")).strip() or reply.get("tool_calls"))
        return "error" if self.error else ending(self.finish, reply.get("finish_reason"), said=said)

    @property
    def history(self) -> int:
        """How many of its messages there are, up to the model's last turn among them."""
        turns = (at for at, m in enumerate(self.asked or (), 1) if m["role"] == "assistant")
        return max(turns, default=0)


def calls(records: Iterable[Record]) -> list[Call]:
    """Each call once, in order of time, whether a span, an event or both describe it."""
    spans: dict[tuple[object, ...], Record] = {}
    events: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in records:
        if record.event is not None:
            events[record.trace, record.span].append(record)
        elif record.attributes.get(OPERATION) in (*_INFERENCE, "invoke_agent"):
            spans[record.trace, record.span] = record
    for key, own in events.items():
        for event in (each for each in own if each.event == _DETAILS):
            if (span := spans.get(key)) and span.attributes[OPERATION] in _INFERENCE:
                spans[key] = span._replace(attributes={**span.attributes, **event.attributes})
            else:
                spans[(*key, event.time, event.attributes.get(RESPONSE_ID))] = event
    # An agent's span stands for its calls only where they are not traced, as with a remote agent.
    traced = {s.trace for s in spans.values() if s.attributes.get(OPERATION) != "invoke_agent"}
    found = [
        _call(span, events.get((span.trace, span.span), []))
        for span in spans.values()
        if span.attributes.get(OPERATION) != "invoke_agent" or span.trace not in traced
    ]
    return sorted(found, key=lambda call: (call.record.time, call.record.trace, call.record.span))


def _call(span: Record, events: list[Record]) -> Call:
    asked = messages(span.attributes, "gen_ai.input.messages")
    replies = messages(span.attributes, "gen_ai.output.messages") or []
    # An agent's output is all its turns. A model's is its choices, of which the first is read.
    if span.attributes.get(OPERATION) == "invoke_agent":
        replies = [each for each in replies if each["role"] == "assistant"][-1:]
    if asked is None and not replies:
        asked, replies = _from_events(events)
    return Call(span, asked and [*instructions(span.attributes), *asked], next(iter(replies), None))


def _from_events(events: list[Record]) -> tuple[list[Json] | None, list[Json]]:
    asked: list[Json] = []
    replies: list[Json] = []
    for event in events:
        body = event.body if isinstance(event.body, dict) else {}
        if found := _MESSAGE.fullmatch(event.event or ""):
            asked.append({**body, "role": found[1], "tool_call_id": body.get("id")})
        elif event.event == "gen_ai.choice" and not body.get("index"):
            finish = {"role": "assistant", "finish_reason": body.get("finish_reason")}
            replies.append({**(body.get("message") or {}), **finish})
    # Without capture these events are still sent, with no text in them.
    return (asked, replies) if any(each.get("content") for each in asked) else (None, [])


def user_turns(asked: Iterable[Json]) -> list[str]:
    """What the user said."""
    return [text_of(each.get("content")) for each in asked if each["role"] == "user"]


def conversations(ordered: Iterable[Call]) -> list[list[Call]]:
    """Join each call that returns tools' results to the call that asked for them."""
    found: list[list[Call]] = []
    waiting: dict[str, list[list[Call]]] = defaultdict(list)
    for call in ordered:
        open = waiting[key] if (key := _continues(call)) else []
        # Without a parent span, each call of a conversation has a trace of its own.
        at = max(range(len(open)), key=lambda i: _likeness(open[i][-1], call), default=None)
        if at is None:
            found.append(conversation := [])
        else:
            # After a failure, the same results may be sent again.
            conversation = open[at] if call.error else open.pop(at)
        conversation.append(call)
        for key in _awaits(call):
            waiting[key].append(conversation)
    return found


def _likeness(earlier: Call, call: Call) -> tuple[bool, bool, int]:
    a, b = earlier.record, call.record
    model = "gen_ai.request.model"
    return a.trace == b.trace, a.attributes.get(model) == b.attributes.get(model), a.time


def _continues(call: Call) -> str | None:
    if not call.asked:
        return call.record.trace
    at = call.history
    return _key(call.asked[:at], call.asked[at - 1]) if at else None


def _awaits(call: Call) -> Iterator[str]:
    if call.error:
        return
    if call.asked and call.reply and call.reply.get("tool_calls"):
        yield _key(call.asked, call.reply)
    elif not call.asked and call.finish in _TOOL_ENDS:
        yield call.record.trace


def _key(asked: list[Json], reply: Json) -> str:
    tools = [(each.get("id"), each["function"]["name"]) for each in reply.get("tool_calls") or ()]
    return json.dumps([user_turns(asked), tools])
