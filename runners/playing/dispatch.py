"""Sending calls for real: every try durable, retries, the spend limit, and when to stop."""

import asyncio
from collections import Counter
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from evalledger.ledger.commits import SharedCommits
from evalledger.ledger.streams import Stream
from evalledger.runners.agents.containers import Containers
from evalledger.runners.playing.calls import Outgoing
from evalledger.runners.playing.outfits import Outfit
from evalledger.runners.providers import Model, Reply, Send, Switchboard, pause

# One call that keeps failing is that item's misfortune. This many in a row is an outage.
OUTAGE_CALLS = 50


class Halt(NamedTuple):
    cause: str
    message: str

    def told(self, spent: float | None) -> str:
        """The spend is known only once the calls that were in flight have ended."""
        return self.message if spent is None else f"{self.message} Spent so far: {spent:.6g}."


INTERRUPTED = Halt("interrupted", "Interrupted.")


class Dispatcher:
    def __init__(
        self,
        board: Switchboard,
        commits: SharedCommits,
        outfit: Outfit,
        spent_in_all: Callable[[], float],
        containers: Containers | None,
    ) -> None:
        self._board, self._commits, self._models = board, commits, outfit.models
        self._max_cost, self._spent_in_all = outfit.max_cost, spent_in_all
        self.containers, self.task = containers, outfit.task
        self.spent = 0.0
        self._failures: Counter[str] = Counter()
        self._in_flight = 0
        self.calls = 0
        self.halt: Halt | None = None
        # Set once the run is halted and every reply that was paid for is on record.
        self.drained = asyncio.Event()

    async def durable(self, stream: Stream) -> None:
        await self._commits.durable(stream)

    async def send(self, call: Outgoing) -> Reply:
        model = self._models[call.name]
        for tries in count():
            async with self._board.line(call.name) as send:
                if self._max_cost is not None and self._spent_in_all() >= self._max_cost:
                    self.stop(
                        "spend", f"`max_cost` of {self._max_cost:g} is reached. Raise it to go on."
                    )
                await self._unless_halted()
                reply = await self._try(call, model, send)
            if not reply.retry or tries >= model.retries:
                break
            await asyncio.sleep(pause(reply, tries))
        # A body that is no completion at all is the endpoint's fault. A bad tool call is not.
        foreign = reply.outcome == "malformed" and not (reply.finish or reply.text)
        failed = reply.retry and (reply.outcome == "error" or foreign)
        self._failures[call.name] = self._failures[call.name] + 1 if failed else 0
        if reply.halt:
            self.stop("provider", f"{call.name}: {reply.halt}")
        elif self._failures[call.name] >= OUTAGE_CALLS:
            self.stop("outage", f"{call.name}: {OUTAGE_CALLS} calls in a row failed. {reply.error}")
        if reply.halt or failed:
            await self._unless_halted()
        return reply

    async def _try(self, call: Outgoing, model: Model, send: Send) -> Reply:
        """The line is held until the reply is durable, so a crash loses only calls in flight."""
        self._in_flight += 1
        cue = call.sending()
        await self.durable(call.stream)
        raw = await send(call.body, cue)
        reply = call.read(raw)
        cost = model.cost(reply.usage)
        call.received(raw, reply, cost)
        self.calls += 1
        self.spent += cost or 0
        if self._max_cost is not None and cost is None and reply.text:
            self.stop("spend", f"{call.name} reports no token usage, which `max_cost` needs.")
        await self.durable(call.stream)
        self._in_flight -= 1
        self._note_drained()
        return reply

    def stop(self, cause: str, message: str) -> None:
        self.halt = self.halt or Halt(cause, message)
        self._note_drained()

    def _note_drained(self) -> None:
        if self.halt and not self._in_flight:
            self.drained.set()

    async def _unless_halted(self) -> None:
        if self.halt:
            # The episode stays pending: the runner cancels this once the rest have drained.
            await asyncio.Future()
