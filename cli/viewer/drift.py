"""The page of drift: a chart of each series, those that need attention first, above the table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from markupsafe import Markup

from evalledger.cli.html import plots
from evalledger.cli.viewer import lists
from evalledger.cli.viewer.listing import filters_of, table_listing
from evalledger.cli.viewer.request import Page, PageRequest
from evalledger.cli.viewer.score_groups import Basis
from evalledger.projections.analyses.drift.series import in_order
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, Selection
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.drift import DRIFT

CHARTS = 10
# The most urgent first.
State = Literal["alarm", "drift", "earlier drift", "inconclusive", "stable", "baseline"]


@dataclass(frozen=True)
class Series:
    """The rows of `drift` for one subject, battery and metric."""

    rows: Sequence[Row]
    # Those that have a place in it, which an import without a date has not.
    dated: Sequence[Row]
    # That of its last run.
    context: ScoringContext
    # The subject's last run of the battery, if that has no row here.
    missing: Run | None

    @property
    def last(self) -> Row:
        return (self.dated or self.rows)[-1]

    @property
    def basis(self) -> Basis:
        return Basis.of(self.context, self.last["metric"])

    @property
    def raised(self) -> Row | None:
        """The row that raised the alarm, if one stands."""
        first = None
        for row in self.dated:
            first = (row if row["reset"] else first or row) if row["alarm"] else None
        return first

    @property
    def alarm_since(self) -> Row | None:
        """The row that the alarm dates the change to."""
        return next((row for row in self.rows if row["run"] == self.last["alarm_since"]), None)

    @property
    def earlier(self) -> list[Row]:
        """The rows before the last that drifted, or were under an alarm."""
        return [row for row in self.dated[:-1] if row["verdict"] == "drift" or row["alarm"]]

    @property
    def state(self) -> State:
        verdict: State = self.last["verdict"]
        if self.last["alarm"]:
            return "alarm"
        return "earlier drift" if self.earlier and verdict != "drift" else verdict


def drift_page(request: PageRequest) -> Page:
    """The page of the table `drift`. `charts` is where its charts start, as `from` is for rows."""
    listed = request.at(request.path, request.only(request.params.keys() - {"charts"}))
    if "columns" in request.params:
        return lists.table(listed, DRIFT.name)
    listing = table_listing(listed, DRIFT.name, lambda query: _rows(query, _read_series(request)))
    series = _read_series(request)
    # A filter chooses series and never cuts one short, or an old run would pass for the last.
    if request.only(["run", *filters_of(DRIFT)]):
        chosen = set(map(_key, listing.rows()))
        series = [each for each in series if _key(each.last) in chosen]
    drawn = [each for each in series if len(each.rows) > 1]
    # A link that takes a filter or a time away may leave fewer charts than there were.
    start = request.number("charts") if request.number("charts") < len(drawn) else 0
    values = {
        "description": "Whether a subject's score has really changed, beyond the noise of repeats.",
        "states": Counter(each.state for each in drawn),
        "lone": len(series) - len(drawn),
        "charts": [(each, _chart(request, each)) for each in drawn[start : start + CHARTS]],
        "previous_charts": start and request.here({"charts": max(start - CHARTS, 0) or None}),
        "next_charts": len(drawn) > start + CHARTS and request.here({"charts": start + CHARTS}),
    }
    page = lists.table_page(listing, DRIFT.name)
    # The table's pages and headings open at the table, below the charts.
    grid = page.values["grid"]
    sorts = {name: each._replace(link=f"{each.link}#rows") for name, each in grid.headings.items()}
    values["grid"] = replace(grid, headings=sorts)
    pages = {way: page.values[way] and f"{page.values[way]}#rows" for way in ("earlier", "later")}
    return Page("drift", page.title, {**page.values, **pages, **values})


def _rows(query: Query, series: Sequence[Series]) -> Iterator[Row]:
    """The rows of the selected runs, in the order of the charts."""
    selected = {run.id for run in query.runs}
    return (row for each in series for row in each.rows if row["run"] in selected)


def _key(row: Row) -> tuple[str, str, str]:
    return row["subject"], row["battery"], row["metric"]


def _read_series(request: PageRequest) -> list[Series]:
    """Each series of the selected subjects and batteries, whole, and the most urgent first."""
    if not (runs := request.query.runs):
        return []
    query = request.query
    if "run" in request.params:
        subjects, batteries = {r.subject.name for r in runs}, {r.plan.battery for r in runs}
        query = request.read(Selection((), sorted(subjects), sorted(batteries)))
    key = "drift", query.scope, tuple(run.id for run in query.runs)
    rows = request.memo.get(key, lambda: list(DRIFT.rows(query)))
    ordered = in_order(query.runs)
    series = [
        _series(query, ordered[subject, battery], own)
        for (subject, battery, _), own in grouped((_key(row), row) for row in rows).items()
    ]
    return sorted(series, key=lambda each: (len(each.rows) == 1, get_args(State).index(each.state)))


def _series(query: Query, runs: Sequence[Run], rows: Sequence[Row]) -> Series:
    by_id, last = {run.id: run for run in runs}, rows[-1]
    dated = [row for row in rows if not by_id[row["run"]].undated]
    missing = None if runs[-1].id == last["run"] else runs[-1]
    return Series(rows, dated, query.context(by_id[last["run"]]), missing)


def _chart(request: PageRequest, series: Series) -> Markup:
    title = "{subject} on {battery}, {metric}: each run's score".format_map(series.last)
    return plots.history(title, series.rows, lambda row: request.url("runs", row["run"]))
