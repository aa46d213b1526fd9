"""A page of episodes. It ends when it is full or its time is up, and says where to go on."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from evalledger.cli.terminal.output import count
from evalledger.cli.viewer.request import PAGE, PageRequest
from evalledger.cli.viewer.subsets import episode_tests, metrics_of, plan_test, require_sense
from evalledger.ledger.errors import BadInput
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.columns import Row, Table

SECONDS = 0.4
# A page that goes on by itself takes this many times as long, so that its progress can be read.
_PATIENCE = 3
_BATCH = 100
_CURSOR = re.compile(r"(.+)\.([0-9]{1,15})(?:-([0-9]{1,15})-([0-9]{1,15})(-stopped)?)?")

# An episode's rows. None among them stands for text that could not be read.
RowsOf = Callable[[ScoringContext, Episode], Iterable[Row | None]]


class Cursor(NamedTuple):
    """The episode at which a page starts, as `from` gives it."""

    run: str
    number: int
    # The episodes that were just passed without a row, and how many of them had unreadable text.
    seen: int = 0
    unread: int = 0
    # Whether the reader has asked to wait here.
    stopped: bool = False

    @classmethod
    def read(cls, text: str, runs: Iterable[Run]) -> "Cursor":
        found = _CURSOR.fullmatch(text)
        if not found or all(run.id != found[1] for run in runs):
            raise BadInput(f"This list has no place {text!r}. Take `from` out of the address.")
        return cls(found[1], int(found[2]), int(found[3] or 0), int(found[4] or 0), bool(found[5]))

    def __str__(self) -> str:
        passed = f"-{self.seen}-{self.unread}" if self.seen else ""
        stopped = "-stopped" if self.seen and self.stopped else ""
        return f"{self.run}.{self.number}{passed}{stopped}"


class EpisodePage(NamedTuple):
    """The rows from one page's worth of episodes."""

    rows: list[Row]
    # How many episodes were looked at, and in how many some text could not be read.
    seen: int
    unread: int
    # Where the next page starts.
    later: Cursor | None


class Progress(NamedTuple):
    """What a page says while it has no row to show yet."""

    words: str
    # The address that goes on, and the one that stops. Without `stop`, it has stopped.
    onward: str
    stop: str | None
    # The share that is done, where that is known.
    done: float | None = None


def listed_runs(request: PageRequest) -> list[Run]:
    return [run for run in request.query.runs if run.counts]


def start_of(request: PageRequest, text: str | None) -> Cursor | None:
    """Reads `from`, as a place among the runs of this request."""
    return None if text is None else Cursor.read(text, listed_runs(request))


def collect(
    request: PageRequest,
    rows_of: RowsOf,
    start: Cursor | None = None,
    *,
    size: int = PAGE,
    backwards: bool = False,
) -> EpisodePage:
    """Collects rows episode by episode, until the page is full or its time is up."""
    seen, unread = passed = (start.seen, start.unread) if start else (0, 0)
    if start and start.stopped:
        return EpisodePage([], seen, unread, start)
    began = time.monotonic()
    rows: list[Row] = []
    for context, episode, fits in episodes(request, start, backwards=backwards):
        seconds = SECONDS * _PATIENCE if passed[0] and not rows else SECONDS
        if len(rows) >= size or (seen > passed[0] and time.monotonic() > began + seconds):
            place = Cursor(context.run.id, episode.number)
            later = place if rows else place._replace(seen=seen, unread=unread)
            return EpisodePage(rows, seen, unread, later)
        found = list(rows_of(context, episode)) if fits else []
        seen, unread = seen + 1, unread + (None in found)
        rows += (row | {"episode": episode.number} for row in found if row)
    return EpisodePage(rows, seen, unread, None)


def episodes(
    request: PageRequest, start: Cursor | None = None, *, backwards: bool = False
) -> Iterator[tuple[ScoringContext, Episode, bool]]:
    """Reads each episode whose plan fits the filters, and says whether its events do too."""
    require_sense(request)
    query, step = request.query, -1 if backwards else 1
    runs = listed_runs(request)[::step]
    for run in runs[[run.id for run in runs].index(start.run) if start else 0 :]:
        if not metrics_of(request, context := query.context(run)):
            continue
        plan, planned = query.plan(run), plan_test(request, context)
        tests, numbers = list(episode_tests(request, context)), range(len(plan))
        if start and start.run == run.id:
            numbers = numbers[: start.number + 1] if backwards else numbers[start.number :]
        wanted = (number for number in numbers[::step] if planned(plan[number]))
        while batch := list(islice(wanted, _BATCH)):
            for episode in query.some(run, batch):
                yield context, episode, all(test(episode) for test in tests)


def progress(
    request: PageRequest, listed: PageRequest, page: EpisodePage, *, backwards: bool = False
) -> Progress | None:
    """Says how far a page without rows has come, unless that is the end of the list."""
    if page.rows or (at := page.later) is None:
        return None
    runs = listed_runs(listed)
    index = [run.id for run in runs].index(at.run)
    done = (index + at.number / max(len(listed.query.plan(runs[index])), 1)) / len(runs)
    return Progress(
        f"Nothing yet in {count(at.seen, 'episode')}.",
        request.here({"from": at._replace(stopped=False)}),
        None if at.stopped else request.here({"from": at._replace(stopped=True)}),
        1 - done if backwards else done,
    )


class _OneEpisode(Query):
    """All that a table with rows for each episode needs, to give those of one."""

    def __init__(self, query: Query, context: ScoringContext, episode: Episode) -> None:
        self._measured, self.reason_at = ScoredRun(context, [episode]), query.reason_at

    def __iter__(self) -> Iterator[ScoredRun]:
        yield self._measured

    with_votes = __iter__


def rows_about(
    table: Table, query: Query, context: ScoringContext, episode: Episode
) -> Iterable[Row]:
    """Gives a table's rows for one episode."""
    return table.rows(_OneEpisode(query, context, episode))
