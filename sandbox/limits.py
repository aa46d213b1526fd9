"""What a command may use, and how it ended."""

import math
from dataclasses import dataclass
from typing import Literal

from evalledger.sandbox.errors import Unavailable

# Docker reads 0 as "no limit", and needs some memory and threads of its own to start a command.
_LEAST = {
    "memory_mb": 32,
    "cpus": 0.01,
    "pids": 16,
    "scratch_mb": 1,
    "seconds": 0.001,
    "output_bytes": 0,
    "file_bytes": 0,
}


@dataclass(frozen=True)
class Limits:
    """What a container and its commands may use.

    `seconds` is per command, `output_bytes` per stream, and `file_bytes` per collected file.
    """

    memory_mb: int = 512
    cpus: float = 1.0
    pids: int = 128
    scratch_mb: int = 64
    seconds: float = 30
    output_bytes: int = 16_384
    file_bytes: int = 1_000_000


@dataclass(frozen=True)
class Result:
    """How a command ended. `exit_code` is None unless the outcome is `exited`."""

    outcome: Literal["exited", "timeout", "out_of_memory"]
    exit_code: int | None
    stdout: bytes
    stderr: bytes
    truncated: bool


def check_limits(limits: Limits) -> None:
    """Raises Unavailable for a limit that Docker would misread or could not start under."""
    for name, least in _LEAST.items():
        if not least <= (value := getattr(limits, name)) < math.inf:
            raise Unavailable(
                f"The sandbox limit {name} is {value}. Set it to a number of at least {least}."
            )
