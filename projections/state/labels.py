"""A run's draws and people's labels, as recorded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import Ends, LabelsRecorded, RunFinished, SampleDrawn
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.episodes import read_plan


class Draw(NamedTuple):
    """A recorded draw, with its items in the order in which they were drawn."""

    entry: Entry[SampleDrawn]
    items: Sequence[str]


class GivenLabel(NamedTuple):
    """One label, with who gave it and where it is on record."""

    episode: int
    attempt: int
    value: float
    person: str
    metric: str
    scale: Ends | None
    position: int


@dataclass(frozen=True)
class Labelling:
    """All of a run's draws and labels, the earliest first. The last draw counts."""

    draws: Sequence[Draw] = ()
    labels: Sequence[GivenLabel] = ()

    @property
    def metrics(self) -> set[str]:
        """Those that were drawn for, or labelled."""
        drawn = {metric for draw in self.draws for metric in draw.entry.event.metrics}
        return drawn | {label.metric for label in self.labels}

    @property
    def began(self) -> int | None:
        """The position from which labels may be known. A sheet is filled before it is recorded."""
        draws = (draw.entry.position for draw in self.draws)
        return min((*draws, *(label.position for label in self.labels[:1])), default=None)

    def follows_a_draw(self, label: GivenLabel) -> bool:
        return bool(self.draws) and label.position > self.draws[0].entry.position


def latest_labels(labels: Iterable[GivenLabel]) -> dict[tuple[int, str, str], GivenLabel]:
    """By episode, metric and person, the label that no later one corrects."""
    return {(label.episode, label.metric, label.person): label for label in labels}


def random_order(snapshot: Snapshot, run: str) -> list[str]:
    """A finished run's items, shuffled by the ledger's root hash at the moment that it finished.

    A seed from anywhere else could be tried again on a copy of the ledger until the draw pleased.
    This one gives the same order on every copy, and an auditor derives it too.
    """
    finished = list(snapshot.entries(RunFinished, stream=run_stream(run)))
    if not finished:
        raise CheckFailed(f"Run {run} has a draw, but has not finished.")
    seed = snapshot.as_of(finished[0].position).root()
    items = {episode.item for episode in read_plan(snapshot, run)}
    return sorted(items, key=lambda item: sha256(seed + item.encode()).digest())


def read_labelling(snapshot: Snapshot, run: str) -> Labelling:
    stream = run_stream(run)
    drawn = list(snapshot.entries(SampleDrawn, stream=stream))
    order = random_order(snapshot, run) if drawn else []
    labels = [
        GivenLabel(each.episode, each.attempt, each.value, e.author, e.metric, e.scale, position)
        for entry in snapshot.entries(LabelsRecorded, stream=stream)
        for e, position in [(entry.event, entry.position)]
        for each in e.labels
    ]
    return Labelling([Draw(entry, order[: entry.event.items]) for entry in drawn], labels)
