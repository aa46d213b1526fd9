"""What a recording's calls were asked and returned, in a form to compare with a log."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from evalledger.ledger.events import ResponseReceived, ToolCalled
from evalledger.ledger.format.streams import Stream, episode_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.calls import RecordedCall, call_in
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.logged import digest, likelihood_digest, model_name, tool_digest
from evalledger.projections.state.quotes import words

_COMPLETIONS = "openai-completions"
_THINKING = re.compile(r"\A.*?</think>", re.DOTALL)
_MEDIA = re.compile(r"^\[\w+\]$", re.MULTILINE)
_MISSHAPEN = (ValueError, TypeError, LookupError, ArithmeticError, RecursionError)


class Returned(NamedTuple):
    """One choice of one call's reply. A call that failed has one, with nothing in it."""

    call: int
    # Whether the command got it whole.
    delivered: bool
    # The request's, as `words` gives them. There are none where it was sent as tokens.
    turns: tuple[str, ...]
    # Its own text in the same way, without any reasoning.
    said: str
    # Of each form in which an honest log may hold it.
    digests: frozenset[bytes]
    # None where it calls tools, and the record has them only as raw bytes.
    tools: frozenset[bytes] | None
    # The model that was asked for, and the one that the reply names.
    models: frozenset[str]

    @property
    def request(self) -> str:
        return "".join(self.turns).replace("  ", " ")


@dataclass
class RecordedReplies:
    """Iterating reads a recording's replies, a call at a time, and notes what it cannot read."""

    snapshot: Snapshot
    id: str
    # The calls whose text is erased or withheld, and those of no known API that may be a model's.
    absent: list[int] = field(default_factory=list)
    undecoded: list[int] = field(default_factory=list)

    def __iter__(self) -> Iterator[Returned]:
        for number in range(len(read_plan(self.snapshot, self.id))):
            stream = self.snapshot.stream(episode_stream(self.id, number))
            call = call_in(stream)
            if call.absent:
                self.absent += [number] if call.succeeded else []
            elif call.api:
                yield from _choices(call, stream)
            elif call.succeeded and call.request and call.request.body:
                self.undecoded.append(number)


def _choices(call: RecordedCall, stream: Stream) -> Iterator[Returned]:
    delivered = call.succeeded and call.outcome != "error"
    turns = tuple(filter(None, (words(_MEDIA.sub("", text)) for _, text in call.turns)))
    texts = call.choices or (call.text or "",)
    prompts, choices = _completions(call) if call.api == _COMPLETIONS else ([], [])
    used = [(e.event.tool, stream.read(e, "arguments")) for e in stream.of(ToolCalled)]
    reply = next(stream.of(ResponseReceived), None)
    finish, served = (reply.event.finish, reply.event.served) if reply else (None, None)
    models = frozenset(model_name(name) for name in (call.model, served) if name)
    calls_tools = call.outcome == "answered" and (not call.text or "tool" in (finish or ""))
    for index, text in enumerate(texts):
        first = index == 0
        forms = {text, _THINKING.sub("", text), *([call.text or ""] if first else [])}
        # An agent's harness may write the argument of a tool such as `submit` into the reply.
        handed_in = [v for _, given in used if first for v in given.values() if isinstance(v, str)]
        forms |= {
            f"{form}{answer}" for form in (*map(str.strip, forms), "") for answer in handed_in
        }
        digests = set(map(digest, forms)) if delivered or text else set()
        if prompts:
            choice = choices[index] if index < len(choices) else {}
            digests |= _likelihoods(choice)
            turns = _prompt_of(prompts, choice.get("index", index), len(texts))
        known = frozenset(tool_digest(*each) for each in used if first)
        tools = None if calls_tools and not call.to_subject else known
        said = words(_THINKING.sub("", text))
        yield Returned(call.number, delivered, turns, said, frozenset(digests), tools, models)


def _completions(call: RecordedCall) -> tuple[list[Any], list[dict[str, Any]]]:
    """A request's prompts, of which it may have a batch, and its choices if they came whole."""
    prompts: list[Any] = []
    with suppress(*_MISSHAPEN):
        given = json.loads(call.request.body if call.request else "")["prompt"]
        prompts = given if isinstance(given, list) and isinstance(given[0], str | list) else [given]
        choices = json.loads(call.reply.body if call.reply else "")["choices"]
        return prompts, [dict(choice) for choice in choices]
    return prompts, []


def _prompt_of(prompts: list[Any], index: Any, choices: int) -> tuple[str, ...]:
    """Each prompt of a batch has the same number of choices."""
    fits = isinstance(index, int) and 0 <= index < choices
    prompt = prompts[index * len(prompts) // choices] if fits else None
    return (words(prompt),) if isinstance(prompt, str) else ()


def _likelihoods(choice: dict[str, Any]) -> set[bytes]:
    """lm-eval adds up an echoed prompt's last tokens, without the one that was generated."""
    with suppress(*_MISSHAPEN):
        sums = accumulate(reversed(choice["logprobs"]["token_logprobs"][1:-1]))
        # A sum may lie on the edge between two roundings.
        return {likelihood_digest(s * nudge) for s in sums for nudge in (1 - 1e-13, 1 + 1e-13)}
    return set()
