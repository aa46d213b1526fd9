"""Slowing a whole model down while its provider refuses requests for their rate."""

import asyncio
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from evalledger.runners.providers.transport.retries import MAX_WAIT_SECONDS

FIRST_GAP_SECONDS = 0.25
MAX_GAP_SECONDS = 30.0
# Twice the window of a per-minute limit. What outlasts that is a spent quota.
PATIENCE_SECONDS = 120.0
_NOTICE_SECONDS = 60.0
_POLL_SECONDS = 0.1


def now() -> float:
    """Return the event loop's time."""
    return asyncio.get_running_loop().time()


@dataclass(slots=True)
class Throttle:
    """The gap between one model's requests doubles at a refusal, and halves at any other reply."""

    name: str
    queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    # Refusals that came after the patience had run out, since the last request was accepted.
    overdue: int = 0
    _gap: float = 0.0
    _in_flight: int = 0
    _held_until: float = -math.inf
    _last_turn: float = -math.inf
    _last_slowed: float = -math.inf
    _last_notice: float = -math.inf
    _refused_since: float = math.inf

    @property
    def is_refusing(self) -> bool:
        return self._refused_since < math.inf

    @property
    def is_pacing(self) -> bool:
        """Whether a request has to wait for its `turn`."""
        return bool(self._gap) or now() < self._held_until

    async def turn(self) -> None:
        """Wait, holding `queue`, until a request may leave. Any reply can move that time."""
        while (early := max(self._held_until, self._last_turn + self._gap) - now()) > 0:
            await asyncio.sleep(min(early, _POLL_SECONDS))
        self._last_turn = now()

    @contextmanager
    def request(self) -> Iterator[float]:
        """Count a request as in flight, and give the time at which it leaves."""
        self._in_flight += 1
        try:
            yield now()
        finally:
            self._in_flight -= 1

    def accepted(self) -> None:
        """Speed up after a reply that was no rate limit."""
        self._gap = min(self._gap / 2, 1.0) if self._gap > 0.01 else 0.0
        self._refused_since, self.overdue = math.inf, 0

    def refused(self, sent: float, advised: float | None) -> None:
        """Slow down after a rate limit, for at least the seconds `advised`."""
        # Requests that left together are refused together, which is one sign and not many.
        if sent >= self._last_slowed:
            self._gap = min(max(2 * self._gap, FIRST_GAP_SECONDS), MAX_GAP_SECONDS)
            self._last_slowed = now()
        wait = max(self._gap, min(advised or 0, MAX_WAIT_SECONDS))
        self._held_until = max(self._held_until, now() + wait)
        self._refused_since = min(self._refused_since, now())
        # A long request in flight may be all that a limit on concurrency lets through.
        if now() - self._refused_since >= PATIENCE_SECONDS and not self._in_flight:
            self.overdue += 1
        elif now() - self._last_notice >= _NOTICE_SECONDS:
            self._last_notice = now()
            sys.stderr.write(
                f"{self.name} is rate limited (HTTP 429). Slowing down and waiting; "
                "`requests_per_minute` avoids this.\n"
            )
