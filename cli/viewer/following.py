"""An episode's Previous and Next, which follow the list that the reader came from.

The episode's address has that list's own in `list`, and the number of the reader's row in `row`.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple
from urllib.parse import parse_qsl

from evalledger.cli.viewer.compared_items import LISTING, ItemList
from evalledger.cli.viewer.evidence import episode_url, list_address
from evalledger.cli.viewer.listing import Listing, OutOfTime, Whole, table_listing
from evalledger.cli.viewer.pagination import Cursor, collect, listed_runs, progress, start_of
from evalledger.cli.viewer.request import PAGE, NotFound, Page, PageRequest
from evalledger.cli.viewer.search import search_listing
from evalledger.ledger.errors import BadInput
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.columns import Row, episode_key, placed

CARRIED = ("list", "row")
# An episode's page waits this long to learn its place in a list.
SECONDS = 0.3
# Where several episodes share a row of the page, each has its number under this name.
_ROW = "row"


class Pager(NamedTuple):
    """An episode's place in a list, and the addresses that lead on from it."""

    title: str
    back: str
    # Such as "Episode 3 of 41".
    place: str | None
    previous: str | None
    next: str | None


class _Stop(NamedTuple):
    """The rows of a list, one after another, that are about one episode."""

    row: Row
    first: int
    last: int


def pager(request: PageRequest, run: Run, number: int) -> Pager:
    """Gives an episode's place in the list that its address names, or else in its run."""
    if (listing := _listing(request)) is None:
        return _in_run(request, run, number)
    whole, back = _if_quick(listing), listing.request.here({})
    stops = list(_stops(whole.rows)) if whole else []
    at = _find(request, run, number, stops)
    cut_short = whole is not None and whole.total > len(whole)
    if whole is None or (cut_short and not listing.order):
        # The list is read when the reader asks to go on, and only as far as is needed.
        carried = request.only(CARRIED)
        ways = (request.url("runs", run.id, number, way, **carried) for way in ("previous", "next"))
        return Pager(listing.title, _page_with(listing, run, number, request), None, *ways)
    if at is None:
        return Pager(listing.title, back, "This episode is not in the list", None, None)
    return Pager(
        listing.title,
        back if stops[at].first < PAGE else _page_with(listing, run, number, request),
        f"Episode {at + 1:,} of {'the first ' if cut_short else ''}{len(stops):,}",
        _link(listing, stops[at - 1]) if at else None,
        _link(listing, stops[at + 1]) if at + 1 < len(stops) else None,
    )


def step(request: PageRequest, id: str, number: int, *, backwards: bool) -> Page | str:
    """The address of the episode after this one in a long list, or before it."""
    request.accept(*CARRIED, "from")
    query, run = request.one_run(id)
    listing = _listing(request)
    if listing is None or number >= len(query.plan(run)):
        raise NotFound("There is no such episode in a list.")
    waiting = None
    if listing.rows_of and id in [each.id for each in listed_runs(listing.request)]:
        start = start_of(listing.request, request.params.get("from"))
        start = start or Cursor(id, number - 1 if backwards else number + 1)
        page = collect(listing.request, listing.rows_of, start, size=1, backwards=backwards)
        if page.rows:
            return episode_url(listing.request, page.rows[0], list=list_address(listing.request))
        waiting = progress(request, listing.request, page, backwards=backwards)
    elif found := _neighbour(request, listing, run, number, backwards=backwards):
        return _link(listing, found)
    values = {
        "progress": waiting,
        "backwards": backwards,
        "episode": request.url("runs", id, number, **request.only(CARRIED)),
        "back": listing.request.here({}),
    }
    return Page("step", listing.title, values)


def _listing(request: PageRequest) -> Listing | None:
    """Every link is built afresh from a list that we know, so `list` can lead nowhere else."""
    if "list" not in request.params:
        return None
    path, _, query = request.params["list"].partition("?")
    params = {name: value for name, value in parse_qsl(query) if name != "from"}
    listed = request.at(path, params | request.scope)
    if path == "/search":
        return search_listing(listed)
    if path == "/compare":
        return _compared(listed)
    if path.startswith("/tables/"):
        return table_listing(listed, path.removeprefix("/tables/"))
    raise BadInput("`list` names no table, search or comparison. Take it out of the address.")


def _compared(request: PageRequest) -> Listing:
    """A comparison's episodes: item by item, A's and then B's."""
    request.accept(*LISTING)
    if not {"a", "b"} <= request.params.keys():
        raise BadInput("The comparison in `list` needs both `a` and `b`.")

    def read() -> Iterator[Row]:
        listed = ItemList(request)
        for at, item in enumerate(listed.items):
            for each in (*item.a, *item.b):
                run, where = each.context.run, {"metric": listed.metric, _ROW: at}
                plan = listed.query.plan(run)[each.episode]
                yield {"run": run.id, "episode": each.episode} | placed(plan) | where

    return Listing(request, "Comparison", read)


def _in_run(request: PageRequest, run: Run, number: int) -> Pager:
    planned, metric = len(request.one_run(run.id)[0].plan(run)), request.only(["metric"])
    page = Cursor(run.id, number) if number >= PAGE and run.counts else None
    return Pager(
        "Measurements",
        request.table("measurements", run=run.id, **metric, **{"from": page}),
        f"Episode {number + 1:,} of {planned:,}",
        request.url("runs", run.id, number - 1, **metric) if number else None,
        request.url("runs", run.id, number + 1, **metric) if number + 1 < planned else None,
    )


def _if_quick(listing: Listing) -> Whole | None:
    """The whole list, if it is cached or soon read. A slow one is tried only once."""
    memo, slow = listing.request.memo, ("slow", listing.key)
    try:
        return listing.whole(0 if memo.peek(slow) else SECONDS)
    except OutOfTime:
        memo.get(slow, lambda: [True])
        return None


def _stops(rows: Iterable[Row]) -> Iterator[_Stop]:
    numbered = ((row.get(_ROW, at), row) for at, row in enumerate(rows) if row.get("episode_key"))
    for _, group in groupby(numbered, lambda each: (each[1]["run"], each[1]["episode_key"])):
        own = list(group)
        yield _Stop(own[0][1], own[0][0], own[-1][0])


def _identity(request: PageRequest, run: Run, number: int) -> tuple[str, str]:
    return run.id, episode_key(request.one_run(run.id)[0].plan(run)[number])


def _find(request: PageRequest, run: Run, number: int, stops: list[_Stop]) -> int | None:
    """An episode may be listed several times, and a growing ledger may have moved its rows."""
    wanted, row = _identity(request, run, number), request.number("row")
    own = [at for at, x in enumerate(stops) if (x.row["run"], x.row["episode_key"]) == wanted]
    return next((at for at in own if stops[at].last >= row), own[-1] if own else None)


def _neighbour(
    request: PageRequest, listing: Listing, run: Run, number: int, *, backwards: bool
) -> _Stop | None:
    """As `_find`, but it reads no further than it must."""
    wanted, row = _identity(request, run, number), request.number("row")
    stops, before = _stops(listing.whole().rows if listing.order else listing.rows()), None
    for stop in stops:
        if (stop.row["run"], stop.row["episode_key"]) == wanted and stop.last >= row:
            return before if backwards else next(stops, None)
        before = stop
    raise NotFound("This episode is no longer at its place in the list. Open the list again.")


def _link(listing: Listing, stop: _Stop) -> str:
    carried = {
        "list": list_address(listing.request),
        "row": None if listing.rows_of else stop.first,
    }
    return episode_url(listing.request, stop.row, **carried)


def _page_with(listing: Listing, run: Run, number: int, request: PageRequest) -> str:
    """The address of the list's page that holds this episode."""
    if not listing.rows_of:
        return listing.request.here({"from": request.number("row") // PAGE * PAGE or None})
    listed = any(each.id == run.id for each in listed_runs(listing.request))
    return listing.request.here({"from": Cursor(run.id, number) if listed else None})
