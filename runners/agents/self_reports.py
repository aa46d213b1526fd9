"""Asking the subject about itself, each time on a branch of its own, so no answer sees another."""

from typing import Any

from evalledger.ledger.events import Call, SelfReported
from evalledger.runners.episode.calls import Calls, NamedModel
from evalledger.runners.episode.conversation import Conversation
from evalledger.runners.items.agent import Question, ReportField
from evalledger.runners.providers import Request, Turn
from evalledger.runners.providers.structured import closed_object, read_number, read_object

_JSON_TYPES = {"number": "number", "boolean": "boolean", "text": "string"}


def _schema(question: Question) -> dict[str, Any]:
    fields = {name: {"type": [_JSON_TYPES[f.type], "null"]} for name, f in question.fields.items()}
    return closed_object({**fields, "note": {"type": "string"}})


def _value(given: object, field: ReportField) -> bool | float | None:
    """Anything that is not what was asked for is missing, never zero."""
    if field.type == "boolean":
        return given if isinstance(given, bool) else None
    if (number := read_number(given)) is None:
        return None
    below = field.min is not None and number < field.min
    return None if below or (field.max is not None and number > field.max) else number


async def ask(
    calls: Calls, subject: NamedModel, talk: Conversation, branch: str, question: Question
) -> None:
    """Asks the subject one question about itself, and records its report."""
    turns = (*talk.turns, Turn("user", question.text))
    request = Request(turns, talk.system, _schema(question), tools=talk.tools, may_call=False)
    call = Call(attempt=talk.attempt, branch=branch)
    answer = await calls.ask(call, subject, request, (*talk.parts, f"question:{branch}"))
    if not answer.transient:
        reply = answer.reply
        said = read_object(reply.text, subject.runner) if reply.outcome == "answered" else None
        # An event's fields are public for ever, so free text stays in the reply.
        measured = {name: f for name, f in question.fields.items() if f.type != "text"}
        fields = {name: _value(said.get(name), f) for name, f in measured.items()} if said else {}
        calls.stream.record_once(SelfReported(attempt=talk.attempt, branch=branch, fields=fields))
