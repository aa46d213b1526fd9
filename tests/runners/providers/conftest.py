import asyncio

import pytest

from evalledger.runners.providers import CallContext, Model, ModelClient, Request, Turn, encode
from support.endpoint import Endpoint

HELLO = Request((Turn("user", "Hello"),))
CUE = CallContext("item", 1, 0, 0, 7)


@pytest.fixture
def call():
    """One try at a model, as a `RawResponse`."""

    def call(model, request=HELLO, call_context=CUE, name="north", others=()):
        async def main():
            board = ModelClient({name: model, **dict(others)}, concurrency=1)
            async with board, board.slot(name) as send:
                return await send(encode(name, model, request), call_context)

        return asyncio.run(main())

    return call


@pytest.fixture
def exchange(call):
    """One try over HTTP at a server that gives `response`: what came back, and what it got."""

    def exchange(response, request=HELLO, url="http://{}/v1", others=(), **settings):
        with Endpoint(lambda _: response) as endpoint:
            base_url = url.format(f"127.0.0.1:{endpoint.port}")
            model = Model(model="north-1", base_url=base_url, **{"api": "openai-chat"} | settings)
            raw = call(model, request, others=others)
        (received,) = endpoint.requests
        return raw, received

    return exchange
