"""Calling models: `encode` a request, send it once through a `ModelClient`, `decode` the reply.

Only the middle step touches the world, so a recorded `RawResponse` always gives the same `Reply`.
"""

from evalledger.runners.providers.codec import decode, decoder, encode
from evalledger.runners.providers.dialects.deployed import shortfall
from evalledger.runners.providers.model import Model, Prices
from evalledger.runners.providers.settings import Paths
from evalledger.runners.providers.transport.client import ModelClient, Send
from evalledger.runners.providers.transport.retries import pause
from evalledger.runners.providers.types import (
    CallContext,
    Outcome,
    RawResponse,
    Reply,
    Request,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
    Usage,
)
