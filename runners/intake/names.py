"""Naming a source's text by its edition, as in `prompt#2` or `item#7`.

The text is the content of a definition, which can be withheld or erased. The same text has the
same name in every import into one ledger, so runs still pair up.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from evalledger.ledger.events import Event, ItemDefined, NameDefined
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream
from evalledger.runners.intake.source import Scores, SourceEpisode, SourceRun
from evalledger.runners.writer.definitions import text_key
from evalledger.runners.writer.stand_ins import STAND_IN, spelled_out, without_credentials

Rename = Callable[[str], str]

_NAMES = ("battery", "version", "subject", "label", "model", "harness")


class Editions:
    """One stream's definitions, which are named by their place in it. The caller commits it."""

    def __init__(self, stream: Stream, piece: str) -> None:
        self.stream, self._piece = stream, piece
        self._known = {
            text_key(value): entry.seq
            for entry in stream.entries
            if (value := stream.read(entry, piece)) is not None
        }

    def any_erased(self, editions: Collection[int]) -> bool:
        """Whether the text of any of these editions is gone."""
        return not set(self._known.values()).issuperset(editions)

    def of(self, value: Any, event: Callable[[int], Event], *, erased: bool = False) -> int:
        """Find or add a value's edition. A new one that is `erased` gets no content."""
        if (key := text_key(value)) not in self._known:
            content = {} if erased else {self._piece: Content.of(value)}
            self._known[key] = self.stream.record(event(self.stream.version + 1), **content).seq
        return self._known[key]


def stand_ins_of(source: SourceRun) -> list[str]:
    """List the stand-ins in a run's names, in a fixed order. Its items are named apart."""
    found: dict[str, None] = {}

    def collect(name: str) -> str:
        found.update(dict.fromkeys(each[0] for each in STAND_IN.finditer(name)))
        return name

    for _ in _renamed(source, collect).episodes():
        pass
    return list(found)


def define(stand_in: str, editions: Editions) -> int:
    """Find or add the edition of a stand-in's text."""
    ((kind, text, digest),) = STAND_IN.findall(stand_in)
    value = {"kind": kind, "text": text, "digest": digest}
    return editions.of(value, lambda edition: NameDefined(name=f"{kind}#{edition}"))


def with_names(source: SourceRun, editions: Mapping[str, int]) -> SourceRun:
    """Replace each stand-in in the run's names with its edition."""

    def numbered(found: re.Match[str]) -> str:
        return f"{found[1]}#{editions[found[0]]}"

    return replace(
        _renamed(source, partial(STAND_IN.sub, numbered)), names=tuple(editions.values())
    )


def with_safe_addresses(source: SourceRun) -> SourceRun:
    """Take credentials out of any address in the run's names."""
    return replace(source, **_own_names(source, without_credentials))


def _own_names(source: SourceRun, rename: Rename) -> dict[str, Any]:
    return {field: rename(name) for field in _NAMES if (name := getattr(source, field))}


def _renamed(source: SourceRun, rename: Rename) -> SourceRun:
    def graders(given: Mapping[str, Scores]) -> dict[str, Scores]:
        return {rename(g): {rename(m): v for m, v in scores.items()} for g, scores in given.items()}

    def episodes() -> Iterator[SourceEpisode]:
        for each in source.episodes():
            domain = each.domain and rename(each.domain)
            grades, checks = graders(each.grades), graders(each.checks)
            details = {
                key._replace(name=rename(key.name)) if key.kind == "explanation" else key: value
                for key, value in each.details.items()
            }
            yield each._replace(domain=domain, grades=grades, checks=checks, details=details)

    return replace(
        source,
        **_own_names(source, rename),
        metrics=tuple(map(rename, source.metrics)),
        lower_is_better=tuple(map(rename, source.lower_is_better)),
        judges=tuple(map(rename, source.judges)),
        reserve=tuple(map(rename, source.reserve)),
        claims=tuple(
            c.model_copy(update={"metric": rename(c.metric), "statistic": rename(c.statistic)})
            for c in source.claims
        ),
        episodes=episodes,
    )


def define_items(source: SourceRun, editions: Editions, erased: Collection[str]) -> dict[str, int]:
    """The edition of each item that is known by its text. `erased` ids keep none of it."""
    found = {}
    for episode in source.episodes():
        if episode.known_by_text and episode.item not in found:
            id = spelled_out(episode.item)
            value = {"imported": episode.definition or {"id": id}}
            found[episode.item] = editions.of(
                value, lambda edition: ItemDefined(item=item_name(edition)), erased=id in erased
            )
    return found


def item_name(edition: int) -> str:
    """The id of an item that is known only by its text."""
    return f"item#{edition}"


def with_items(source: SourceRun, editions: Mapping[str, int]) -> SourceRun:
    """Give these items the ids of their editions."""

    def episodes() -> Iterator[SourceEpisode]:
        for episode in source.episodes():
            edition = editions.get(episode.item)
            yield episode._replace(item=item_name(edition), edition=edition) if edition else episode

    return replace(source, episodes=episodes)
