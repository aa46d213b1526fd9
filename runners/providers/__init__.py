"""Calling models: `encode` a request, send it once over a `Switchboard` line, `decode` the reply.

Only the middle step touches the world, so a recorded `Raw` always gives the same `Reply`.
"""

from evalledger.runners.providers.apis import decode, decoder, encode
from evalledger.runners.providers.calls import (
    Cue,
    Outcome,
    Raw,
    Reply,
    Request,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
    Usage,
)
from evalledger.runners.providers.deployed import Paths, shortfall
from evalledger.runners.providers.model import Model, Prices
from evalledger.runners.providers.retries import pause
from evalledger.runners.providers.switchboard import Send, Switchboard

__all__ = [
    "Cue",
    "Model",
    "Outcome",
    "Paths",
    "Prices",
    "Raw",
    "Reply",
    "Request",
    "Send",
    "Switchboard",
    "Tool",
    "ToolCall",
    "ToolResult",
    "Turn",
    "Usage",
    "decode",
    "decoder",
    "encode",
    "pause",
    "shortfall",
]
