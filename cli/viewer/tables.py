"""Rows as a page shows them: the terminal's columns and notes, with a link on each figure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from evalledger.cli.terminal.output import one_line
from evalledger.cli.viewer.evidence import Links, links, list_address
from evalledger.cli.viewer.request import PageRequest
from evalledger.cli.viewer.sorting import Heading, headings, sortable
from evalledger.projections.scoring.combine import STATUSES
from evalledger.projections.tables import TABLES
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import INTERVAL, Layout, names

_SAID_ONCE = ("battery", "metric", "rules", "instrument", "date")
# These go last, so that a narrow window shows the figure.
_CONTEXT = ("rules", "instrument", "date")
_LEFT_OUT = names(
    "ci_low, ci_high, method, method_version, evidence, relaxed, scripted, leaf, episode_key"
)
# Null in these means that the text is not at hand.
_CONTENT = {"messages": "text", "tool_calls": "arguments", "signals": "details"}
# The column that a table is about, where it is not the headline of its publications, nor the
# first of `_USUAL` that it has.
_ABOUT = {
    "runs": "state",
    "usage": "calls",
    "findings": "flagged",
    "gap_by_item": "cell",
    "behaviour": "completed",
    "ranks": "rank",
    "events": "type",
    "messages": "role",
    "tool_calls": "outcome",
    "signals": "found",
}
_USUAL = names("score, value, delta, after, episodes, blocks")
# A series is read by its dates. An import's label can be long, and says less.
_DRIFT_PLACES = {"date": -1, "label": 1}
_OF_A_RUN = names("subject, battery, rules, date")
_RUNS_FIRST = names("subject, battery, label, limit, date, state, finished, planned")


@dataclass(frozen=True)
class Line:
    """A row of a grid, with its derived values and links."""

    row: Row
    # What the layout shows in place of the row's own values, or beside them.
    derived: Row
    links: Links
    # Labelled texts to show under its item.
    excerpt: Sequence[tuple[str, str]] | None = None

    def cell(self, name: str) -> object:
        """Gives the value to show in a column."""
        return self.derived[name] if name in self.derived else self.row.get(name)


@dataclass(frozen=True)
class Grid:
    """A table as a page shows it."""

    name: str
    columns: Sequence[str]
    # Columns in which every line agrees.
    shared: Sequence[str]
    lines: Sequence[Line]
    notes: Sequence[str]
    # The column that it is about. With one, a narrow window shows each row as a card.
    figure: str | None = None
    # The columns that can be sorted by.
    headings: Mapping[str, Heading] = field(default_factory=dict)
    # A link at the end of each line: its name among the line's links, and its words.
    action: tuple[str, str] | None = None

    def numeric(self, name: str) -> bool:
        """Says whether a column holds numbers."""
        values = (line.row.get(name, line.cell(name)) for line in self.lines)
        return any(type(value) in (int, float) for value in values)

    def hint(self, name: str) -> str | None:
        """Gives a column's description."""
        columns = TABLES[self.name].columns if self.name in TABLES else ()
        return next((c.description.replace("`", "") for c in columns if c.name == name), None)

    @property
    def content(self) -> str | None:
        return _CONTENT.get(self.name)


def grid(name: str, rows: Sequence[Row], layout: Layout, link: Callable[[Row], Links]) -> Grid:
    """Lays rows out for a page."""
    lines = [Line(row, layout.derive(row), link(row)) for row in rows]
    shown = [line.row | line.derived for line in lines]
    columns = layout.columns_for(shown)
    same = [n for n in columns if n in layout.shared and len({x.cell(n) for x in lines}) == 1]
    notes = [one_line(n) for n in layout.footnotes(shown)]
    shared = [n for n in same if lines[0].cell(n) is not None]
    return Grid(name, [n for n in columns if n not in same], shared, lines, notes)


def table_grid(request: PageRequest, name: str, rows: Sequence[Row]) -> Grid:
    """Lays out rows of the table with this name, with all its columns if the URL asks."""
    found = grid(name, rows, _chosen(request, name, rows), partial(links, request, name))
    return replace(found, figure=figure_column(name))


def listed_grid(request: PageRequest, name: str, rows: Sequence[Row], start: int | None) -> Grid:
    """Lays out a page of a list. Its headings sort, and its episodes know the list.

    `start` is the number of its first row, unless the list is read an episode at a time.
    """
    layout, columns = _chosen(request, name, rows), sortable(TABLES[name])
    sorted_by = [n for n, each in headings(request, layout.columns, columns).items() if each.sorted]
    if not sorted_by and "sort" in request.params:
        sorted_by = [request.params["sort"].removeprefix("-")]
    # The column that it is sorted by shows, even where this page's rows agree in it or lack it.
    layout = replace(
        layout,
        columns=list(dict.fromkeys([*layout.columns, *sorted_by])),
        shared=[n for n in layout.shared if n not in sorted_by],
        optional=[n for n in layout.optional if n not in sorted_by],
    )
    address = list_address(request)
    numbers = {id(row): None if start is None else start + at for at, row in enumerate(rows)}
    found = grid(
        name,
        rows,
        layout,
        lambda row: links(request, name, row, list=address, row=numbers[id(row)]),
    )
    fixed = {*request.params, *(_OF_A_RUN if "run" in request.params else ())}
    varying = [*found.columns, *(column for column in found.shared if column not in fixed)]
    sorting = headings(request, varying, columns)
    return replace(found, figure=figure_column(name), headings=sorting)


def figure_column(name: str) -> str | None:
    """Gives the column that a table is about."""
    table = TABLES[name]
    headline = table.publishable.names if table.publishable else []
    return _ABOUT.get(name) or next((n for n in (*headline, *_USUAL) if n in table.names), None)


def _chosen(request: PageRequest, name: str, rows: Sequence[Row]) -> Layout:
    return Layout(TABLES[name].names) if "columns" in request.params else _layout(name, rows)


def _layout(name: str, rows: Sequence[Row]) -> Layout:
    layout = TABLES[name].layout
    if layout is None:
        columns = [INTERVAL if n == "ci_high" else n for n in TABLES[name].names]
        columns = [n for n in columns if n not in _LEFT_OUT]
        optional = [n for n in columns if n != _CONTENT.get(name)]
        layout = Layout(columns, _SAID_ONCE, optional)
        if name != "diagnostics":
            return layout
        columns = [n for n in columns if n != "reason"]
        keys = "check", "target"
        return replace(layout, columns=columns, notes=lambda row: [row["reason"]], keys=keys)
    columns, shared = list(layout.columns), list(layout.shared)
    if name == "runs":
        columns = [*_RUNS_FIRST, *(n for n in columns if n not in _RUNS_FIRST)]
    elif name == "ranks":
        columns.sort(key=lambda column: (column != "subject", column in _CONTEXT))
    elif "run" in columns:
        columns.sort(key=lambda column: column in _CONTEXT)
        shared += ["run", "subject"]
    if name.startswith("scores"):
        at = columns.index("measured") + 1
        columns[at:at] = [status for status in STATUSES[1:] if any(row[status] for row in rows)]
    if name.startswith("drift"):
        columns.sort(key=lambda column: _DRIFT_PLACES.get(column, 0))
    if name in ("measurements", "grades"):
        columns.insert(columns.index("condition") + 1, "domain")
        shared.append("repeat")
    return replace(layout, columns=columns, shared=shared, optional=[*layout.optional, "domain"])


def title_of(name: str) -> str:
    """Turns a table's name into a heading."""
    return name.replace("_", " ").capitalize()
