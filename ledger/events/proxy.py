"""A call that passed through the recording proxy, as it was on the wire.

Each call has an episode's stream to itself. The stream's other events are derived from these two.
"""

from typing import Literal

from pydantic import Field

from evalledger.ledger.events.base import Event, Name

# The kind of source of a run that the proxy records while it happens.
PROXY = "proxy"
# The subject's name in a recording's plan, where the first call names no model.
UNKNOWN_SUBJECT = "unknown"

# `cut`: the upstream broke off. `client_left`: the command hung up before the reply's end.
# `too_large`: a body was over the limit. `no_reply`: nothing came back.
Ending = Literal["whole", "cut", "client_left", "too_large", "no_reply"]


class ProxyRequested(Event):
    """A request, before it went up. Content: `sent` (shared), without credentials.

    It holds `origin`, `method`, `path`, `query`, `headers` and `body`.
    """

    TYPE = "proxy.requested"
    SINCE = 2
    upstream: Name = Field(description="Which of the proxy's addresses was called.")
    api: Name | None = Field(None, description="Absent where the path is of no known API.")
    model: Name | None = Field(None, description="The model that was asked for.")


class ProxyReplied(Event):
    """How the call ended. Content: `received` (shared), which holds `headers` and `body`."""

    TYPE = "proxy.replied"
    SINCE = 2
    ending: Ending
    status: int | None = None
    redacted: bool | None = Field(None, description="Set where the reply repeated a credential.")
