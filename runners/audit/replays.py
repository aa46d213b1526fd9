"""Replaying published runs, each as it stood when it was published."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.format.streams import run_stream
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.query import Query
from evalledger.projections.state.runs import Run
from evalledger.projections.state.ties import recording_of


@dataclass(frozen=True)
class RunReplay:
    """What the replay of one run found, and what it could not check."""

    findings: tuple[Finding, ...] = ()
    episodes: Counter[str] = field(default_factory=Counter)
    unreadable: Mapping[int, str] = field(default_factory=dict)


class Replays:
    """A run is replayed once, unless it gained events between two publications."""

    def __init__(self) -> None:
        self.done: dict[tuple[str, int], RunReplay] = {}

    def of(self, history: Query, run: Run) -> RunReplay:
        """Replays the run in that history, since a later attempt could cover a forged one up."""
        key = run.id, history.snapshot.last_position(run_stream(run.id))
        if key not in self.done:
            self.done[key] = _replay(history, run)
        return self.done[key]


def _replay(history: Query, run: Run) -> RunReplay:
    # The engine is slow to import, and a record without publications does not need it.
    from evalledger.runners.engine.replay import ReplayDiffers, replay

    try:
        found = replay(history, run)
        # The check `wire` compares a log with texts that must follow from the raw exchanges.
        if recording := recording_of(history.snapshot, run):
            replay(history, recording)
    except CheckFailed as error:
        position = error.position if isinstance(error, ReplayDiffers) else None
        return RunReplay((Finding("fault", str(error), position),))
    slow = tuple(Finding("unrepeated", message) for message in found.unrepeated[:1])
    return RunReplay(slow, found.episodes, found.unreadable)
