import asyncio
import itertools
import threading
import time

import pytest

from evalledger.runners.providers import CallContext, Model, ModelClient
from support.endpoint import Endpoint

CUE = CallContext("item", 1, 0, 0, 7)


def board_for(endpoint, rates, **limits):
    models = {
        name: Model(api="openai-chat", model=name, base_url=endpoint.url, requests_per_minute=rate)
        for name, rate in rates.items()
    }
    return ModelClient(models, **limits)


async def ask(board, name, ready=None):
    async with board.slot(name) as send:
        if ready:
            await ready.wait()
        await send(b'{"model":"%b"}' % name.encode(), CUE)


def test_every_slot_is_used_and_no_more_and_connections_are_kept():
    together = threading.Barrier(4, timeout=10)

    async def main(endpoint):
        async with board_for(endpoint, {"a": None, "b": None}, concurrency=4) as board:
            await asyncio.gather(*(ask(board, name) for name in "ab" * 10))

    with Endpoint(lambda _: str(together.wait())) as endpoint:
        asyncio.run(main(endpoint))
    assert len(endpoint.requests) == 20
    assert len({request.port for request in endpoint.requests}) == 4


@pytest.mark.parametrize(("own", "overall", "names"), [(1200, None, "aaaa"), (None, 1200, "abab")])
def test_sends_are_spaced_even_when_callers_bunch_up(own, overall, names):
    async def main(endpoint):
        board = board_for(
            endpoint, {"a": own, "b": own}, concurrency=4, requests_per_minute=overall
        )
        ready = asyncio.Barrier(5)
        async with board:
            calls = asyncio.gather(*(ask(board, name, ready) for name in names))
            await asyncio.sleep(0.3)
            start = time.monotonic()
            await asyncio.gather(ready.wait(), calls)
        return start

    with Endpoint(lambda _: "Hi") as endpoint:
        start = asyncio.run(main(endpoint))
    arrivals = sorted(request.time - start for request in endpoint.requests)
    assert len(arrivals) == 4
    assert all(seconds >= due for seconds, due in zip(arrivals, itertools.count(0, 0.05)))


def test_a_model_that_waits_for_its_rate_holds_no_slot_and_can_be_cancelled():
    async def main(endpoint):
        rates = {"slow": 0.1, "fast": None}
        board = board_for(endpoint, rates, concurrency=1, requests_per_minute=60_000)
        async with board, asyncio.timeout(10):
            await ask(board, "slow")
            slow = [asyncio.create_task(ask(board, "slow")) for _ in range(3)]
            await asyncio.gather(*(ask(board, "fast") for _ in range(5)))
            for task in slow:
                task.cancel()
            await ask(board, "fast")

    with Endpoint(lambda _: "Hi") as endpoint:
        asyncio.run(main(endpoint))
    assert sorted(request.model for request in endpoint.requests) == ["fast"] * 6 + ["slow"]


def test_a_slot_works_again_after_its_call_is_cancelled():
    arrived, done = threading.Event(), threading.Event()

    def handler(request):
        if request.model == "stuck":
            arrived.set()
            done.wait(10)
        return "Hi"

    async def main(endpoint):
        async with board_for(endpoint, {"stuck": None, "a": None}, concurrency=1) as board:
            task = asyncio.create_task(ask(board, "stuck"))
            await asyncio.to_thread(arrived.wait, 10)
            task.cancel()
            await asyncio.wait_for(ask(board, "a"), 5)

    with Endpoint(handler) as endpoint:
        asyncio.run(main(endpoint))
        done.set()
    assert [request.model for request in endpoint.requests] == ["stuck", "a"]


def test_slots_that_are_freed_together_are_taken_together(endpoint):
    """Calls that start in one turn of the event loop share one commit."""
    inside = []

    async def hold(board, until):
        async with board.slot("a"):
            inside.append(until)
            await until.wait()

    async def main():
        board, first = board_for(endpoint, {"a": None}, concurrency=20), asyncio.Event()
        for until in [first] * 20 + [asyncio.Event()] * 20:
            tasks.append(asyncio.create_task(hold(board, until)))
        await asyncio.sleep(0)
        assert len(inside) == 20
        first.set()
        for _ in range(3):
            await asyncio.sleep(0)
        assert len(inside) == 40

    tasks = []
    asyncio.run(main())


def test_a_refusal_holds_back_a_call_that_was_waiting_for_a_slot(endpoint):
    async def main():
        async with board_for(endpoint, {"a": None, "b": None}, concurrency=1) as board:
            async with board.slot("a"):
                held, other = (asyncio.create_task(ask(board, name)) for name in "ab")
                await asyncio.sleep(0)
                board.throttles["a"].refused(time.monotonic(), 60)
            await asyncio.wait_for(other, 10)
            assert not held.done()
            held.cancel()

    endpoint.handler = lambda _: "Hi"
    asyncio.run(main())
    assert [request.model for request in endpoint.requests] == ["b"]
