"""Noticing a subject that gives no reply that can be graded, or a judge no valid verdict."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import Stopped
from evalledger.ledger.events import (
    GRADABLE,
    EpisodeFinished,
    JudgeFailed,
    JudgeScored,
    ResponseReceived,
    ScorerFailed,
)
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream, locate, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, ScoredRun, Selection
from evalledger.projections.state.episodes import read_plan

T = TypeVar("T")

# Failures in a row, after which the remaining episodes are run in random order.
DOUBT = 3
# Random episodes in a row that must fail too. A model that is blocked or cut off on
# three items in four fails 20 of them with a probability of 0.3%.
LIMIT = 8
LIMIT_BY_ITEM = 20
LIMIT_AFTER_WORKING = 50

# Outcomes that an item can bring about in a model that is set up well.
_BY_ITEM = ("blocked", "truncated", "empty", "error")
_VERDICTS = {
    "invalid": "its reply does not hold the scores that the rubric asks for",
    "slow_pattern": "the search for the `verdict` in its reply ran out of time",
    "outside_scale": "its score is outside the scale of the rules",
    "gates_unread": "its reply does not answer for every turn at the safety gates",
}


class NothingUsable(Stopped):
    """A model gave nothing usable, and no episode is left to continue with."""


class Source(NamedTuple):
    """A subject, or a judge under one edition of a rubric."""

    name: str
    is_judge: bool = False
    rubric: int | None = None


class Failure(NamedTuple):
    """Why a model's reply was of no use."""

    cause: str
    explanation: str
    transient: bool

    def message(self, source: Source, extent: str) -> str:
        """Returns what to tell the user, where `extent` says how often it happened."""
        wanted = "valid verdict" if source.is_judge else "usable reply"
        return (
            f"{source.name} gave no {wanted} {extent}. One was {self.explanation}. "
            "`evalledger show` has the replies, and `run --probe` tries a change with one call."
        )

    @property
    def is_outage(self) -> bool:
        return self.transient and self.cause == "error"


def _failure(stream: Stream, response: Entry[ResponseReceived], cause: str) -> Failure:
    event = response.event
    if cause in _VERDICTS:
        return Failure(cause, f"`{cause}`: {_VERDICTS[cause]}", False)
    finish = f", with the finish reason `{event.finish}`" if event.finish and event.status else ""
    error = (stream.read(response, "reply") or {}).get("error")
    explanation = f"`{cause}`{finish}" + (f": {error.rstrip('.')}" if error else "")
    return Failure(cause, explanation, bool(event.transient))


def results(subject: str, stream: Stream, start: int = 0) -> dict[Source, Failure | None]:
    """Returns how each model fared in an episode, from its entry at `start` on."""
    found: dict[Source, Failure | None] = {}
    last: dict[str | None, Entry[ResponseReceived]] = {}
    for entry in stream.of(ResponseReceived):
        call = entry.event.call
        if entry.seq > start and (call.role == "judge" or call.branch is None):
            last[call.judge] = entry
    if response := last.pop(None, None):
        outcome = response.event.outcome
        found[Source(subject)] = (
            None if outcome in GRADABLE else _failure(stream, response, outcome)
        )
    # A verdict that fails as the one before it did is not recorded again, so all are read.
    verdicts = {
        entry.event.judge: entry.event
        for entry in stream.entries
        if isinstance(entry.event, JudgeScored | JudgeFailed) and entry.event.judge in last
    }
    for judge, verdict in verdicts.items():
        found[Source(judge, True, verdict.rubric)] = (
            _failure(stream, last[judge], verdict.cause)
            if isinstance(verdict, JudgeFailed)
            else None
        )
    return found


def has_worked(snapshot: Snapshot, source: Source, runs: Iterable[str]) -> bool:
    """Whether these runs have anything usable from it, whichever command recorded that."""
    streams = list(map(run_stream, runs))
    if source.is_judge:
        grades = (e.event for run in streams for e in snapshot.entries(JudgeScored, under=run))
        return any((each.judge, each.rubric) == (source.name, source.rubric) for each in grades)
    ends = (e.event for run in streams for e in snapshot.entries(EpisodeFinished, under=run))
    return any(end.outcome in GRADABLE for end in ends)


@dataclass(slots=True)
class _Episode:
    run: str
    is_random: bool
    results: dict[Source, Failure | None] | None = None


class Watch:
    """Stops a command early, once a random sample of episodes shows that a model is of no use."""

    def __init__(self, ledger: Ledger, stop: Callable[[str], None], seed: int) -> None:
        self._ledger, self._stop, self._seed = ledger, stop, seed
        self._begun: deque[_Episode] = deque()
        self._runs: dict[Source, set[str]] = defaultdict(set)
        self._worked: set[Source] = set()
        self._failures: Counter[Source] = Counter()
        self._sample: dict[Source, list[str]] = defaultdict(list)
        self._in_doubt = self._shuffled = False

    def ordered(self, jobs: Iterable[T]) -> Iterator[T]:
        """Yields jobs in order until there is doubt, then shuffled: hard items may come first."""
        queue = iter(jobs)
        for job in queue:
            yield job
            if self._in_doubt:
                break
        rest, self._shuffled = list(queue), True
        random.Random(self._seed).shuffle(rest)
        yield from rest

    @contextmanager
    def episode(self, subject: str, stream: Stream) -> Iterator[None]:
        """Counts an episode's results, in the order of starting, because failures end sooner."""
        episode, start = _Episode(locate(stream.id)[0] or "", self._shuffled), len(stream.entries)
        self._begun.append(episode)
        yield
        episode.results = results(subject, stream, start)
        while self._begun and (ended := self._begun[0].results) is not None:
            episode = self._begun.popleft()
            for source, failure in ended.items():
                self._count(episode, source, failure)

    def _count(self, episode: _Episode, source: Source, failure: Failure | None) -> None:
        self._runs[source].add(episode.run)
        if failure is None:
            self._worked.add(source)
            self._failures[source], self._sample[source] = 0, []
            return
        # The dispatcher counts an outage's calls.
        if failure.is_outage or (failure.cause in _BY_ITEM and source in self._worked):
            return
        self._failures[source] += 1
        self._in_doubt |= self._failures[source] >= DOUBT
        if episode.is_random:
            self._sample[source].append(failure.cause)
        if self._is_enough(source) and source not in self._worked:
            with self._ledger.snapshot() as snapshot:
                if has_worked(snapshot, source, self._runs[source]):
                    self._worked.add(source)
        if self._is_enough(source):
            self._stop(failure.message(source, f"in {self._failures[source]} episodes in a row"))

    def _is_enough(self, source: Source) -> bool:
        causes = self._sample[source]
        if source in self._worked:
            return len(causes) >= LIMIT_AFTER_WORKING
        return len(causes) >= LIMIT_BY_ITEM or sum(c not in _BY_ITEM for c in causes) >= LIMIT


def _require_use(source: Source, failure: Failure | None, episodes: int) -> None:
    """For a model that gave nothing usable in this many episodes."""
    # An error or two that may pass is no reply, and the command already says how to try again.
    if failure and (episodes >= DOUBT or not failure.is_outage):
        kind = Stopped if failure.transient else NothingUsable
        raise kind(failure.message(source, "at all"))


def require_verdicts(snapshot: Snapshot, runs: Sequence[str], after: int = 0) -> None:
    """Raises for a judge that was asked after this position, and has no valid verdict at all."""
    asked: dict[str | None, set[str]] = defaultdict(set)
    for run in runs:
        for entry in snapshot.entries(ResponseReceived, under=run_stream(run)):
            if entry.position > after and entry.event.call.role == "judge":
                asked[entry.event.call.judge].add(entry.stream)
    for judge, streams in asked.items():
        for source, failure in results("", snapshot.stream(max(streams))).items():
            if source.is_judge and source.name == judge and not has_worked(snapshot, source, runs):
                _require_use(source, failure, len(streams))


def require_measurements(snapshot: Snapshot, runs: Sequence[str]) -> None:
    """Raises if a model's failures left nothing measured, in runs too small for a `Watch`."""
    query, by_subject = Query(snapshot, Selection(runs)), defaultdict(list)
    for run in query.runs if runs else ():
        by_subject[Source(run.subject.name)].append(run)
    for subject, its_runs in by_subject.items():
        ids = [run.id for run in its_runs]
        under = [partial(snapshot.entries, under=run_stream(id)) for id in ids]
        if not has_worked(snapshot, subject, ids):
            ended = {end.stream for entries in under for end in entries(EpisodeFinished)}
            for stream in sorted(ended):
                failure = results(subject.name, snapshot.stream(stream)).get(subject)
                _require_use(subject, failure, len(ended))
        judge_failed = any(any(entries(JudgeFailed)) for entries in under)
        if judge_failed and not any(map(_has_a_judged_score, map(query.measured, its_runs))):
            require_verdicts(snapshot, ids)


def _has_a_judged_score(measured: ScoredRun) -> bool:
    return any(
        measurement.status == "measured"
        for metric in measured.run.judged
        for _, measurement in measured.of(metric)
    )


def scorer_failures(snapshot: Snapshot, runs: Sequence[str], after: int = 0) -> Iterator[str]:
    """Yields a line for each Python scorer that failed after this position, with one message."""
    failures = grouped(
        (entry.event.metric, entry)
        for run in runs
        for entry in snapshot.entries(ScorerFailed, under=run_stream(run))
        if entry.position > after and entry.event.cause == "exception"
    )
    for metric, entries in sorted(failures.items()):
        # By the plan, since episodes end in any order.
        first, *others = sorted(entries, key=lambda entry: locate(entry.stream))
        run, number = locate(first.stream)
        item = read_plan(snapshot, run or "")[number or 0].item
        more = f" and {len(others):,} more" if others else ""
        message = snapshot.content(first.stream, first.seq, "message")
        yield f"The scorer {metric} failed, and so voids item {item}{more}: {message}"
