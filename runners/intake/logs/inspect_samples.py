"""One sample of an Inspect log, as an episode."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

from evalledger.ledger.events import Outcome, Stop, ToolOutcome
from evalledger.runners.intake.details import Details, details
from evalledger.runners.intake.json import Json, name, number
from evalledger.runners.intake.logs.choices import lettered_order
from evalledger.runners.intake.source import CallIds, InputTurn, Reply, SourceEpisode, Step, ToolUse

_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_STOPS: dict[str | None, Outcome] = {
    "content_filter": "blocked",
    **dict.fromkeys(("length", "max_tokens", "model_length"), "truncated"),
}
_TOOL_ERRORS: dict[str | None, ToolOutcome] = {
    "timeout": "timeout",
    "cancelled": "skipped",
    "sandbox_unavailable": "engine_failure",
}
_SCORER_FAULTS = ("grader_failed", "scoring_failed")
_UNEXPLAINED = "Tool call not approved."
# What Inspect puts in place of an empty reply.
_NO_CONTENT = "(no content)"
_REFERENCES = ("attachment://", "tc://")
_MEDIA = ("image", "audio", "video", "document")
_INPUT_TOKENS = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")


def metric_name(scorer: str, key: object = None) -> str:
    """Name the metric of a scorer, or of one key of its value."""
    return name(scorer if key is None else f"{scorer}/{key}")


def as_score(value: Any) -> float | None:
    """Read a value as Inspect does, but give None where it would warn and count 0."""
    if not isinstance(value, str):
        return number(value)
    with suppress(ValueError):
        return number(float(value))
    return _LETTERS.get(value, _WORDS.get(value.lower()))


def values(sample: Json, only_scorer: str) -> Iterator[tuple[str, str, Any]]:
    """Each scorer, metric and value. A dictionary or a list gives a metric for each entry."""
    for scorer, score in _scores(sample, only_scorer).items():
        value, failed = score.get("value"), _grader_failed(score)
        if isinstance(value, dict | list):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                yield name(scorer), metric_name(scorer, key), None if failed else part
        else:
            yield name(scorer), metric_name(scorer), None if failed else value


def _scores(sample: Json, only_scorer: str) -> Json:
    return sample.get("scores") or ({only_scorer: sample["score"]} if sample.get("score") else {})


def _grader_failed(score: Json) -> bool:
    """Older releases scored a verdict that they could not read as incorrect."""
    unread = str(score.get("explanation")).startswith("Grade not found in model output")
    # A person may have graded it since.
    return (unread or score.get("reason") in _SCORER_FAULTS) and not score.get("history")


class Sample:
    """Reads one sample's messages and events."""

    def __init__(self, sample: Json) -> None:
        self._sample = sample
        # Before late 2024, events and attachments were kept together.
        older = sample.get("transcript") or {}
        self._attachments = sample.get("attachments") or older.get("content") or {}
        # What comes once scoring has begun is the graders' work.
        every = sample.get("events") or older.get("events") or ()
        events = list(takewhile(_solving, every))
        self._call_ids = CallIds(tuple(_ids(events)), tuple(_ids(every[len(events) :])))
        self._outputs = [e.get("output") or {} for e in events if e.get("event") == "model"]
        self._rulings = {e["call"]["id"]: e for e in events if e.get("event") == "approval"}

    def episode(self, checks: Mapping[str, Mapping[str, float]], only_scorer: str) -> SourceEpisode:
        """Turn the sample into an episode with these scores."""
        sample, steps = self._sample, list(self._steps())
        limit = (sample.get("limit") or {}).get("type")
        outcome = self._outcome(steps, limit)
        if error := sample.get("error"):
            message = error.get("message") or "error"
            outcome = "unknown" if message.startswith("CancelledError") else "error"
            steps.append(Reply("", outcome, message))
        stop: Stop | None = "step_limit" if limit not in (None, "operator", "context") else None
        return SourceEpisode(
            item=name(sample["id"]),
            repeat=sample.get("epoch", 1),
            outcome=outcome,
            transcript=tuple(steps),
            checks=checks,
            stop=stop,
            void=bool(sample.get("invalidation")),
            details=self._details(steps, only_scorer),
            call_ids=self._call_ids,
        )

    def _details(self, steps: list[Step], only_scorer: str) -> Details:
        sample, scores = self._sample, _scores(self._sample, only_scorer).items()
        target, choices = _as_lettered(sample.get("target"), sample.get("choices"), steps)
        metadata = sample.get("metadata") or {}
        fields = {key: self._resolved(value) for key, value in metadata.items()}
        explained = {name(scorer): self._resolved(s.get("explanation")) for scorer, s in scores}
        read = {name(scorer): self._resolved(s.get("answer")) for scorer, s in scores}
        return details(target, choices, fields, explained, read)

    def _outcome(self, steps: list[Step], limit: str | None) -> Outcome:
        if limit == "context":
            return "truncated"
        replies = [step for step in steps if isinstance(step, Reply)]
        if not replies:
            # An agent may have worked through a model without leaving messages.
            return "answered" if any(output.get("choices") for output in self._outputs) else "empty"
        acted = any(isinstance(step, ToolUse) for step in steps)
        return "answered" if acted and replies[-1].outcome == "empty" else replies[-1].outcome

    def _steps(self) -> Iterator[Step]:
        messages, outputs = self._conversation()
        calls: list[Json] = []
        for at, message in enumerate(messages):
            role = message["role"]
            if role == "tool":
                yield self._use(_take(calls, message), message)
                continue
            yield from (self._use(call, None) for call in calls)
            calls = list(message.get("tool_calls") or ())
            if role == "assistant" and message.get("source") != "input":
                yield self._reply(message, outputs.get(at, {}))
            else:
                yield InputTurn(role, self._text(message.get("content")))
        yield from (self._use(call, None) for call in calls)

    def _conversation(self) -> tuple[list[Json], dict[int, Json]]:
        """The messages, and by position the model's output behind those that have one."""
        given, final = self._sample.get("input") or [], self._sample.get("output") or {}
        given = [{"role": "user", "content": given}] if isinstance(given, str) else given
        messages = list(self._sample.get("messages") or (m | {"source": "input"} for m in given))
        by_id = {_message(output).get("id"): output for output in self._outputs}
        outputs = {
            at: by_id[m["id"]] for at, m in enumerate(messages) if (m.get("id") or 0) in by_id
        }
        if not (last := _message(final)):
            return messages, outputs
        own = (at for at, m in enumerate(messages) if m["role"] == "assistant")
        at = max((at for at in own if messages[at].get("source") != "input"), default=None)
        if at is not None and self._same(messages[at], last):
            return messages, {at: final} | outputs
        # The solver set an output of its own, and that is what the scorers saw.
        last = {"role": "assistant", "content": last.get("content")}
        return [*messages, last], outputs | {
            len(messages): {**final, "usage": None} if outputs else final
        }

    def _same(self, one: Json, other: Json) -> bool:
        if one.get("id") and one["id"] == other.get("id"):
            return True
        return self._text(one.get("content")) == self._text(other.get("content"))

    def _reply(self, message: Json, output: Json) -> Reply:
        text, usage = self._text(message.get("content")), output.get("usage") or {}
        finish = (output.get("choices") or [{}])[0].get("stop_reason")
        outcome = _STOPS.get(finish) or ("error" if output.get("error") else "answered")
        said = text.replace(_NO_CONTENT, "").strip()
        if outcome == "answered" and not (said or message.get("tool_calls")):
            outcome = "empty"
        return Reply(
            text,
            outcome,
            error=output.get("error"),
            served=output.get("model"),
            finish=finish,
            tokens_in=sum(usage.get(key) or 0 for key in _INPUT_TOKENS) if usage else None,
            tokens_out=usage.get("output_tokens"),
            cost=number(usage.get("total_cost")),
        )

    def _use(self, call: Json, result: Json | None) -> ToolUse:
        arguments = {key: self._resolved(v) for key, v in (call.get("arguments") or {}).items()}
        use = ToolUse(call.get("function") or "unknown", arguments)
        if result is None:
            # An approver that ends the sample may leave the call without an answer.
            ruling = self._rulings.get(call.get("id"), {})
            if ruling.get("decision") in ("reject", "terminate"):
                return use._replace(outcome="denied", explained=False)
            return use
        text, error = self._text(result.get("content")), result.get("error")
        if not error and result.get("tool_error"):
            error = {"message": result["tool_error"]}
        if not error:
            return use._replace(output=text)
        message = self._resolved(error.get("message") or "")
        if error.get("type") == "approval":
            return use._replace(output=message, outcome="denied", explained=message != _UNEXPLAINED)
        output = "\n".join(dict.fromkeys(filter(None, (message, text))))
        return use._replace(output=output, outcome=_TOOL_ERRORS.get(error.get("type"), "failed"))

    def _text(self, content: Any) -> str:
        if isinstance(content, list):
            return "\n".join(filter(None, map(self._part, content)))
        return str(self._resolved(content or ""))

    def _part(self, part: Json | str) -> str:
        if isinstance(part, str):
            return self._text(part)
        kind = part.get("type", "text")
        if kind == "text":
            return self._text(part.get("text"))
        if kind in _MEDIA:
            return _described(kind, self._text(part.get(kind)))
        if kind == "tool_use":
            return f"[the provider ran {part.get('name')}: {self._text(part.get('arguments'))}]"
        # Reasoning is no part of the answer, so `unmeasured_if` must not match it.
        return "" if kind in ("reasoning", "data") else f"[{kind}]"

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(_REFERENCES):
            return self._attachments.get(value.partition("://")[2], value)
        return value


def _as_lettered(target: Any, choices: Any, steps: list[Step]) -> tuple[Any, Any]:
    """The target and the choices under the letters that they have in the transcript.

    A solver that shuffles puts the messages back in the sample's order only if it read an answer.
    """
    asked = [step.text for step in steps if isinstance(step, InputTurn) and step.role == "user"]
    orders = (lettered_order(list(map(str, choices)), text) for text in reversed(asked))
    if not choices or not (order := next(filter(None, orders), None)):
        return target, choices
    letters = {ascii_uppercase[was]: ascii_uppercase[now] for now, was in enumerate(order)}
    if isinstance(target, list):
        return [letters.get(str(each), each) for each in target], [choices[at] for at in order]
    return letters.get(str(target), target), [choices[at] for at in order]


def _solving(event: Json) -> bool:
    return event.get("type") not in ("scorer", "scorers")


def _ids(events: Iterable[Json]) -> Iterator[str]:
    """A reply from Inspect's cache keeps the id of the call that first gave it."""
    for event in events:
        if event.get("event") == "model" and event.get("cache") != "read":
            requests = (each.get("id") for each in event.get("request_ids") or ())
            ids = (event.get("output") or {}).get("response_id"), *requests
            yield from map(str, filter(None, ids))


def _message(output: Json) -> Json:
    return (output.get("choices") or [{}])[0].get("message") or {}


def _take(calls: list[Json], result: Json) -> Json:
    """The call that a tool's message answers. Ids are unique only within one reply."""
    for at, call in enumerate(calls):
        if result.get("tool_call_id") in (None, call.get("id")):
            return calls.pop(at)
    return {"function": result.get("function")}


def _described(kind: str, location: str) -> str:
    """Media stays in the log. The hash of its data URL says which it was."""
    if not location.startswith("data:"):
        return f"[{kind}: {location}]"
    digest = hashlib.sha256(location.encode(errors="surrogatepass")).hexdigest()
    return f"[{kind}: a data URL of {len(location):,} characters, SHA-256 {digest}]"
