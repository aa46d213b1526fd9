"""Sending requests to models, within the limits on concurrency and request rate."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from evalledger.ledger.errors import BadInput
from evalledger.runners.providers.model import Model
from evalledger.runners.providers.transport.command import program_for, run
from evalledger.runners.providers.transport.http import HttpTransport
from evalledger.runners.providers.transport.redaction import Redactor
from evalledger.runners.providers.transport.routes import route_to
from evalledger.runners.providers.transport.scripted import read_script, scripted_response
from evalledger.runners.providers.transport.throttle import Throttle
from evalledger.runners.providers.types import CallContext, RawResponse
from evalledger.runners.providers.variables import params_for

Send = Callable[[bytes, CallContext], Awaitable[RawResponse]]


@dataclass(slots=True)
class _RateLimit:
    """One limit on rate. Time not used is not saved up, so there are no bursts."""

    gap_seconds: float
    next_slot: float = -math.inf
    next_send: float = -math.inf
    queue: asyncio.Lock = field(default_factory=asyncio.Lock)


def _limits(requests_per_minute: float | None) -> tuple[_RateLimit, ...]:
    return () if requests_per_minute is None else (_RateLimit(60 / requests_per_minute),)


class ModelClient:
    """Sends requests to models. It finds keys when made, and connects only when needed."""

    def __init__(
        self,
        models: Mapping[str, Model],
        *,
        concurrency: int,
        requests_per_minute: float | None = None,
    ) -> None:
        if concurrency < 1 or not (requests_per_minute is None or requests_per_minute > 0):
            raise BadInput("`concurrency` and `requests_per_minute` must be above 0.")
        self._models = dict(models)
        paths = dict.fromkeys(model.script for model in models.values() if model.script)
        self._scripts = {path: read_script(path) for path in paths}
        self._programs = {
            name: program_for(name, model) for name, model in models.items() if model.command
        }
        self._routes = {
            name: route_to(name, model)
            for name, model in models.items()
            if not (model.script or model.command)
        }
        self._params = {
            name: params_for(name, {} if model.script else model.params)
            for name, model in models.items()
        }
        routes, params = self._routes.values(), self._params.values()
        self._redactor = Redactor(
            [secret for route in routes for secret in route.secrets]
            + [secret for each in params for secret in each.secrets]
            + [secret for program in self._programs.values() for secret in program.secrets],
            [value for route in routes for value in route.doubtful]
            + [value for each in params for value in each.doubtful],
        )
        self.throttles = {name: Throttle(name) for name in models}
        self._http = HttpTransport(routes, concurrency)
        self._slots = asyncio.Semaphore(concurrency)
        overall = _limits(requests_per_minute)
        self._limits = {
            name: _limits(model.requests_per_minute) + overall for name, model in models.items()
        }

    async def __aenter__(self) -> Self:
        if self._routes:
            await self._http.warm()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    @asynccontextmanager
    async def slot(self, name: str) -> AsyncIterator[Send]:
        """Wait for a turn to call a model. The function that it gives makes one try."""
        if not await self._slot_unless_paced(name):
            await self._slot_in_turn(name)
        try:
            yield partial(self._send, name)
        finally:
            self._slots.release()

    async def _slot_unless_paced(self, name: str) -> bool:
        """A queue lets one call by in each turn of the event loop, too few to share a commit."""
        throttle = self.throttles[name]
        if self._limits[name] or throttle.is_pacing:
            return False
        await self._slots.acquire()
        if throttle.is_pacing:  # A refusal came during the wait.
            self._slots.release()
            return False
        return True

    async def _slot_in_turn(self, name: str) -> None:
        limits, throttle = self._limits[name], self.throttles[name]
        # The model's own queue comes first and the slot last, so a slow model holds up no other.
        async with AsyncExitStack() as queues:
            await queues.enter_async_context(throttle.queue)
            await throttle.turn()
            for limit in limits:
                await queues.enter_async_context(limit.queue)
                await asyncio.sleep(limit.next_slot - time.monotonic())
            await self._slots.acquire()
            for limit in limits:
                limit.next_slot = time.monotonic() + limit.gap_seconds

    async def _send(self, name: str, body: bytes, call_context: CallContext) -> RawResponse:
        # Callers do work of their own after getting a slot, which can bunch them up again.
        if limits := self._limits[name]:
            while (early := max(limit.next_send for limit in limits) - time.monotonic()) > 0:
                await asyncio.sleep(early)
            for limit in limits:
                limit.next_send = time.monotonic() + limit.gap_seconds
        model, filled = self._models[name], self._params[name].fill(body)
        if model.script:
            await asyncio.sleep(0)  # Like any call, let other tasks and Ctrl-C through.
            raw = scripted_response(self._scripts[model.script], name, body, call_context)
        elif model.command:
            raw = await run(self._programs[name], filled)
        else:
            raw = await self._http.send(self._routes[name], filled)
        return self._redactor.clean(model.api, raw, model.response, body)
