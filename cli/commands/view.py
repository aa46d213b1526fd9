import gc
import os
import secrets
import socket
from contextlib import suppress
from typing import Annotated

import uvicorn
from typer import Option

from evalledger.cli.options import (
    DEFAULT_LEDGER,
    CheckpointsOption,
    KeyOption,
    LedgerOption,
    WitnessKeysOption,
)
from evalledger.cli.terminal.output import out, say
from evalledger.cli.verification import Held
from evalledger.cli.viewer.site import site
from evalledger.cli.viewer.source import open_source
from evalledger.ledger.errors import BadInput

HOST = "127.0.0.1"


def view(
    ledger: LedgerOption = DEFAULT_LEDGER,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8642,
    checkpoint: CheckpointsOption = None,
    key: KeyOption = None,
    witness: WitnessKeysOption = None,
) -> None:
    """Follow any figure to its evidence, in a browser. It only reads."""
    held, token = Held.read(checkpoint, key, witness), secrets.token_hex(24)
    with (
        _listen(port) as listener,
        open_source(ledger, held) as source,
        suppress(KeyboardInterrupt),
    ):
        config = uvicorn.Config(
            site(source, token),
            log_level="warning",
            lifespan="off",
            http="h11",  # Not whichever is installed: this one limits the size of headers.
            ws="none",
            proxy_headers=False,
        )
        # Reading a plan makes many objects, and each collection would walk every module too.
        gc.freeze()
        out(f"http://{HOST}:{listener.getsockname()[1]}/?token={token}")
        say("Ctrl-C stops the viewer.")
        uvicorn.Server(config).run([listener])


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise BadInput(f"Port {port}: {cause}. Name another with --port, or 0 for any.") from None
    # Otherwise each response's body waits for its head to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
