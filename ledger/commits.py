"""Shared commits: concurrent episodes wait for one write to disk, not one each."""

import asyncio

from evalledger.ledger.application import Ledger
from evalledger.ledger.format.streams import Stream

# How long a commit waits for company. Most of a commit's cost does not depend on its size.
GATHER_SECONDS = 0.002


class SharedCommits:
    """Gathers the streams that want to be saved at about the same time into one commit."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._streams: dict[str, Stream] = {}
        self._waiting: list[asyncio.Future[None]] = []
        self._failure: Exception | None = None

    async def durable(self, stream: Stream) -> None:
        """Returns once everything that the stream has recorded is on disk."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_later(GATHER_SECONDS, self.flush)
        self._streams[stream.id] = stream
        self._waiting.append(waiter := loop.create_future())
        await waiter

    def flush(self) -> None:
        """Commits the waiting streams, and wakes whoever waits for them."""
        streams, waiting = self._streams, self._waiting
        self._streams, self._waiting = {}, []
        # After a failed commit, anything later would leave a gap in its stream.
        if self._failure is None:
            try:
                # On the loop itself: a thread would spend longer waiting for the GIL than on disk.
                self._ledger.commit(*streams.values())
            except Exception as error:
                self._failure = error
        for waiter in waiting:
            if waiter.cancelled():
                continue
            if self._failure is None:
                waiter.set_result(None)
            else:
                waiter.set_exception(self._failure)
