"""The pages that list rows: the runs, and any table."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from evalledger.cli.viewer.pagination import FILTERS, PLANNED, collect, matcher, rows_about
from evalledger.cli.viewer.request import PAGE, SCOPE, SELECTION, NotFound, Page, PageRequest
from evalledger.cli.viewer.runs import QUICK_EPISODES, run_figures
from evalledger.cli.viewer.tables import Grid, table_grid, title_of
from evalledger.ledger.errors import BadInput
from evalledger.projections.scoring.combine import STATUSES
from evalledger.projections.tables import EXPORTED, TABLES

_BY_EPISODE = ("measurements", "grades", "self_reports")
_LISTED = {table.name: table for table in EXPORTED if table.browsable}


def home(request: PageRequest) -> Page:
    """The page that lists the runs."""
    request.accept(*SELECTION, "from", "columns")
    return Page("home", "Runs", _rows(request, "runs") | {"fields": filter_fields(request, ())})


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
        "fields": filter_fields(request, filters),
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


def _figure(request: PageRequest) -> Grid | None:
    """The score of the run, or the domain, that a list of measurements comes from."""
    query = request.query
    if len(query.runs) != 1 or len(query.plan(query.runs[0])) > QUICK_EPISODES:
        return None
    by_domain = "domain" in request.params or request.params.get("blank") == "domain"
    name, keys = ("scores_by_domain", ["domain"]) if by_domain else ("scores", [])
    rows = filter(
        matcher(request, ["metric", *keys]), run_figures(request, query, query.runs[0], name)
    )
    return table_grid(request, name, list(rows))


def filter_fields(request: PageRequest, filters: Sequence[str]) -> dict[str, list[str] | None]:
    """The form's filters, each with its choices, or None where any text will do."""
    fields: dict[str, list[str] | None] = {
        "subject": sorted({run.subject.name for run in request.runs}),
        "battery": sorted({run.plan.battery for run in request.runs}),
    }
    for name in ("metric", "domain", "status", "item"):
        if name in filters:
            fields[name] = list(STATUSES) if name == "status" else None
    return fields
