"""Rows as a page shows them: the terminal's columns and notes, with a link on each figure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from evalledger.cli.terminal.output import one_line
from evalledger.cli.viewer.evidence import Links, links
from evalledger.cli.viewer.request import PageRequest
from evalledger.projections.scoring.combine import STATUSES
from evalledger.projections.tables import TABLES
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import INTERVAL, Layout, names

_SAID_ONCE = ("battery", "metric", "rules", "instrument", "date")
# These go last, so that a narrow window shows the figure.
_CONTEXT = ("rules", "instrument", "date")
_LEFT_OUT = names("ci_low, ci_high, method, method_version, evidence, relaxed, scripted, leaf")
# Null in these means that the text is not at hand.
_CONTENT = {"messages": "text", "tool_calls": "arguments", "signals": "details"}


@dataclass(frozen=True)
class Line:
    """A row of a grid, with its derived values and links."""

    row: Row
    # What the layout shows in place of the row's own values, or beside them.
    derived: Row
    links: Links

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
    layout = Layout(TABLES[name].names) if "columns" in request.params else _layout(name, rows)
    return grid(name, rows, layout, partial(links, request, name))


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
    if "run" in columns and name != "runs":
        columns.sort(key=lambda column: column in _CONTEXT)
        shared += ["run", "subject"]
    if name.startswith("scores"):
        at = columns.index("measured") + 1
        columns[at:at] = [status for status in STATUSES[1:] if any(row[status] for row in rows)]
        # It is worth its room only where it warns that scores of one battery do not compare.
        if len({row["instrument"] for row in rows}) == len({row["battery"] for row in rows}):
            columns.remove("instrument")
    if name in ("measurements", "grades"):
        columns.insert(columns.index("condition") + 1, "domain")
    return replace(layout, columns=columns, shared=shared, optional=[*layout.optional, "domain"])


def title_of(name: str) -> str:
    """Turns a table's name into a heading."""
    return name.replace("_", " ").capitalize()
