"""What people decided about a misread run holds for its corrected reading, episode by episode."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from evalledger.ledger.events import (
    ContentErased,
    EscalationSettled,
    Event,
    MeasurementVoided,
    PiecesErased,
    VoidLifted,
)
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.erasures import REASON
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream, locate, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.analyses.drift.series import key_of
from evalledger.projections.state.episodes import read_plan, read_voids
from evalledger.projections.state.runs import Run

# An item and a repeat: an episode's number differs from one reading to another.
Key = tuple[str, int]
_DECIDED: tuple[type[Event], ...] = EscalationSettled, ContentErased, PiecesErased


class Void(NamedTuple):
    """A void, or the lifting of one, with its episodes named by item and repeat."""

    event: MeasurementVoided | VoidLifted
    reason: Content
    # None for the whole run.
    episodes: Collection[Key] | None
    every_metric: bool


@dataclass
class Decisions:
    """The voids, rulings and erasures to carry over to a corrected run."""

    voids: list[Void] = field(default_factory=list)
    # Rulings and erasures, each with its reason.
    by_episode: dict[Key, list[tuple[Event, Content]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    @property
    def name_episodes(self) -> bool:
        return bool(self.by_episode) or any(void.episodes for void in self.voids)

    @property
    def erased(self) -> set[Key]:
        return {
            key
            for key, decided in self.by_episode.items()
            if any(isinstance(event, ContentErased) for event, _ in decided)
        }

    def renamed(self, items: Mapping[str, str]) -> "Decisions":
        """The same decisions, with these items under their new ids."""

        def moved(key: Key) -> Key:
            return items.get(key[0], key[0]), key[1]

        voids = [
            void if void.episodes is None else void._replace(episodes=[*map(moved, void.episodes)])
            for void in self.voids
        ]
        return Decisions(voids, {moved(key): each for key, each in self.by_episode.items()})

    def record_for_episode(self, stream: Stream, key: Key) -> None:
        """Record an episode's rulings and erasures in its new stream."""
        for event, reason in self.by_episode.get(key, ()):
            if isinstance(event, ContentErased):
                # Deleting it after the commit would leave the text in the file's free pages.
                for entry in stream.entries:
                    sealed = (entry.sealed or {}).items()
                    entry.sealed = {n: piece for n, piece in sealed if n not in entry.private}
            stream.record(event, reason=reason)

    def record_voids(self, stream: Stream, plan: Sequence[Key], metrics: Sequence[str]) -> None:
        """Record the voids in the new run's stream, numbered by its plan."""
        numbers = {key: number for number, key in enumerate(plan)}
        for event, reason, keys, every_metric in self.voids:
            voided = tuple(m for m in metrics if every_metric or m in event.metrics)
            episodes = None if keys is None else tuple(numbers[k] for k in keys if k in numbers)
            if voided and episodes != ():
                moved = event.model_copy(update={"metrics": voided, "episodes": episodes})
                stream.record(moved, reason=reason)


def _wholly_voided(snapshot: Snapshot, run: Run) -> bool:
    voided = dict.fromkeys(run.plan.metrics, False)
    for void in read_voids(snapshot, run.id):
        if void.event.episodes is None:
            voided |= dict.fromkeys(void.event.metrics, isinstance(void.event, MeasurementVoided))
    return all(voided.values())


def decisions_about(snapshot: Snapshot, runs: Sequence[Run]) -> Decisions:
    """Read what people decided about these runs."""
    found = Decisions()

    def reason(entry: Entry[Event], run: Run) -> Content:
        given = snapshot.content(entry.stream, entry.seq, "reason")
        return Content.of(f"As decided for run {run.id}{f': {given}' if given else '.'}", "public")

    standing = [run for run in runs if not _wholly_voided(snapshot, run)]
    for run in runs:
        keys = [(plan.item, plan.repeat) for plan in read_plan(snapshot, run.id)]
        # Where one evaluation was read as several runs, voiding all but one was the cure.
        duplicate = run not in standing and key_of(run) in map(key_of, standing)
        for void in read_voids(snapshot, run.id):
            episodes: list[Key] | None = keys if len(runs) > 1 else None
            if void.event.episodes is not None:
                episodes = [keys[number] for number in void.event.episodes]
            elif duplicate:
                continue
            every_metric = set(run.plan.metrics) <= set(void.event.metrics)
            found.voids.append(Void(void.event, reason(void, run), episodes, every_metric))
        for entry in snapshot.entries(*_DECIDED, under=run_stream(run.id)):
            event, key = entry.event, keys[locate(entry.stream)[1] or 0]
            if isinstance(event, PiecesErased):
                if all(piece.name == REASON for piece in event.pieces):
                    continue
                # The corrected reading may hold that text in any of its pieces.
                event = ContentErased(author=event.author)
            found.by_episode[key].append((event, reason(entry, run)))
    return found
