import asyncio

import pytest

from evalledger.runners.providers import Cue, Model, Request, Switchboard, Turn, encode
from support.endpoint import Endpoint

HELLO = Request((Turn("user", "Hello"),))
CUE = Cue("item", 1, 0, 0, 7)


@pytest.fixture
def call():
    """One try at a model, as a `Raw`."""

    def call(model, request=HELLO, cue=CUE, name="north", others=()):
        async def main():
            board = Switchboard({name: model, **dict(others)}, concurrency=1)
            async with board, board.line(name) as send:
                return await send(encode(name, model, request), cue)

        return asyncio.run(main())

    return call


@pytest.fixture
def exchange(call):
    """One try over HTTP at a server that gives `response`: the `Raw`, and what the server got."""

    def exchange(response, request=HELLO, url="http://{}/v1", others=(), **settings):
        with Endpoint(lambda _: response) as endpoint:
            base_url = url.format(f"127.0.0.1:{endpoint.port}")
            model = Model(model="north-1", base_url=base_url, **{"api": "openai-chat"} | settings)
            raw = call(model, request, others=others)
        (received,) = endpoint.requests
        return raw, received

    return exchange
