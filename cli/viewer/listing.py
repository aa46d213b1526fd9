"""The pages that list rows: the runs, one run, any table, and a search."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

from evalledger.cli.viewer.evidence import episode_url
from evalledger.cli.viewer.grids import Grid, table_grid
from evalledger.cli.viewer.source import KeptReading
from evalledger.cli.viewer.visits import PAGE, SCOPE, SELECTION, NotFound, Page, Visit
from evalledger.cli.viewer.walking import FILTERS, PLANNED, matcher, rows_about, walk
from evalledger.ledger.errors import BadInput
from evalledger.ledger.streams import episode_stream, run_stream
from evalledger.projections.combining import STATUSES
from evalledger.projections.episodes import Episode, read_strikes
from evalledger.projections.footing import Footing
from evalledger.projections.history import Run
from evalledger.projections.tables import EXPORTED, TABLES
from evalledger.projections.tables.columns import Row, about, placed
from evalledger.projections.transcripts import Sources, messages

# A figure reads its whole run. Above this many episodes, a list does not wait for one.
QUICK_EPISODES = 2000
MAX_QUERY = 500
_AROUND = 120
_BY_EPISODE = ("measurements", "grades", "self_reports")
_LISTED = {table.name: table for table in EXPORTED}


def title_of(name: str) -> str:
    return name.replace("_", " ").capitalize()


def home(visit: Visit) -> Page:
    visit.accept(*SELECTION, "from", "columns")
    return Page("home", "Runs", _rows(visit, "runs") | {"fields": _fields(visit, ())})


def index(visit: Visit) -> Page:
    visit.accept(*SELECTION)
    tables = [(each.name, title_of(each.name), each.description) for each in _LISTED.values()]
    return Page("index", "Tables", {"tables": tables})


def table(visit: Visit, name: str) -> Page:
    if name not in _LISTED:
        raise NotFound(f"There is no table {name!r}.")
    columns = [n for n in TABLES[name].names if n not in (*SCOPE, *SELECTION)]
    filters = [*columns, *(FILTERS if name in _BY_EPISODE else ())]
    visit.accept(*SELECTION, *filters, "blank", "from", "columns")
    blankable = [*columns, *(PLANNED if name in _BY_EPISODE else ())]
    if (blank := visit.query.get("blank")) and blank not in blankable:
        raise BadInput(f"The table {name} has no column {blank!r} that can be blank.")
    family = name.partition("_by_")[0]
    context = {
        "description": TABLES[name].description,
        "siblings": [(n, title_of(n)) for n in _LISTED if n.partition("_by_")[0] == family],
        "name": name,
        "fields": _fields(visit, filters),
        "figure": _figure(visit) if name == "measurements" else None,
    }
    rows = _walked(visit, name, columns) if name in _BY_EPISODE else _rows(visit, name, columns)
    return Page("table", title_of(name), context | rows)


def _rows(visit: Visit, name: str, columns: list[str] | None = None) -> dict[str, Any]:
    """Tables give their rows run by run, so a page reads no further than its last."""
    start, reading, fits = visit.number("from"), visit.reading, matcher(visit, columns or ())
    rows = visit.memo.get(
        (name, *sorted(visit.query.items())),
        lambda: list(islice(filter(fits, TABLES[name].rows(reading)), start, start + PAGE + 1)),
    )
    return {"grid": table_grid(visit, name, rows[:PAGE]), "seen": None} | visit.paged(rows, start)


def _walked(visit: Visit, name: str, columns: list[str]) -> dict[str, Any]:
    fits = matcher(visit, columns)
    found = walk(visit, lambda *episode: filter(fits, rows_about(TABLES[name], *episode)))
    grid = table_grid(visit, name, found.rows)
    return {"grid": grid, "seen": found.seen, "earlier": None, "later": found.later}


def _quick(reading: KeptReading, run: Run) -> bool:
    return len(reading.plan(run)) <= QUICK_EPISODES or reading.kept(run) is not None


def _figures(visit: Visit, reading: KeptReading, run: Run, name: str) -> list[Row]:
    return visit.memo.get((name, reading.scope, run.id), lambda: list(TABLES[name].rows(reading)))


def _figure(visit: Visit) -> Grid | None:
    """The score of the run, or the domain, that a list of measurements comes from."""
    reading = visit.reading
    if len(reading.runs) != 1 or len(reading.plan(reading.runs[0])) > QUICK_EPISODES:
        return None
    by_domain = "domain" in visit.query or visit.query.get("blank") == "domain"
    name, keys = ("scores_by_domain", ["domain"]) if by_domain else ("scores", [])
    rows = filter(
        matcher(visit, ["metric", *keys]), _figures(visit, reading, reading.runs[0], name)
    )
    return table_grid(visit, name, list(rows))


def _fields(visit: Visit, filters: Sequence[str]) -> dict[str, list[str] | None]:
    """The form's filters, each with its choices, or None where any text will do."""
    fields: dict[str, list[str] | None] = {
        "subject": sorted({run.subject.name for run in visit.runs}),
        "battery": sorted({run.plan.battery for run in visit.runs}),
    }
    for name in ("metric", "domain", "status", "item"):
        if name in filters:
            fields[name] = list(STATUSES) if name == "status" else None
    return fields


def run_page(visit: Visit, id: str) -> Page:
    visit.accept("figures")
    reading, run = visit.one_run(id)
    footing, grids = Footing.of(run, reading.rules_of(run)), {}
    if worked_out := "figures" in visit.query or _quick(reading, run):
        for name in ("scores", "scores_by_domain", "exclusions", "gap"):
            rows = _figures(visit, reading, run, name)
            if any(row.get("domain", True) for row in rows):
                grids[name] = title_of(name), table_grid(visit, name, rows[:PAGE]), len(rows)
    stream = reading.snapshot.stream(run_stream(run.id))
    context = {
        "run": run,
        "footing": footing,
        "row": next(iter(TABLES["runs"].rows(reading))),
        "rules": {n: v for n, v in footing.rules.disclosed().items() if v not in (None, [], {})},
        "grids": grids,
        "worked_out": worked_out,
        "strikes": [
            (entry, stream.reason(entry)) for entry in read_strikes(reading.snapshot, run.id)
        ],
    }
    return Page("run", f"{run.subject.name} on {run.plan.battery}", context)


def search(visit: Visit) -> Page:
    visit.accept(*SELECTION, *FILTERS, "q", "from")
    text, snapshot = visit.query.get("q", "").strip(), visit.snapshot
    if len(text) > MAX_QUERY:
        raise BadInput(f"Search for at most {MAX_QUERY} characters.")
    pattern, unread = re.compile(re.escape(text), re.IGNORECASE), set()
    runs = {run.id: run for run in visit.reading.runs}
    sources = cache(lambda id: Sources(snapshot, runs[id]))

    def hits(footing: Footing, episode: Episode) -> Iterator[Row]:
        stream = snapshot.stream(episode_stream(footing.run.id, episode.number))
        for message in messages(stream, episode.plan, sources(footing.run.id)):
            if message.text is None:
                unread.add(stream.id)
            elif hit := pattern.search(message.text):
                where = {"role": message.call.judge or message.role, "at": message.entry.position}
                yield about(footing) | placed(episode.plan) | where | _excerpt(hit)

    found = walk(visit, hits) if text else None
    context = {
        "found": found,
        "hits": [(row, episode_url(visit, row)) for row in found.rows] if found else [],
        "unread": len(unread),
        "fields": {"q": None} | _fields(visit, ["domain", "status"]),
    }
    return Page("search", "Search", context)


def _excerpt(hit: re.Match[str]) -> Row:
    text, start, end = hit.string, max(hit.start() - _AROUND, 0), hit.end() + _AROUND
    return {
        "before": ("…" if start else "") + text[start : hit.start()],
        "match": hit[0],
        "after": text[hit.end() : end] + ("…" if end < len(text) else ""),
    }
