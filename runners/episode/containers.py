"""The container engine, for use from the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TypeVar

from evalledger.ledger.errors import BadInput
from evalledger.runners.items.agent import Sandbox
from evalledger.sandbox import Box, Engine, EngineFailure, Unavailable

T = TypeVar("T")


class Containers:
    """Starts containers, and runs the engine's blocking calls in threads."""

    def __init__(
        self, engine: Engine, threads: ThreadPoolExecutor, specs: Iterable[Sandbox]
    ) -> None:
        self._engine, self._threads = engine, threads
        # Resolved once, so that a tag which moves during the run cannot change the image.
        self.digests = {spec.image: self._resolve(spec.image) for spec in set(specs)}

    def _resolve(self, images: tuple[str, ...]) -> str:
        missing = []
        for image in images:
            try:
                return self._engine.resolve(image)
            except Unavailable as error:
                missing.append(error)
        raise missing[0]

    async def call(self, action: Callable[..., T], *arguments: object) -> T:
        """Runs a blocking call in a thread."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, action, *arguments)

    @asynccontextmanager
    async def open(self, spec: Sandbox) -> AsyncIterator[Box]:
        """Yields a fresh container, and removes it afterwards."""
        box = await self.call(self._engine.start, self.digests[spec.image], spec.limits)
        try:
            yield box
        except Exception:
            with suppress(EngineFailure):
                await self.call(box.remove)
            raise
        # After a cancellation, `connected` removes it.
        await self.call(box.remove)


@contextmanager
def connected(specs: Iterable[Sandbox], concurrency: int) -> Iterator[Containers | None]:
    """Connects to the engine, or yields None if none is needed. The host never stands in."""
    if not (specs := list(specs)):
        yield None
        return
    with ThreadPoolExecutor(concurrency) as threads:
        try:
            engine = Engine()
            try:
                engine.sweep()
                yield Containers(engine, threads, specs)
            finally:
                engine.close()
        except (Unavailable, EngineFailure) as error:
            raise BadInput(str(error)) from error
