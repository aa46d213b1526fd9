"""Adding details to episodes that an earlier import recorded without them.

Each episode is compared with its own stream, so an interrupted import leaves the rest to the next.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.ledger.format.streams import Stream, episode_stream
from evalledger.runners.files.text import quote
from evalledger.runners.intake.details import (
    CHOICES,
    TARGET,
    Details,
    record_details,
    recorded_details,
)
from evalledger.runners.intake.source import SourceEpisode, SourceRun

ReadStream = Callable[[str], Stream]

_WORD = re.compile(r"\w{4,}")


@dataclass
class Additions:
    """What a source has beyond the record, in numbers of episodes."""

    # By kind of detail.
    added: Counter[str] = field(default_factory=Counter)
    # Those with a field or an explanation that is on record otherwise. That one stays.
    differing: int = 0
    # Those that go without some details, because of an erasure.
    erased: int = 0


def survey_additions(source: SourceRun, recorded: int, read: ReadStream) -> Additions:
    """Count what the first `recorded` episodes lack, and refuse another target for any."""
    found = Additions()
    for episode, stream in _detailed(source, recorded, read):
        if stream.erasures.whole:
            found.erased += 1
            continue
        known, given = recorded_details(stream), episode.details
        require_same_answers(source.where, episode, known, f"in run {source.id}")
        found.added.update({key.kind for key in given if key not in known})
        found.differing += any(known.get(key, value) != value for key, value in given.items())
    return found


def additions(source: SourceRun, recorded: int, read: ReadStream) -> Iterator[Stream]:
    """Yield each of those episodes that lacks details, with them pending."""
    for episode, stream in _detailed(source, recorded, read):
        if not stream.erasures.whole:
            known = recorded_details(stream)
            require_same_answers(source.where, episode, known, f"in run {source.id}")
            record_details(stream, {k: v for k, v in episode.details.items() if k not in known})
            if stream.pending():
                yield stream


def _detailed(
    source: SourceRun, recorded: int, read: ReadStream
) -> Iterator[tuple[SourceEpisode, Stream]]:
    for number, episode in enumerate(islice(source.episodes(), recorded)):
        if episode.details:
            yield episode, read(episode_stream(source.id, number))


def require_same_answers(where: str, episode: SourceEpisode, other: Details, place: str) -> None:
    """Refuse an episode whose target or choices are not those that it has elsewhere."""
    for key in (TARGET, CHOICES):
        if key in other and (given := episode.details.get(key, other[key])) != other[key]:
            raise BadInput(
                f"{where}: item {quote(episode.item)} has {key} {quote(given)}, but "
                f"{quote(other[key])} {place}. Nothing recorded is changed. To keep both, import "
                "this file on its own, with --set run=NAME."
            )


def merged(first: SourceRun, second: SourceRun) -> SourceRun:
    """One run that two files hold, with the details of both."""

    def pairs() -> Iterator[tuple[SourceEpisode, SourceEpisode]]:
        return zip(first.episodes(), second.episodes(), strict=True)

    for one, other in pairs():
        require_same_answers(second.where, other, one.details, f"in {first.where}")
    return replace(
        first, episodes=lambda: (a._replace(details={**b.details, **a.details}) for a, b in pairs())
    )


def without_erased_text(source: SourceRun, erased: Collection[int]) -> tuple[SourceRun, int]:
    """Leave out other episodes' details that may quote these, and count the episodes that lose any.

    What `erase --text` looked for is not on record. But it is in no transcript that is left, so
    the words that only the erased episodes have stand for it.
    """
    gone: set[str] = set()
    for number, episode in enumerate(source.episodes()):
        gone |= _words(episode.steps) if number in erased else set()
    for number, episode in enumerate(source.episodes()):
        gone -= set() if number in erased else _words(episode.steps)

    def episodes() -> Iterator[SourceEpisode]:
        for number, episode in enumerate(source.episodes()):
            kept = {k: v for k, v in episode.details.items() if gone.isdisjoint(_words(v))}
            yield episode if number in erased else episode._replace(details=kept)

    pairs = zip(source.episodes(), episodes(), strict=True)
    return replace(source, episodes=episodes), sum(a.details != b.details for a, b in pairs)


def _words(value: Any) -> set[str]:
    if isinstance(value, dict):
        value = [*value.values()]
    if isinstance(value, list | tuple):
        return {word for each in value for word in _words(each)}
    return {*_WORD.findall((value if isinstance(value, str) else json.dumps(value)).casefold())}
