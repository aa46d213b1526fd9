"""The pages that list rows: the runs, one run, any table, and a search."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

from evalledger.cli.viewer.evidence import episode_url
from evalledger.cli.viewer.pagination import FILTERS, PLANNED, collect, matcher, rows_about
from evalledger.cli.viewer.request import PAGE, SCOPE, SELECTION, NotFound, Page, PageRequest
from evalledger.cli.viewer.source import CachedQuery
from evalledger.cli.viewer.tables import Grid, table_grid
from evalledger.ledger.errors import BadInput
from evalledger.ledger.format.streams import episode_stream, run_stream
from evalledger.projections.scoring.combine import STATUSES
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import Episode, read_voids
from evalledger.projections.state.runs import Run
from evalledger.projections.state.transcripts import SharedText, messages
from evalledger.projections.tables import EXPORTED, TABLES
from evalledger.projections.tables.columns import Row, about, placed

# A figure reads its whole run. Above this many episodes, a list does not wait for one.
QUICK_EPISODES = 2000
MAX_QUERY = 500
_AROUND = 120
_BY_EPISODE = ("measurements", "grades", "self_reports")
_LISTED = {table.name: table for table in EXPORTED if table.browsable}


def title_of(name: str) -> str:
    """Turns a table's name into a heading."""
    return name.replace("_", " ").capitalize()


def home(request: PageRequest) -> Page:
    """The page that lists the runs."""
    request.accept(*SELECTION, "from", "columns")
    return Page("home", "Runs", _rows(request, "runs") | {"fields": _fields(request, ())})


def index(request: PageRequest) -> Page:
    """The page that lists the tables."""
    request.accept(*SELECTION)
    tables = [(each.name, title_of(each.name), each.description) for each in _LISTED.values()]
    return Page("index", "Tables", {"tables": tables})


def table(request: PageRequest, name: str) -> Page:
    """The page of one table's rows."""
    if name not in _LISTED:
        raise NotFound(f"There is no table {name!r}.")
    columns = [n for n in TABLES[name].names if n not in (*SCOPE, *SELECTION)]
    filters = [*columns, *(FILTERS if name in _BY_EPISODE else ())]
    request.accept(*SELECTION, *filters, "blank", "from", "columns")
    blankable = [*columns, *(PLANNED if name in _BY_EPISODE else ())]
    if (blank := request.params.get("blank")) and blank not in blankable:
        raise BadInput(f"The table {name} has no column {blank!r} that can be blank.")
    family = name.partition("_by_")[0]
    values = {
        "description": TABLES[name].description,
        "siblings": [(n, title_of(n)) for n in _LISTED if n.partition("_by_")[0] == family],
        "name": name,
        "fields": _fields(request, filters),
        "figure": _figure(request) if name == "measurements" else None,
    }
    read = _episode_rows if name in _BY_EPISODE else _rows
    return Page("table", title_of(name), values | read(request, name, columns))


def _rows(request: PageRequest, name: str, columns: list[str] | None = None) -> dict[str, Any]:
    """Tables give their rows run by run, so a page reads no further than its last."""
    start, query, fits = request.number("from"), request.query, matcher(request, columns or ())
    rows = request.memo.get(
        (name, *sorted(request.params.items())),
        lambda: list(islice(filter(fits, TABLES[name].rows(query)), start, start + PAGE + 1)),
    )
    grid = table_grid(request, name, rows[:PAGE])
    return {"grid": grid, "seen": None} | request.paged(rows, start)


def _episode_rows(request: PageRequest, name: str, columns: list[str]) -> dict[str, Any]:
    fits = matcher(request, columns)
    found = collect(request, lambda *episode: filter(fits, rows_about(TABLES[name], *episode)))
    grid = table_grid(request, name, found.rows)
    return {"grid": grid, "seen": found.seen, "earlier": None, "later": found.later}


def _quick(query: CachedQuery, run: Run) -> bool:
    return len(query.plan(run)) <= QUICK_EPISODES or query.kept(run) is not None


def _figures(request: PageRequest, query: CachedQuery, run: Run, name: str) -> list[Row]:
    return request.memo.get((name, query.scope, run.id), lambda: list(TABLES[name].rows(query)))


def _figure(request: PageRequest) -> Grid | None:
    """The score of the run, or the domain, that a list of measurements comes from."""
    query = request.query
    if len(query.runs) != 1 or len(query.plan(query.runs[0])) > QUICK_EPISODES:
        return None
    by_domain = "domain" in request.params or request.params.get("blank") == "domain"
    name, keys = ("scores_by_domain", ["domain"]) if by_domain else ("scores", [])
    rows = filter(
        matcher(request, ["metric", *keys]), _figures(request, query, query.runs[0], name)
    )
    return table_grid(request, name, list(rows))


def _fields(request: PageRequest, filters: Sequence[str]) -> dict[str, list[str] | None]:
    """The form's filters, each with its choices, or None where any text will do."""
    fields: dict[str, list[str] | None] = {
        "subject": sorted({run.subject.name for run in request.runs}),
        "battery": sorted({run.plan.battery for run in request.runs}),
    }
    for name in ("metric", "domain", "status", "item"):
        if name in filters:
            fields[name] = list(STATUSES) if name == "status" else None
    return fields


def run_page(request: PageRequest, id: str) -> Page:
    """The page of one run: its figures, rules and voids."""
    request.accept("figures")
    query, run = request.one_run(id)
    context, grids = query.context(run), {}
    if worked_out := "figures" in request.params or _quick(query, run):
        for name in ("scores", "scores_by_domain", "exclusions", "gap"):
            rows = _figures(request, query, run, name)
            if any(row.get("domain", True) for row in rows):
                grids[name] = title_of(name), table_grid(request, name, rows[:PAGE]), len(rows)
    stream = query.snapshot.stream(run_stream(run.id))
    values = {
        "run": run,
        "context": context,
        "row": next(iter(TABLES["runs"].rows(query))),
        "rules": {n: v for n, v in context.rules.disclosed().items() if v not in (None, [], {})},
        "grids": grids,
        "worked_out": worked_out,
        "voids": [(entry, stream.reason(entry)) for entry in read_voids(query.snapshot, run.id)],
    }
    return Page("run", f"{run.subject.name} on {run.plan.battery}", values)


def search(request: PageRequest) -> Page:
    """The page that searches the transcripts."""
    request.accept(*SELECTION, *FILTERS, "q", "from")
    text, snapshot = request.params.get("q", "").strip(), request.snapshot
    if len(text) > MAX_QUERY:
        raise BadInput(f"Search for at most {MAX_QUERY} characters.")
    pattern, unread = re.compile(re.escape(text), re.IGNORECASE), set()
    runs = {run.id: run for run in request.query.runs}
    sources = cache(lambda id: SharedText(snapshot, runs[id]))

    def hits(context: ScoringContext, episode: Episode) -> Iterator[Row]:
        stream = snapshot.stream(episode_stream(context.run.id, episode.number))
        for message in messages(stream, episode.plan, sources(context.run.id)):
            if message.text is None:
                unread.add(stream.id)
            elif hit := pattern.search(message.text):
                where = {"role": message.call.judge or message.role, "at": message.entry.position}
                yield about(context) | placed(episode.plan) | where | _excerpt(hit)

    found = collect(request, hits) if text else None
    values = {
        "found": found,
        "hits": [(row, episode_url(request, row)) for row in found.rows] if found else [],
        "unread": len(unread),
        "fields": {"q": None} | _fields(request, ["domain", "status"]),
    }
    return Page("search", "Search", values)


def _excerpt(hit: re.Match[str]) -> Row:
    text, start, end = hit.string, max(hit.start() - _AROUND, 0), hit.end() + _AROUND
    return {
        "before": ("…" if start else "") + text[start : hit.start()],
        "match": hit[0],
        "after": text[hit.end() : end] + ("…" if end < len(text) else ""),
    }
