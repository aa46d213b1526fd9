"""A page of episodes. It ends when it is full or its time is up, and says where to go on."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from evalledger.cli.pages.rendering import exact
from evalledger.cli.viewer.visits import PAGE, Visit
from evalledger.ledger.errors import BadInput
from evalledger.projections.episodes import Episode
from evalledger.projections.footing import Footing
from evalledger.projections.instruments import Instrument
from evalledger.projections.measuring import measure
from evalledger.projections.reading import Measured, Reading
from evalledger.projections.tables.columns import Row, Table

SECONDS = 0.4
_BATCH = 100
PLANNED = ("item", "repeat", "condition", "domain")
# `under` and `instrument` pick the runs that a figure pools.
FILTERS = (*PLANNED, "metric", "status", "under", "instrument")


class Walked(NamedTuple):
    rows: list[Row]
    # How many episodes were looked at, and the address of the next page.
    seen: int
    later: str | None


def matcher(visit: Visit, names: Iterable[str]) -> Callable[[Row], bool]:
    """Whether a row has the values that the URL gives for any of these columns."""
    wanted: dict[str, str | None] = {**visit.only(names := set(names))}
    if (blank := visit.query.get("blank")) in names:
        wanted[blank] = None
    return lambda row: all(_spells(text, row[name]) for name, text in wanted.items())


def _spells(text: str | None, value: object) -> bool:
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


def walk(visit: Visit, rows_of: Callable[[Footing, Episode], Iterable[Row]]) -> Walked:
    deadline, status = time.monotonic() + SECONDS, visit.query.get("status")
    rows: list[Row] = []
    seen = 0
    for footing, metrics, episode in _episodes(visit):
        if len(rows) >= PAGE or (seen and time.monotonic() > deadline):
            return Walked(rows, seen, visit.here({"from": f"{footing.run.id}.{episode.number}"}))
        seen += 1
        if not status or any(measure(episode, m, footing).status == status for m in metrics):
            rows += (row | {"episode": episode.number} for row in rows_of(footing, episode))
    return Walked(rows, seen, None)


def _episodes(visit: Visit) -> Iterator[tuple[Footing, Sequence[str], Episode]]:
    reading, query, fits = visit.reading, visit.query, matcher(visit, PLANNED)
    runs = [run for run in reading.runs if run.counts]
    first, start = _cursor(query.get("from"), [run.id for run in runs])
    for run in runs[first:]:
        footing = Footing.of(run, reading.rules_of(run))
        pool = {"under": footing.rules.label, "instrument": Instrument.of(footing).id}
        metrics = [name for name in footing.metrics if query.get("metric", name) == name]
        if metrics and all(query.get(name, value) == value for name, value in pool.items()):
            plan = reading.plan(run)
            numbers = (n for n in range(start, len(plan)) if fits(vars(plan[n])))
            while batch := list(islice(numbers, _BATCH)):
                yield from ((footing, metrics, each) for each in reading.some(run, batch))
        start = 0


def _cursor(text: str | None, runs: list[str]) -> tuple[int, int]:
    if text is None:
        return 0, 0
    run, _, number = text.rpartition(".")
    if run not in runs or not (number.isdecimal() and len(number) < 16):
        raise BadInput(f"This list has no place {text!r}. Take `from` out of the address.")
    return runs.index(run), int(number)


class _OneEpisode(Reading):
    """All that a table with rows for each episode needs, to give those of one."""

    def __init__(self, footing: Footing, episode: Episode) -> None:
        self._measured = Measured(footing, [episode])

    def __iter__(self) -> Iterator[Measured]:
        yield self._measured


def rows_about(table: Table, footing: Footing, episode: Episode) -> Iterable[Row]:
    return table.rows(_OneEpisode(footing, episode))
