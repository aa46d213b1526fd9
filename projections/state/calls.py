"""The calls that the proxy recorded, read one at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import (
    Ending,
    Outcome,
    PromptSent,
    ProxyReplied,
    ProxyRequested,
    ResponseReceived,
)
from evalledger.ledger.format.streams import Stream, episode_stream, locate, run_stream
from evalledger.ledger.store.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class WireRequest:
    """A request as the command sent it, without credentials."""

    # Which of the proxy's addresses it came to: `openai`, `anthropic`, `google`, the name in
    # Inspect's `openai-api/NAME`, or `proxy` for the address that `{proxy}` stands for.
    upstream: str
    method: str
    # What follows that address, such as /v1/chat/completions, whatever the upstream's own path.
    path: str
    query: str = ""
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class WireReply:
    """A reply as the upstream sent it, as far as it came. A stream is its events' bytes."""

    status: int | None
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    ending: Ending = "whole"


@dataclass(frozen=True, slots=True)
class RecordedCall:
    """One call. Its `number` is its episode's, and counts from 0 in the order of arrival."""

    number: int
    # Of the request, and of the reply if one is on record.
    position: int
    reply_position: int | None
    upstream: str
    api: str | None
    model: str | None
    status: int | None
    # `no_reply` also where the recorder was killed while the call was open.
    ending: Ending
    # `erased` or `withheld`, where that is why `request`, `reply` and the texts are missing.
    absent: str | None
    request: WireRequest | None
    reply: WireReply | None
    # The rest is known only where `api` is.
    to_subject: bool = False
    outcome: Outcome | None = None
    # The request's roles and texts, as `show` gives them.
    turns: tuple[tuple[str, str], ...] = ()
    # The first choice as a user would see it, without any reasoning.
    text: str | None = None
    # Every choice's text as it was sent. A batch of prompts has one for each.
    choices: tuple[str, ...] = ()
    response_id: str | None = None

    @property
    def request_id(self) -> str | None:
        """The provider's id for the request, from the reply's headers."""
        headers = self.reply.headers if self.reply else {}
        return headers.get("x-request-id") or headers.get("request-id")

    @property
    def succeeded(self) -> bool:
        """Whether the command got a whole reply with a status of 2xx."""
        return self.ending == "whole" and 200 <= (self.status or 0) < 300


def read_calls(snapshot: Snapshot, run: str) -> Iterator[RecordedCall]:
    """A recording's calls in the order of arrival. Only one is held at a time."""
    for number in range(snapshot.count_streams(ProxyRequested, under=run_stream(run))):
        yield read_call(snapshot, run, number)


def read_call(snapshot: Snapshot, run: str, number: int) -> RecordedCall:
    """The call with this number."""
    return call_in(snapshot.stream(episode_stream(run, number)))


def call_in(stream: Stream) -> RecordedCall:
    """The call that an episode's stream holds."""
    asked = next(stream.of(ProxyRequested), None)
    if asked is None:
        raise CheckFailed(f"{stream.id} is in a recording, and holds no call.")
    replied = next(stream.of(ProxyReplied), None)
    sent = stream.read(asked, "sent")
    got = stream.read(replied, "received") if replied else None
    absent = None
    if sent is None:
        absent = stream.absence(asked, "sent")
    elif replied and got is None:
        absent = stream.absence(replied, "received")
    # A judge that was added later has its calls in the same stream.
    prompt = next((e for e in stream.of(PromptSent) if e.event.call.role != "judge"), None)
    answer = next((e for e in stream.of(ResponseReceived) if e.event.call.role != "judge"), None)
    turns = (prompt and stream.read(prompt, "turns")) or ()
    said = (answer and stream.read(answer, "reply")) or {}
    request = reply = None
    if sent is not None:
        place = asked.event.upstream, sent["method"], sent["path"], sent["query"]
        request = WireRequest(*place, body_bytes(sent["body"]), sent["headers"])
    if replied and got is not None:
        status, ending = replied.event.status, replied.event.ending
        reply = WireReply(status, body_bytes(got["body"]), got["headers"], ending)
    return RecordedCall(
        number=locate(stream.id)[1] or 0,
        position=asked.position,
        reply_position=replied.position if replied else None,
        upstream=asked.event.upstream,
        api=asked.event.api,
        model=asked.event.model,
        status=replied.event.status if replied else None,
        ending=replied.event.ending if replied else "no_reply",
        absent=absent,
        request=request,
        reply=reply,
        to_subject=prompt is not None and prompt.event.call.role == "subject",
        outcome=answer.event.outcome if answer else None,
        turns=tuple((turn["role"], turn["text"]) for turn in turns),
        text=said.get("text"),
        choices=tuple(said.get("choices", ())),
        response_id=said.get("id"),
    )


def body_text(body: bytes) -> str:
    """Any bytes as a text that content can hold, and that `body_bytes` turns back."""
    return body.decode(errors="surrogateescape")


def body_bytes(text: str) -> bytes:
    """The bytes that `body_text` was given."""
    return text.encode(errors="surrogateescape")
