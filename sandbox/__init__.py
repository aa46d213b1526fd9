"""Disposable containers for code that nobody has vouched for. See docs/reference/sandbox.md.

Calls block. An Engine may be shared between threads; a Box belongs to one thread at a time.
The docker SDK is slow to import, so it is loaded only when an Engine is made.
"""

from evalledger.sandbox.box import Box
from evalledger.sandbox.engine import Engine
from evalledger.sandbox.errors import EngineFailure, Unavailable
from evalledger.sandbox.files import Collected, check_path
from evalledger.sandbox.limits import Limits, Result

__all__ = [
    "Box",
    "Collected",
    "Engine",
    "EngineFailure",
    "Limits",
    "Result",
    "Unavailable",
    "check_path",
]
