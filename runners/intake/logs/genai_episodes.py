"""A conversation in OpenTelemetry's traces, as an episode."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from evalledger.runners.intake.details import details
from evalledger.runners.intake.json import Json
from evalledger.runners.intake.logs.chat import input_turn, text_of, transcript
from evalledger.runners.intake.logs.genai_calls import OPERATION, Call, user_turns
from evalledger.runners.intake.logs.genai_evaluations import Evaluated
from evalledger.runners.intake.logs.otlp_record import Record
from evalledger.runners.intake.source import InputTurn, Reply, SourceEpisode, Step, ToolUse
from evalledger.runners.writer.stand_ins import origins_only

CHECK = "opentelemetry"

# The spans in which tools ran, by trace and by the id of the tool call.
Tools = Mapping[tuple[str, str], Sequence[Record]]


def tools(records: Iterable[Record]) -> Tools:
    """Find the spans in which tools ran."""
    found = defaultdict(list)
    for record in records:
        if record.attributes.get(OPERATION) == "execute_tool":
            id = record.attributes.get("gen_ai.tool.call.id")
            found[record.trace, str(id or "")].append(record)
    return found


def lacks_text(conversation: Sequence[Call]) -> bool:
    """Whether the model replied, and the trace does not say what."""
    return conversation[-1].reply is None and conversation[-1].outcome == "answered"


def episodes(
    evaluated: Iterable[tuple[Sequence[Call], Evaluated]], ran: Tools
) -> Iterator[SourceEpisode]:
    """An item is what the user said, so it pairs across models and system prompts."""
    items: dict[str, str] = {}
    seen: Counter[str] = Counter()
    for number, (conversation, (scores, explanation)) in enumerate(evaluated, 1):
        first, outcome = conversation[0], conversation[-1].outcome
        definition: Json | None = None
        if first.asked:
            said = user_turns(first.asked) or [text_of(m.get("content")) for m in first.asked]
            definition = {"user": said}
            item = items.setdefault(json.dumps(said), f"{len(items):09}")
        else:
            # Nothing says what was asked, so it must pair with no other run's item.
            item = f"call-{first.record.span or first.record.time}-{number}"
        seen[item] += 1
        steps = tuple(_steps(conversation, ran))
        if lacks_text(conversation):
            # A judge must not take a reply that was not captured for an empty one.
            if scores:
                steps = tuple(step for step in steps if isinstance(step, InputTurn))
            else:
                outcome = "unknown"
        yield SourceEpisode(
            item=item,
            definition=definition,
            repeat=seen[item],
            outcome=outcome,
            transcript=steps,
            checks={CHECK: scores} if scores else {},
            details=details(explanations={CHECK: explanation}),
        )


def _steps(conversation: Sequence[Call], ran: Tools) -> Iterator[Step]:
    yield from map(_shown, conversation[0].asked or ())
    for at, call in enumerate(conversation):
        yield _reply(call)
        if call.reply and not call.error:
            later = conversation[at + 1 : at + 2]
            returned = [m for each in later for m in (each.asked or [])[each.history :]]
            _, *rest = transcript([{**call.reply, "role": "assistant"}, *returned])
            ids = [str(each.get("id")) for each in call.reply.get("tool_calls") or ()]
            for id, use in zip(ids, rest, strict=False):
                # Some models use an id again, so it is the first such span after the call.
                spans = ran.get((call.record.trace, id), ())
                after = (span for span in spans if span.time >= call.record.time)
                yield _as_run(use, min(after, key=lambda span: span.time, default=None))
            yield from rest[len(ids) :]


def _shown(message: Json) -> InputTurn:
    """A turn from before the episode, whose tool calls are not this episode's."""
    called = [f"[{each['function']['name']}]" for each in message.get("tool_calls") or ()]
    turn = input_turn(message)
    return turn._replace(text="\n".join(filter(None, [turn.text, *called])))


def _reply(call: Call) -> Reply:
    given = call.record.attributes
    return Reply(
        text=text_of((call.reply or {}).get("content")),
        outcome="unknown" if lacks_text([call]) else call.outcome,
        error=call.error and origins_only(call.error),
        served=given.get("gen_ai.response.model"),
        finish=call.finish,
        tokens_in=given.get("gen_ai.usage.input_tokens", given.get("gen_ai.usage.prompt_tokens")),
        tokens_out=given.get(
            "gen_ai.usage.output_tokens", given.get("gen_ai.usage.completion_tokens")
        ),
    )


def _as_run(use: Step, span: Record | None) -> Step:
    if span is None or not isinstance(use, ToolUse):
        return use
    error = span.error or span.attributes.get("error.type")
    result = span.attributes.get("gen_ai.tool.call.result", error)
    output = text_of(result) if use.output is None and result is not None else use.output
    return use._replace(output=output, outcome="failed" if error else "returned")
