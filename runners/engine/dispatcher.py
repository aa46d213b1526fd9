"""Sending calls for real: every try durable, retries, the spend limit, and when to stop."""

import asyncio
from collections import Counter
from functools import partial
from typing import NamedTuple

from evalledger.ledger.application import Ledger, SharedCommits
from evalledger.ledger.errors import EvalledgerError
from evalledger.ledger.format.streams import Stream, locate
from evalledger.runners.engine.limits import RunConfig, Spending
from evalledger.runners.engine.unusable import Watch
from evalledger.runners.engine.witness import Cosigner
from evalledger.runners.episode.calls import PendingCall
from evalledger.runners.episode.containers import Containers
from evalledger.runners.providers import Model, ModelClient, Reply, Send, pause
from evalledger.runners.providers.transport.retries import is_rate_limit

# One call that keeps failing is that item's misfortune. This many in a row is an outage.
OUTAGE_CALLS = 50
# How often one call is refused straight after another was accepted, before that counts against its
# `retries`. A refusal amid other refusals says nothing of the call.
MAX_WAITS = 30
_LASTING_LIMIT = (
    "(No request was accepted for two minutes, so a quota may be spent: "
    "add to it, or wait until it renews.)"
)


class StopReason(NamedTuple):
    """Why a command stopped before its work was done."""

    cause: str
    message: str

    def describe(self, spent: float | None) -> str:
        """Returns the message with the spend, which is known once all calls have ended."""
        return self.message if spent is None else f"{self.message} Spent so far: {spent:.6g}."


INTERRUPTED = StopReason("interrupted", "Interrupted.")


class Dispatcher:
    """The live `Runtime`: sends calls, retries them, and stops at a limit or an outage."""

    def __init__(
        self,
        ledger: Ledger,
        client: ModelClient,
        commits: SharedCommits,
        config: RunConfig,
        spending: Spending,
        containers: Containers | None,
    ) -> None:
        self._client, self._commits, self._models = client, commits, config.models
        self._max_cost, self._spent_in_all = config.max_cost, partial(spending.total, ledger)
        # Seeded by the log's length, so that a repeated command tries other episodes.
        self.watch = Watch(ledger, partial(self.stop, "unusable"), seed=spending.position)
        self.containers, self.task, self.scorers = containers, config.task, config.scorers
        self.cosigner = Cosigner(config.witness, ledger) if config.witness else None
        self.spent = 0.0
        self._failures: Counter[str] = Counter()
        self._in_flight = 0
        self.calls = 0
        self.halt: StopReason | None = None
        # Set once the run is halted and every reply that was paid for is on record.
        self.drained = asyncio.Event()

    async def durable(self, stream: Stream) -> None:
        await self._commits.durable(stream)

    async def send(self, call: PendingCall) -> Reply:
        reply = await self._until_final(call)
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

    async def _until_final(self, call: PendingCall) -> Reply:
        model, throttle = self._models[call.name], self._client.throttles[call.name]
        tries = waits = 0
        while True:
            async with self._client.slot(call.name) as send:
                if self._max_cost is not None and self._spent_in_all() >= self._max_cost:
                    self.stop(
                        "spend", f"`max_cost` of {self._max_cost:g} is reached. Raise it to go on."
                    )
                await self._unless_halted()
                with throttle.request() as sent:
                    reply = await self._try(call, model, send)
            # A script has no clock, so waiting would change nothing.
            if not is_rate_limit(reply) or model.script:
                throttle.accepted()
            elif waits < MAX_WAITS:
                waits += not throttle.is_refusing
                throttle.refused(sent, reply.wait)
                # One request may be refused for ever for its own sake. A second is the quota.
                if throttle.overdue > 1:
                    self.stop("provider", f"{call.name}: {reply.error} {_LASTING_LIMIT}")
                if throttle.overdue or not model.retries:
                    return reply
                continue
            if not reply.retry or tries >= model.retries:
                return reply
            await asyncio.sleep(pause(reply, tries))
            tries += 1

    async def _try(self, call: PendingCall, model: Model, send: Send) -> Reply:
        """The slot is held until the reply is durable, so a crash loses only calls in flight."""
        self._in_flight += 1
        call_context = call.sending()
        await self.durable(call.stream)
        await self._cosigned(call.stream)
        raw = await send(call.body, call_context)
        reply = call.read(raw)
        cost = model.cost(reply.usage)
        call.received(raw, reply, cost)
        self.calls += 1
        self.spent += cost or 0
        if self._max_cost is not None and cost is None and reply.text:
            self.stop("spend", f"{call.name} reports no token usage, which `max_cost` needs.")
        await self.durable(call.stream)
        self._in_flight -= 1
        self._check_drained()
        return reply

    async def _cosigned(self, stream: Stream) -> None:
        """In a witnessed run, holds a recorded prompt back until the witness has cosigned it."""
        if self.cosigner is None:
            return
        try:
            await self.cosigner.cover(locate(stream.id)[0])
        except EvalledgerError as error:
            self._in_flight -= 1
            self.stop("witness", str(error))
            await self._unless_halted()

    def stop(self, cause: str, message: str) -> None:
        """Lets no more calls go out. The first reason given is kept."""
        self.halt = self.halt or StopReason(cause, message)
        self._check_drained()

    def _check_drained(self) -> None:
        if self.halt and not self._in_flight:
            self.drained.set()

    async def _unless_halted(self) -> None:
        if self.halt:
            # The episode stays pending: the runner cancels this once the rest have drained.
            await asyncio.Future()
