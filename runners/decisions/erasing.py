"""Destroying episodes' text. Their events stay, so every figure and every proof still holds."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput, Stopped
from evalledger.ledger.events import ContentErased, EpisodeFinished, PromptSent
from evalledger.ledger.snapshot import open_snapshot
from evalledger.ledger.streams import Stream, episode_stream
from evalledger.projections.episodes import read_plan
from evalledger.projections.reading import Reading, Selection, no_episode
from evalledger.runners.decisions.deciding import Decision


class Target(NamedTuple):
    run: str
    number: int
    repeat: int
    # Whether the battery holds the item's own text, which episodes share.
    defined: bool


@dataclass(frozen=True)
class Erasure:
    erased: Sequence[Target]
    # Those that were erased before, and have gained no text since.
    already: Sequence[Target]
    # False when a reader kept old pages alive.
    scrubbed: bool


def erase(
    location: str | os.PathLike[str],
    selection: Selection,
    item: str,
    repeat: int | None,
    decision: Decision,
) -> Erasure:
    with open_snapshot(location) as snapshot:
        targets = _find(Reading(snapshot, selection), item, repeat)
    with closing(Ledger(location)) as ledger:
        streams = {t: ledger.stream(episode_stream(t.run, t.number)) for t in targets}
        erased = [target for target in targets if _has_text(streams[target])]
        already = [t for t in targets if t not in erased and any(streams[t].of(ContentErased))]
        if not erased and not already:
            raise BadInput(f"The selected episodes of {item!r} hold no text, so none was erased.")
        for target in erased:
            _settle(streams[target])
            streams[target].record(ContentErased(author=decision.author), reason=decision.content)
        ledger.commit(*streams.values())
        try:
            return Erasure(erased, already, ledger.database.scrub())
        except Stopped as stop:
            raise Stopped(
                f"{stop}\nThe erasure is recorded, but the text is still in the file's old pages. "
                "Rewriting the file needs up to twice its size in free space. Repeat this "
                "command, which then only scrubs."
            ) from stop


def _find(reading: Reading, item: str, repeat: int | None) -> list[Target]:
    """From the plans alone: an unfinished import is in no table, but its text is on disk."""
    found, known = [], set()
    for run in reading.runs:
        for number, plan in enumerate(read_plan(reading.snapshot, run.id)):
            known.add(plan.item)
            if plan.item == item and repeat in (None, plan.repeat):
                found.append(Target(run.id, number, plan.repeat, plan.edition is not None))
    if not found:
        raise no_episode(item, repeat, known)
    return found


def _has_text(stream: Stream) -> bool:
    since = max((entry.seq for entry in stream.of(ContentErased)), default=0)
    return any(entry.private for entry in stream.entries[since:])


def _settle(stream: Stream) -> None:
    """Without its text an episode cannot be resumed, so it ends here."""
    if not any(stream.of(EpisodeFinished)):
        attempt = max((entry.event.call.attempt for entry in stream.of(PromptSent)), default=1)
        stream.record(EpisodeFinished(attempt=attempt, outcome="unknown"))
