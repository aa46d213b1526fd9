"""Destroying content. Its events stay, so every figure and every proof still holds."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import Stopped
from evalledger.ledger.events import (
    ContentErased,
    EpisodeFinished,
    ErasedPiece,
    Event,
    PiecesErased,
    PlannedEpisode,
    PromptSent,
)
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream
from evalledger.ledger.open import open_snapshot
from evalledger.runners.decisions.decision import Decision
from evalledger.runners.decisions.erasure_targets import Episode, Targets

# Keeps a leaf far below its limit.
PIECES_PER_EVENT = 10_000


class ErasedEpisode(NamedTuple):
    """An episode whose text an erasure destroys."""

    run: str
    plan: PlannedEpisode
    # Set where it was erased before, and has gained no text since.
    already: bool


class Piece(NamedTuple):
    """One named piece of an event's content that an erasure destroys."""

    entry: Entry[Event]
    name: str
    already: bool


@dataclass
class Erasure:
    """What one command destroys."""

    episodes: list[ErasedEpisode] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    # Events that hold a text that was searched for, and where it cannot be erased.
    permanent: Sequence[Entry[Event]] = ()
    # Whether the battery keeps the own text of an item whose episodes go.
    item_stays: bool = False
    # By stream: how many events it had, and those to add.
    versions: dict[str, int] = field(default_factory=dict)
    endings: dict[str, EpisodeFinished | None] = field(default_factory=dict)


def prepare(location: str | os.PathLike[str], select: Callable[[Targets], None]) -> Erasure:
    """Work out what erasing the targets of `select` would destroy. Nothing is written."""
    with open_snapshot(location) as snapshot:
        select(targets := Targets(snapshot))
        targets.add_copies()
        erasure = Erasure(permanent=targets.permanent)
        for episode in sorted(targets.episodes):
            _prepare_episode(erasure, targets, episode)
        streams = {entry.stream for entry in targets.pieces.values()}
        erasures = {id: snapshot.erasures(id) for id in streams}
        erasure.versions |= {id: sum(1 for _ in snapshot.leaves(stream=id)) for id in streams}
        for (_, name), entry in sorted(targets.pieces.items()):
            erasure.pieces.append(Piece(entry, name, bool(erasures[entry.stream].of(entry, name))))
    return erasure


def _prepare_episode(erasure: Erasure, targets: Targets, episode: Episode) -> None:
    snapshot = targets.snapshot
    stream = Stream(episode.stream, snapshot.entries(stream=episode.stream))
    item, plan = targets.item_of(episode), targets.plan(episode.run)[episode.number]
    item_goes = item is not None and (item.position, "item") in targets.pieces
    # Even one that has not begun: it can never be run without its item.
    stranded = item_goes and not stream.entries and not targets.runs[episode.run].plan.imported
    pieces = ((entry, name) for entry in stream.entries for name in entry.private)
    if stranded or not all(stream.erasures.of(*piece) for piece in pieces):
        erasure.versions[stream.id], erasure.endings[stream.id] = stream.version, _ending(stream)
    elif not stream.erasures.whole:
        return
    erasure.episodes.append(ErasedEpisode(episode.run, plan, stream.id not in erasure.endings))
    if item and not item_goes and not snapshot.erasures(item.stream).of(item, "item"):
        erasure.item_stays = True


def _ending(stream: Stream) -> EpisodeFinished | None:
    """Without its text an episode cannot be resumed, so it ends here."""
    if any(stream.of(EpisodeFinished)):
        return None
    attempt = max((entry.event.call.attempt for entry in stream.of(PromptSent)), default=1)
    return EpisodeFinished(attempt=attempt, outcome="unknown")


def erase(location: str | os.PathLike[str], erasure: Erasure, decision: Decision) -> bool:
    """Destroy the content in one transaction. False if a reader kept the file's old pages alive."""
    with closing(Ledger(location)) as ledger:
        ledger.commit(*_events(erasure, decision))
        try:
            return ledger.database.scrub()
        except Stopped as stop:
            raise Stopped(
                f"{stop}\nThe erasure is recorded, but the text is still in the file's old pages. "
                "Rewriting the file needs up to twice its size in free space. Repeat this "
                "command, which then only scrubs."
            ) from stop


def _events(erasure: Erasure, decision: Decision) -> list[Stream]:
    """Each goes on from where its stream was read, so that a writer in between is a conflict."""
    streams = {id: Stream.after(id, version) for id, version in erasure.versions.items()}
    author, reason = decision.author, decision.content
    for id, ending in erasure.endings.items():
        if ending:
            streams[id].record(ending)
        streams[id].record(ContentErased(author=author), reason=reason)
    named = defaultdict(list)
    for entry, name, already in erasure.pieces:
        if not already:
            named[entry.stream].append(ErasedPiece(seq=entry.seq, name=name))
    for id, pieces in named.items():
        for start in range(0, len(pieces), PIECES_PER_EVENT):
            part = tuple(pieces[start : start + PIECES_PER_EVENT])
            streams[id].record(PiecesErased(author=author, pieces=part), reason=reason)
    return list(streams.values())
