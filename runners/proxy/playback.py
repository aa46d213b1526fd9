"""Answering a command's calls from a recording. Nothing here can reach an upstream."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from evalledger.ledger.events import GRADABLE
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query
from evalledger.projections.state.calls import RecordedCall, WireReply, read_call, read_calls
from evalledger.projections.state.runs import Run
from evalledger.projections.state.ties import calls_of, read_ties
from evalledger.runners.proxy.comparison import unreadable
from evalledger.runners.proxy.matching import Request, differences, key, normalised, words
from evalledger.runners.proxy.redaction import Keys
from evalledger.runners.proxy.server import Client, Incoming

# Each is held in memory, and compared with every recorded request.
MAX_EXPLAINED_MISSES = 3
# Not those that ask a client to wait before it tries again.
_SERVED_HEADERS = (
    "content-type",
    "content-encoding",
    "x-request-id",
    "request-id",
    "x-should-retry",
)


class Turn(NamedTuple):
    """When a call's episode has its turn, if the harness runs one episode at a time."""

    # Its log, its repeat and its place in the dataset.
    order: tuple[int, int, int]
    # Whether the episode got no answer in the end.
    failed: bool


class Miss(NamedTuple):
    """A request that got no recorded reply, beside the recorded call that is most like it."""

    call: int
    # Empty if they match, and that call's reply was used or never reached the command.
    differences: list[str]


class Playback:
    """The handler of `replay`. It serves each reply once, and holds only the calls' numbers."""

    def __init__(self, snapshot: Snapshot, recording: str, turns: Mapping[int, Turn]) -> None:
        self._snapshot, self._recording = snapshot, recording
        self.served = self.misses = 0
        # The numbers of the successful calls that the command has not made.
        self.unused: set[int] = set()
        self._missed: dict[bytes, Request] = {}
        ranked = defaultdict(list)
        for call in read_calls(snapshot, recording):
            request = _request_of(call)
            # The harness never saw that reply, so its log cannot follow from it.
            if call.reply and call.ending != "client_left":
                ranked[key(request)].append((_rank(call, turns.get(call.number)), call.number))
            if call.succeeded:
                self.unused.add(call.number)
        self._waiting = {k: deque(n for _, n in sorted(calls)) for k, calls in ranked.items()}
        # The requests that were made more than once, so that the order of calls matters.
        self.repeated = sum(len(numbers) > 1 for numbers in self._waiting.values())

    async def __call__(self, incoming: Incoming, client: Client) -> None:
        request = normalised(Keys(incoming).request())
        if not (waiting := self._waiting.get(digest := key(request))):
            self.misses += 1
            if len(self._missed) < MAX_EXPLAINED_MISSES:
                self._missed[digest] = request
            # With this status most clients do not try again.
            return await client.refuse(400, "the recording has no reply to this request.")
        call = read_call(self._snapshot, self._recording, waiting.popleft())
        self.unused.discard(call.number)
        self.served += 1
        return await _serve(call.reply or WireReply(None), client)

    def explained_misses(self) -> Iterator[Miss]:
        """The first few. Of calls that are equally near, one that was not made is preferred."""
        for request in self._missed.values():
            sent, nearest = words(request), None
            for call in read_calls(self._snapshot, self._recording):
                recorded = _request_of(call)
                distance = len(sent ^ words(recorded)), call.number not in self.unused
                if nearest is None or distance < nearest[0]:
                    nearest = distance, call.number, recorded
            if nearest:
                yield Miss(nearest[1], list(differences(nearest[2], request)))


def turns_in(query: Query, logs: Sequence[Run]) -> dict[int, Turn]:
    """By its number, each call's turn, where the logs give the order of their datasets."""
    turns: dict[int, Turn] = {}
    for log in logs:
        ties, episodes = read_ties(query.snapshot, log).values(), query.episodes(log)
        first = min((call for tie in ties for call in calls_of(tie)), default=0)
        for tie in ties:
            if tie.place is not None:
                plan, end = episodes[tie.episode].plan, episodes[tie.episode].end
                failed = end is None or end.outcome not in GRADABLE
                turn = Turn((first, plan.repeat, tie.place), failed)
                turns |= dict.fromkeys(calls_of(tie), turn)
    return turns


def _rank(call: RecordedCall, turn: Turn | None) -> tuple[bool, bool, tuple[int, ...]]:
    """Failures come last, so that none is retried, unless one is how an episode ended."""
    later = not call.succeeded and not (turn and turn.failed)
    return later, turn is None, turn.order if turn else ()


def _request_of(call: RecordedCall) -> Request:
    if call.absent or call.request is None:
        raise unreadable(call.absent or "withheld", f"The text of call-{call.number + 1}")
    return normalised(call.request)


async def _serve(reply: WireReply, client: Client) -> None:
    """Gives the command what it got then. A cut reply that ended cleanly would pass for whole."""
    if reply.ending == "too_large" and not reply.body:
        await client.refuse(502 if reply.status else 413, "the recorded call was too large.")
    elif reply.status is None:
        await client.refuse(502, "the recorded call got no reply.", retry=True)
    else:
        kept = ((name, reply.headers.get(name, "").strip()) for name in _SERVED_HEADERS)
        headers = [(n.encode(), v.encode()) for n, v in kept if v and v.isprintable()]
        await client.start(reply.status, headers)
        await client.write(reply.body, last=reply.ending == "whole")
