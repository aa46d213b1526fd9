"""The pages that list rows: the runs, and any table."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from math import inf
from typing import Any, NamedTuple

from evalledger.cli.viewer.evidence import worst_answers
from evalledger.cli.viewer.excerpts import excerpts
from evalledger.cli.viewer.filters import AT_LEAST, AT_MOST, blanks, matcher
from evalledger.cli.viewer.listing import (
    LISTED,
    MOST_ROWS,
    Listing,
    OutOfTime,
    filters_of,
    table_listing,
)
from evalledger.cli.viewer.pagination import (
    Progress,
    RowsOf,
    collect,
    listed_runs,
    progress,
    start_of,
)
from evalledger.cli.viewer.request import PAGE, SELECTION, Page, PageRequest
from evalledger.cli.viewer.runs import QUICK_EPISODES, run_figures
from evalledger.cli.viewer.tables import Grid, figure_column, listed_grid, table_grid, title_of
from evalledger.ledger.errors import BadInput
from evalledger.projections.scoring.combine import STATUSES
from evalledger.projections.tables.columns import Row

# A list that has to be read for longer than this first says that it is working.
SECONDS = 1.0


class Field(NamedTuple):
    """A filter in a page's form."""

    label: str
    # None where any text will do.
    choices: Sequence[str] | None = None


def home(request: PageRequest) -> Page:
    """The page that lists the runs."""
    values = page_of(table_listing(request, "runs"), "runs")
    runs = {run.id: run for run in request.query.runs}
    lines = []
    for line in values["grid"].lines:
        run = runs[line.row["run"]]
        links = {"subject": line.links["run"]}
        if line.row["finished"] and (worst := worst_answers(request, run)):
            links["worst"] = worst
        lines.append(replace(line, links=line.links | links))
    values["grid"] = replace(values["grid"], lines=lines, action=("worst", "Worst answers"))
    return Page("home", "Runs", values | {"fields": filter_fields(request, ())})


def index(request: PageRequest) -> Page:
    """The page that lists the tables."""
    request.accept(*SELECTION)
    tables = [(each.name, title_of(each.name), each.description) for each in LISTED.values()]
    return Page("index", "Tables", {"tables": tables})


def table(request: PageRequest, name: str) -> Page:
    """The page of one table's rows."""
    return table_page(table_listing(request, name), name)


def table_page(listing: Listing, name: str) -> Page:
    """The same, of a list that is already made."""
    request, family = listing.request, name.partition("_by_")[0]
    filters = filters_of(LISTED[name])
    fields = filter_fields(request, filters)
    if name in ("measurements", "grades") and len(runs := listed_runs(request)) == 1:
        fields["metric"] = Field("Metric", request.query.context(runs[0]).metrics)
    figure = "score" if "score" in filters else figure_column(name) or ""
    if AT_LEAST + figure in filters:
        fields[AT_LEAST + figure] = Field(f"{title_of(figure)} at least")
        fields[AT_MOST + figure] = Field(f"{title_of(figure)} at most")
    values = {
        "description": LISTED[name].description,
        "siblings": [(n, title_of(n)) for n in LISTED if n.partition("_by_")[0] == family],
        "name": name,
        "fields": fields,
        "figure": _figure(request) if name == "measurements" else None,
    }
    return Page("table", listing.title, values | page_of(listing, name))


def page_of(listing: Listing, name: str) -> dict[str, Any]:
    """What a template needs to show one page of a table's list."""
    request = listing.request
    values: dict[str, Any] = dict.fromkeys(("whole", "seen", "progress", "earlier", "later"))
    values |= {"rows": [], "start": None, "order": listing.order}
    try:
        values |= scanned(listing, listing.rows_of) if listing.rows_of else _counted(listing, name)
    except OutOfTime:
        words = (
            "Reading every row, to sort them." if listing.order else "Looking for rows that fit."
        )
        stop = request.table(name, **request.only(SELECTION))
        values["progress"] = Progress(words, request.here({"from": 0}), stop)
    rows: list[Row] = values["rows"]
    grid = listed_grid(request, name, rows, values["start"])
    if name == "measurements":
        found = excerpts(request, rows)
        lines = [
            replace(x, excerpt=found.get((x.row["run"], x.row["episode"]))) for x in grid.lines
        ]
        grid = replace(grid, lines=lines)
    return values | {"grid": grid}


def scanned(listing: Listing, rows_of: RowsOf) -> dict[str, Any]:
    """A page of a list that reads only the episodes that it needs."""
    request = listing.request
    start = start_of(request, request.params.get("from"))
    page = collect(request, rows_of, start)
    return {
        "rows": page.rows,
        "seen": page.seen,
        "unread": page.unread,
        "whole": None if start or page.later else listing.keep(page.rows),
        "later": request.here({"from": page.later}) if page.later else None,
        "progress": progress(request, request, page),
    }


def _counted(listing: Listing, name: str) -> dict[str, Any]:
    """A page that starts at a row's number. With `from`, it takes whatever time it needs."""
    request, start, whole = listing.request, listing.request.number("from"), None
    narrowed = listing.order or request.only(filters_of(LISTED[name]))
    seconds = SECONDS if narrowed and "from" not in request.params else inf
    if listing.order:
        if start >= MOST_ROWS:
            raise BadInput(
                f"A sorted list ends after {MOST_ROWS:,} rows. Filter it, or reverse it."
            )
        whole = listing.whole(seconds)
        rows = whole.rows[start : start + PAGE + 1]
    else:
        # Tables give their rows run by run, so a page reads no further than its last.
        wanted = islice(listing.rows(seconds), start, start + PAGE + 1)
        rows = request.memo.get(("page", listing.key, start), lambda: list(wanted))
        whole = None if start or len(rows) > PAGE else listing.keep(rows)
    return {"rows": rows[:PAGE], "start": start, "whole": whole} | request.paged(rows, start)


def _figure(request: PageRequest) -> Grid | None:
    """The score of the run, the domain or the slice that a list of measurements comes from."""
    query = request.query
    if len(query.runs) != 1 or len(query.plan(query.runs[0])) > QUICK_EPISODES:
        return None
    name, keys, given = "scores", ["metric"], {*request.params, *blanks(request)}
    if "slice" in given:
        name, keys = "scores_by_slice", [*keys, "slice"]
    elif "domain" in given:
        name, keys = "scores_by_domain", [*keys, "domain"]
    rows = filter(matcher(request, keys), run_figures(request, query, query.runs[0], name))
    field = request.params.get("by")
    return table_grid(request, name, [row for row in rows if row.get("field", field) == field])


def filter_fields(request: PageRequest, filters: Collection[str]) -> dict[str, Field]:
    """The form's filters, by their parameters."""
    fields = {
        "subject": Field("Subject", sorted({run.subject.name for run in request.runs})),
        "battery": Field("Battery", sorted({run.plan.battery for run in request.runs})),
    }
    if "run" in request.params:
        fields = {}
    for name in ("metric", "domain", "status", "item"):
        if name in filters:
            fields[name] = Field(name.capitalize(), STATUSES if name == "status" else None)
    return fields
