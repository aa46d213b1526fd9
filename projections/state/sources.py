"""What the ledger keeps about the files that runs were imported from."""

from collections.abc import Iterator, Mapping
from typing import Any

from evalledger.ledger.format.streams import run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.runs import Run, read_runs

Source = Mapping[str, Any]


def read_sources(snapshot: Snapshot) -> Iterator[tuple[Run, Source]]:
    """Every imported run, replaced or not, with its source: empty if withheld or erased."""
    for run in read_runs(snapshot, replaced=True):
        if run.from_files:
            yield run, snapshot.content(run_stream(run.id), 1, "source") or {}


def hashes(source: Source) -> set[str]:
    """The hashes of all the files that a run was read from."""
    return {each["sha256"] for each in (source, *source.get("with", ())) if "sha256" in each}
