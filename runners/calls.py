"""Every call looks for its reply in the episode's stream, and goes out only if there is none.

Resuming, replaying and grading later are this one mechanism.
"""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from evalledger.ledger.content import Content
from evalledger.ledger.errors import CheckFailed, Withheld
from evalledger.ledger.events import Call, PlannedEpisode, PromptSent, ResponseReceived
from evalledger.ledger.leaves import Entry
from evalledger.ledger.streams import Stream
from evalledger.runners.providers import Cue, Model, Raw, Reply, Request, decode, encode


class Speaker(NamedTuple):
    """A subject or a judge, with its settings as they were recorded."""

    name: str
    model: Model


@dataclass(frozen=True)
class Outgoing:
    """A call that has no reply yet. Whoever sends it tells the record about every try."""

    key: Call
    name: str
    api: str
    body: bytes
    stream: Stream
    sending: Callable[[], Cue]
    received: Callable[[Raw, Reply, float | None], None]


class World(Protocol):
    """All that an episode can reach outside its record."""

    async def send(self, call: Outgoing) -> Reply: ...


class Answer(NamedTuple):
    reply: Reply
    # The events that hold the request and the reply, for later requests to name as parts.
    parts: tuple[str, str]
    transient: bool


class Calls:
    def __init__(self, stream: Stream, plan: PlannedEpisode, seed: int, world: World) -> None:
        self.stream, self._plan, self._seed, self._world = stream, plan, seed, world
        self._prompts = {entry.event.call: entry for entry in stream.of(PromptSent)}
        self._replies = {entry.event.call: entry for entry in stream.of(ResponseReceived)}
        self._tries = Counter(entry.event.call for entry in stream.of(ResponseReceived))

    def has_reply(self, call: Call) -> bool:
        """An error that is worth another try is no reply."""
        return call in self._replies and not self._replies[call].event.transient

    async def ask(
        self, call: Call, speaker: Speaker, request: Request, parts: tuple[str, ...]
    ) -> Answer:
        body = encode(speaker.name, speaker.model, request)
        digest = hashlib.sha256(body).hexdigest()
        if call in self._prompts and self._read(self._prompts[call], "request") != digest:
            raise CheckFailed(
                f"The request for step {call.step} to {speaker.name} is not the one on record "
                f"(event {self._prompts[call].seq} of {self.stream.id})."
            )
        if self.has_reply(call):
            reply = decode(speaker.model.api, raw_of(self._read(self._replies[call], "reply")))
        else:
            reply = await self._world.send(self._outgoing(call, speaker, body, digest, parts))
        prompt, response = self._prompts[call], self._replies[call]
        named = f"event:{prompt.seq}", f"event:{response.seq}"
        return Answer(reply, named, bool(response.event.transient))

    def _outgoing(
        self, call: Call, speaker: Speaker, body: bytes, digest: str, parts: tuple[str, ...]
    ) -> Outgoing:
        def sending() -> Cue:
            prompt = PromptSent(call=call, parts=parts)
            self._prompts[call] = self.stream.record(prompt, request=Content.of(digest))
            return Cue(self._plan.item, self._plan.repeat, call.step, self._tries[call], self._seed)

        def received(raw: Raw, reply: Reply, cost: float | None) -> None:
            event = response_event(call, raw, reply, cost)
            self._replies[call] = self.stream.record(event, reply=Content.of(_stored(raw, reply)))
            self._tries[call] += 1

        return Outgoing(call, speaker.name, speaker.model.api, body, self.stream, sending, received)

    def _read(self, entry: Entry[Any], name: str) -> Any:
        if (value := self.stream.read(entry, name)) is None:
            raise Withheld(f"The text of {self.stream.id} is withheld or erased.")
        return value


def response_event(call: Call, raw: Raw, reply: Reply, cost: float | None) -> ResponseReceived:
    return ResponseReceived(
        call=call,
        outcome=reply.outcome,
        transient=bool(reply.retry or reply.halt) or None,
        status=raw.status,
        finish=reply.finish,
        served=reply.served,
        tokens_in=reply.usage.input,
        tokens_out=reply.usage.output,
        cost=cost,
    )


def _stored(raw: Raw, reply: Reply) -> dict[str, Any]:
    """The visible text beside the body that holds it: compression stores it once."""
    extras = {"error": reply.error, "headers": dict(raw.headers), "fault": raw.fault}
    body = raw.body.decode(errors="surrogateescape")
    return {"text": reply.text, "status": raw.status, "body": body} | {
        name: value for name, value in extras.items() if value
    }


def raw_of(stored: dict[str, Any]) -> Raw:
    body = stored["body"].encode(errors="surrogateescape")
    return Raw(stored["status"], body, stored.get("headers", {}), stored.get("fault"))
