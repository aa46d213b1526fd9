"""The log formats. What none recognises may be a table.

A format is a module of this package, whose name is in `_MODULES`:

    KIND = "quiz"

    def recognises(path: Path, head: bytes) -> bool:
        return has_key(head, b"quiz_version")

    def read(path: Path, batch: Batch) -> Iterator[SourceRun]:
        log = load_json(path)
        episodes = [
            SourceEpisode(name(row["id"]), checks={KIND: {"score": float(row["right"])}})
            for row in log["answers"]
        ]
        yield SourceRun(
            kind=KIND,
            where=str(path),
            source=batch.source(path),
            battery=name(log["quiz"]),
            subject=name(log["model"]),
            episodes=lambda: iter(episodes),
        )
"""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from evalledger.runners.intake.batch import Batch
from evalledger.runners.intake.source import SourceRun


class Format(Protocol):
    """What a log format's module provides."""

    # Recorded with each run, as the kind of its source.
    KIND: str

    def recognises(self, path: Path, head: bytes) -> bool:
        """Whether a file is in this format, judged cheaply by its first 64 KiB."""

    def read(self, path: Path, batch: Batch) -> Iterator[SourceRun]:
        """Yield the runs of a recognised file that is not yet claimed, or raise BadInput.

        Each run's episodes are read once, in any order, before the next run is asked for.
        """


# The first that recognises a file reads it.
_MODULES = [
    *("helm", "every_eval_ever", "swe_bench", "opentelemetry"),
    *("inspect", "atif", "lm_eval", "promptfoo", "mini_swe_agent", "tau_bench"),
]
FORMATS = tuple(cast("Format", import_module(f"{__name__}.{module}")) for module in _MODULES)
