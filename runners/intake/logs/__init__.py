"""The log formats. Each is a module of this package; what none recognises may be a table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from evalledger.runners.intake.batch import Batch
from evalledger.runners.intake.logs import (
    atif,
    inspect,
    lm_eval,
    mini_swe_agent,
    promptfoo,
    tau_bench,
)
from evalledger.runners.intake.source import SourceRun

HEAD_BYTES = 65_536


class Format(Protocol):
    # Recorded with each run, as the kind of its source.
    KIND: str

    def recognises(self, path: Path, head: bytes) -> bool:
        """By content, and cheaply: `head` is the file's first `HEAD_BYTES`."""

    def read(self, path: Path, batch: Batch) -> Iterator[SourceRun]:
        """Called for each recognised file that no earlier call claimed. BadInput refuses it.

        Each run's episodes are read once, in any order, before the next run is asked for.
        """


# The first that recognises a file reads it.
FORMATS: tuple[Format, ...] = (inspect, atif, lm_eval, promptfoo, mini_swe_agent, tau_bench)
