"""Every call looks for its reply in the episode's stream, and goes out only if there is none.

Resuming, replaying and grading later are this one mechanism.
"""

import asyncio
import hashlib
import json
import uuid
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import Call, PlannedEpisode, PromptSent, ResponseReceived
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream
from evalledger.runners.episode.containers import Containers
from evalledger.runners.items.tasks import MakeTask
from evalledger.runners.providers import (
    CallContext,
    RawResponse,
    Reply,
    Request,
    decoder,
    encode,
)
from evalledger.runners.providers.settings import ModelSettings
from evalledger.runners.providers.versions import Runner

# A Python scorer, which is given the item's values and the turns.
ScoreFunction = Callable[[dict[str, Any], list[dict[str, str]]], object]


class RequestDiffers(CheckFailed):
    """A request that was built again does not have the digest on record."""


class NamedModel(NamedTuple):
    """A subject or a judge, with its settings and its version of the runner as recorded."""

    name: str
    model: ModelSettings
    runner: Runner


@dataclass(frozen=True)
class PendingCall:
    """A call that has no reply yet. Whoever sends it tells the record about every try."""

    name: str
    # The last try on record, where that was an error.
    last: Reply | None
    body: bytes
    stream: Stream
    read: Callable[[RawResponse], Reply]
    sending: Callable[[], CallContext]
    received: Callable[[RawResponse, Reply, float | None], None]


class Runtime(Protocol):
    """All that an episode can reach outside its record."""

    containers: Containers | None
    task: MakeTask | None
    # By metric.
    scorers: Mapping[str, ScoreFunction]

    async def send(self, call: PendingCall) -> Reply: ...

    async def durable(self, stream: Stream) -> None: ...


class Answer(NamedTuple):
    """A model's reply, where it is recorded, and whether the call is worth another try."""

    reply: Reply
    # The events that hold the request and the reply, for later requests to name as parts.
    parts: tuple[str, ...]
    transient: bool


async def gather(steps: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Runs the steps at the same time. If one fails, the others are cancelled."""
    async with asyncio.TaskGroup() as group:
        for step in steps:
            group.create_task(step)


def first_error(error: BaseException) -> BaseException:
    """Returns the first exception in a group, however deep."""
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class Calls:
    """Makes an episode's calls to models, or reads their replies from its stream."""

    def __init__(self, stream: Stream, plan: PlannedEpisode, seed: int, runtime: Runtime) -> None:
        self.stream, self.plan, self.seed, self.runtime = stream, plan, seed, runtime
        # Whether one of the calls ended in an error that is worth another try.
        self.transient = False
        self._prompts: dict[Call, list[Entry[PromptSent]]] = defaultdict(list)
        self._replies: dict[Call, list[Entry[ResponseReceived]]] = defaultdict(list)
        for prompt in stream.of(PromptSent):
            self._prompts[prompt.event.call].append(prompt)
        for response in stream.of(ResponseReceived):
            self._replies[response.event.call].append(response)

    def has_reply(self, call: Call) -> bool:
        """Returns whether a call has a reply on record, other than an error worth another try."""
        tries = self._replies[call]
        return bool(tries) and not tries[-1].event.transient

    async def ask(
        self, call: Call, called: NamedModel, request: Request, parts: tuple[str, ...]
    ) -> Answer:
        """Returns the reply on record, or sends the request. `parts` names its turns' sources."""
        model = called.model
        request = replace(request, conversation=conversation_id(self.stream.id, call))
        body = encode(called.name, model, request)
        digest = hashlib.sha256(body).hexdigest()
        read = decoder(model, request, called.runner)
        prompts, replies = self._prompts[call], self._replies[call]
        for prompt in prompts:
            if self.stream.require(prompt, "request") != digest:
                raise RequestDiffers(
                    f"The request for step {call.step} to {called.name} is not the one on record "
                    f"(event {prompt.seq} of {self.stream.id})."
                )
        earlier = [self._reread(entry, read) for entry in replies]
        if settled := next((entry for entry in replies[:-1] if not entry.event.transient), None):
            raise CheckFailed(
                f"Event {settled.seq} of {self.stream.id} is a reply that counts, but the same "
                "call has a later one."
            )

        def sending() -> CallContext:
            sent = PromptSent(call=call, parts=parts)
            prompts.append(self.stream.record(sent, request=Content.of(digest)))
            plan, branch = self.plan, call.branch if call.role == "subject" else None
            return CallContext(
                plan.item, plan.repeat, call.step, len(replies), self.seed, branch, plan.condition
            )

        def received(raw: RawResponse, reply: Reply, cost: float | None) -> None:
            event = response_event(call, raw, reply, cost)
            replies.append(self.stream.record(event, reply=Content.of(_stored(raw, reply))))

        if earlier and not replies[-1].event.transient:
            reply = earlier[-1]
        else:
            last = earlier[-1] if earlier else None
            pending = PendingCall(called.name, last, body, self.stream, read, sending, received)
            reply = await self.runtime.send(pending)
        if not prompts:
            raise CheckFailed(f"Event {replies[-1].seq} of {self.stream.id} answers no request.")
        named = f"event:{prompts[-1].seq}", f"event:{replies[-1].seq}"
        transient = bool(replies[-1].event.transient)
        self.transient |= transient
        return Answer(reply, named, transient)

    def _reread(
        self, entry: Entry[ResponseReceived], read: Callable[[RawResponse], Reply]
    ) -> Reply:
        stored = self.stream.require(entry, "reply")
        reply = read(raw := raw_of(stored))
        derived = response_event(entry.event.call, raw, reply, entry.event.cost)
        if derived != entry.event or reply.text != stored["text"]:
            raise CheckFailed(
                f"Event {entry.seq} of {self.stream.id} is not what its raw reply says."
            )
        return reply


def conversation_id(stream: str, call: Call) -> str:
    """Returns a UUID that the subject's turns in one attempt share. Any other call has its own."""
    key = [stream, call.attempt]
    if call.role != "subject" or call.branch is not None:
        key += [call.role, call.judge, call.branch, call.step]
        key += [call.response] if call.response else []
    digest = hashlib.sha256(json.dumps(key).encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=4))


def response_event(
    call: Call, raw: RawResponse, reply: Reply, cost: float | None
) -> ResponseReceived:
    """Returns the event that records a reply."""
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


def _stored(raw: RawResponse, reply: Reply) -> dict[str, Any]:
    """The visible text beside the body that holds it: compression stores it once."""
    extras = {"error": reply.error, "headers": dict(raw.headers), "fault": raw.fault}
    body = raw.body.decode(errors="surrogateescape")
    return {"text": reply.text, "status": raw.status, "body": body} | {
        name: value for name, value in extras.items() if value
    }


def raw_of(stored: dict[str, Any]) -> RawResponse:
    """Rebuilds a raw response from its recorded content."""
    body = stored["body"].encode(errors="surrogateescape")
    return RawResponse(stored["status"], body, stored.get("headers", {}), stored.get("fault"))
