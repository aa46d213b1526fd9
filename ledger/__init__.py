"""The record: event types, streams, the store and the Merkle log."""

from evalledger.ledger.errors import (
    BadInput,
    CheckFailed,
    Conflict,
    EvalledgerError,
    Inconclusive,
    Stopped,
    Withheld,
)

__all__ = [
    "BadInput",
    "CheckFailed",
    "Conflict",
    "EvalledgerError",
    "Inconclusive",
    "Stopped",
    "Withheld",
]
