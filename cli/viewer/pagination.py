"""A page of episodes. It ends when it is full or its time is up, and says where to go on."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from evalledger.cli.html.environment import exact
from evalledger.cli.viewer.request import PAGE, PageRequest
from evalledger.ledger.errors import BadInput
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state.episodes import Episode
from evalledger.projections.tables.columns import Row, Table

SECONDS = 0.4
_BATCH = 100
PLANNED = ("item", "repeat", "condition", "domain")
# `under` and `instrument` pick the runs that a figure pools.
FILTERS = (*PLANNED, "metric", "status", "under", "instrument")


class EpisodePage(NamedTuple):
    """The rows from one page's worth of episodes."""

    rows: list[Row]
    # How many episodes were looked at, and the address of the next page.
    seen: int
    later: str | None


def matcher(request: PageRequest, names: Iterable[str]) -> Callable[[Row], bool]:
    """Makes a test of whether a row has the values that the URL gives for these columns."""
    wanted: dict[str, str | None] = {**request.only(names := set(names))}
    if (blank := request.params.get("blank")) in names:
        wanted[blank] = None
    return lambda row: all(_matches(text, row[name]) for name, text in wanted.items())


def _matches(text: str | None, value: object) -> bool:
    """As people type it: 5 is 5.0, yes is true, and a date is any time on that day."""
    if text is None or value is None or isinstance(value, str):
        return text == value
    if isinstance(value, bool):
        return text.casefold() in (("true", "yes") if value else ("false", "no"))
    if isinstance(value, datetime):
        return exact(value).startswith(text.replace(" ", "T", 1))
    try:
        return float(text) == value
    except ValueError:
        return False


def collect(
    request: PageRequest, rows_of: Callable[[ScoringContext, Episode], Iterable[Row]]
) -> EpisodePage:
    """Collects rows episode by episode, until the page is full or its time is up."""
    deadline, status = time.monotonic() + SECONDS, request.params.get("status")
    rows: list[Row] = []
    seen = 0
    for context, metrics, episode in _episodes(request):
        if len(rows) >= PAGE or (seen and time.monotonic() > deadline):
            return EpisodePage(
                rows, seen, request.here({"from": f"{context.run.id}.{episode.number}"})
            )
        seen += 1
        if not status or any(measure(episode, m, context).status == status for m in metrics):
            rows += (row | {"episode": episode.number} for row in rows_of(context, episode))
    return EpisodePage(rows, seen, None)


def _episodes(request: PageRequest) -> Iterator[tuple[ScoringContext, Sequence[str], Episode]]:
    query, params, fits = request.query, request.params, matcher(request, PLANNED)
    runs = [run for run in query.runs if run.counts]
    first, start = _cursor(params.get("from"), [run.id for run in runs])
    for run in runs[first:]:
        context = query.context(run)
        pool = {"under": context.rules.label, "instrument": Instrument.of(context).id}
        metrics = [name for name in context.metrics if params.get("metric", name) == name]
        if metrics and all(params.get(name, value) == value for name, value in pool.items()):
            plan = query.plan(run)
            numbers = (n for n in range(start, len(plan)) if fits(vars(plan[n])))
            while batch := list(islice(numbers, _BATCH)):
                yield from ((context, metrics, each) for each in query.some(run, batch))
        start = 0


def _cursor(text: str | None, runs: list[str]) -> tuple[int, int]:
    if text is None:
        return 0, 0
    run, _, number = text.rpartition(".")
    if run not in runs or not (number.isdecimal() and len(number) < 16):
        raise BadInput(f"This list has no place {text!r}. Take `from` out of the address.")
    return runs.index(run), int(number)


class _OneEpisode(Query):
    """All that a table with rows for each episode needs, to give those of one."""

    def __init__(self, context: ScoringContext, episode: Episode) -> None:
        self._measured = ScoredRun(context, [episode])

    def __iter__(self) -> Iterator[ScoredRun]:
        yield self._measured

    with_votes = __iter__


def rows_about(table: Table, context: ScoringContext, episode: Episode) -> Iterable[Row]:
    """Gives a table's rows for one episode."""
    return table.rows(_OneEpisode(context, episode))
