"""Finding the other runs that could have been published in a run's place."""

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from evalledger.ledger.events import GRADABLE, PROXY, EpisodeFinished, ResponseReceived
from evalledger.ledger.format.streams import run_stream
from evalledger.projections.analyses.findings import serves
from evalledger.projections.query import Query
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.runs import Run, read_runs
from evalledger.projections.state.transcripts import SharedText, is_response
from evalledger.projections.tables.scores import score_row
from evalledger.projections.tables.texts import item_rows


class _Items(NamedTuple):
    ids: set[str]
    # Hashes of their text: as sent, and before any template.
    texts: set[int]
    # How many have a text that is erased or withheld.
    unreadable: int


class Siblings:
    """Runs of the same subject or model on overlapping items, whatever they are called."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self._runs = {run.id: run for run in read_runs(query.snapshot, replaced=True)}
        self._names = cache(self._read_names)
        self._items = lru_cache(maxsize=16)(self._read_items)
        self.scores = cache(self._read_scores)

    def of(self, run: Run, others: list[Run]) -> Iterator[Run]:
        """Which of the others are the run's siblings."""
        alike = {o.id for o in others if o.id != run.recording and self._alike(run, o)}
        yield from (other for other in others if other.id in alike)
        # Otherwise a bad recording could be put out of sight by tying any other log to it.
        unrelated = {other.id for other in others} - alike
        for recording in self._runs.values():
            hidden = recording.superseded and recording.logs and {*recording.logs} <= unrelated
            if hidden and self._alike(run, recording):
                yield recording

    def uncertain(self, run: Run, others: list[Run]) -> Iterator[Run]:
        """The runs of its model with enough unreadable items to be half of this run's."""
        for other in others:
            if other.id == run.recording or not self._same_model(run, other):
                continue
            unreadable = self._items(other.id).unreadable
            if unreadable and 2 * unreadable >= len(self._items(run.id).ids):
                yield other

    def _same_model(self, run: Run, other: Run) -> bool:
        """An alias is the same as each of its dated snapshots, but they are not as each other."""
        return any(
            kind == other_kind and (a == b or (kind == "model" and (serves(a, b) or serves(b, a))))
            for kind, a in self._names(run.id)
            for other_kind, b in self._names(other.id)
        )

    def _alike(self, run: Run, other: Run) -> bool:
        # A recording knows no items, so it is compared with the calls behind a log as well.
        calls = other.plan.imported == PROXY and run.recording
        return any(
            self._same_model(own, other) and self.overlap(own, other)
            for own in (run, *([self._runs[calls]] if calls else []))
        )

    def _read_names(self, id: str) -> frozenset[tuple[str, str]]:
        """Its subject's name, and its model as declared and as served. None if nothing came."""
        snapshot, subject = self._query.snapshot, self._runs[id].subject
        # Votes can stand in only for other votes on one of the same subjects.
        if compared := self._runs[id].plan.compared:
            return frozenset(("compared", _plain(party.name)) for party in compared)
        replies = (e.event for e in snapshot.entries(ResponseReceived, under=run_stream(id)))
        reply = next((r for r in replies if is_response(r) and r.outcome in GRADABLE), None)
        ends = snapshot.entries(EpisodeFinished, under=run_stream(id))
        if reply is None and not any(end.event.outcome in GRADABLE for end in ends):
            return frozenset()
        models = filter(None, (subject.model, reply.served if reply else None))
        without_provider = (("model", _plain(model.rpartition("/")[2])) for model in models)
        return frozenset({("subject", _plain(subject.name)), *without_provider})

    def overlap(self, run: Run, other: Run) -> bool:
        """Whether two runs share a battery or an item."""
        # Every recording's battery is `calls`, unless it was given a name.
        unnamed = run.plan.imported == PROXY and run.plan.battery == "calls"
        if _plain(run.plan.battery) == _plain(other.plan.battery) and not unnamed:
            return True
        (ids, texts, _), (other_ids, other_texts, _) = self._items(run.id), self._items(other.id)
        # Ids such as 1, 2, 3 are common to unrelated batteries, so the text decides if it can.
        return bool(texts & other_texts if texts and other_texts else ids & other_ids)

    def _read_items(self, id: str) -> _Items:
        # A pairwise run's items are those of the runs whose answers it compares.
        id = next((each for each in self._runs[id].plan.sources or () if each in self._runs), id)
        snapshot, run = self._query.snapshot, self._runs[id]
        planned, shared = read_plan(snapshot, id), SharedText(snapshot, run)
        plans, texts, unreadable = {plan.item: plan for plan in planned}, set(), 0
        for row in item_rows(snapshot, run):
            # A run that has not begun has sent nothing.
            written = (shared.item(plans[row["item"]]) or {}).get("turns") or [None]
            unreadable += bool(row["absent"]) and not (row["prompt"] or written[-1])
            fields = json.loads(row["fields"] or "{}")
            longest = max(map(str, fields.values()), key=len, default=None) if fields else None
            asked = row["prompt"] or written[-1], run.plan.prompt is not None and longest
            texts |= {hash(_plain(text)) for text in asked if text}
        return _Items(set(plans), texts, unreadable)

    def _read_scores(self, id: str) -> dict[str, float | None]:
        """A run's score in each of its metrics."""
        scored = self._query.measured(self._runs[id])
        return {metric: score_row(scored, metric)["score"] for metric in scored.context.metrics}


def _plain(text: str) -> str:
    """Without the spaces, letter case and end marks by which one name can pass for another."""
    if not text.isascii():
        # Such as a space of no width, or an accent that is stored apart from its letter.
        composed = unicodedata.normalize("NFKC", text)
        text = "".join(each for each in composed if unicodedata.category(each) != "Cf")
    return re.sub(r"\s+", "", text.casefold()).strip(".,:;!?_-")
