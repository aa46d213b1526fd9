"""Arranges rows into plots and heat maps. A group never mixes instruments or rule sets."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from markupsafe import Markup

from evalledger.cli.html import plots
from evalledger.cli.html.environment import date
from evalledger.cli.html.report.sources import Sources, grouped
from evalledger.projections.tables.columns import Row

# Past these a section has only its tables, which are always whole.
MOST_PLOTS, MOST_LINES = 36, 60
HEAT_COLUMNS = 6


class Panel(NamedTuple):
    """One plot and its title."""

    title: str
    svg: Markup
    # A class of report.css.
    size: str = "small"


@dataclass
class Allowance:
    """How many plots a section may still draw."""

    left: int = MOST_PLOTS

    def take(self, panels: int, lines: int = 0) -> bool:
        """Reserves room for some plots, and says whether there was any."""
        if panels > self.left or lines > MOST_LINES:
            return False
        self.left -= panels
        return True


class Plotted(NamedTuple):
    """A group of rows and its plots."""

    rows: list[Row]
    panels: list[Panel]


def _namer(rows: Sequence[Row]) -> Callable[[Row], str]:
    """A run goes by its subject's name, and by its label or id too where that is not enough."""
    runs = Counter(run[0]["subject"] for run in grouped(rows, "run"))
    mixed = len({row["scripted"] for row in rows}) > 1
    # Among one subject's runs, the day says more than its name does.
    by_date = len(runs) == 1 and len({date(row["date"]) for row in rows}) > 1

    def name(row: Row) -> str:
        run = f" {row['label'] or row['run']}" if runs[row["subject"]] > 1 else ""
        lead = date(row["date"]) if by_date else row["subject"]
        return f"{lead}{run}{' (scripted)' if mixed and row['scripted'] else ''}"

    return name


def scores(sources: Sources) -> Iterator[Plotted]:
    """Plots the scores of each instrument and rule set."""
    allowance = Allowance()
    for rows in grouped(sources.table("scores"), "battery", "rules", "instrument"):
        if len(rows) == 1:
            yield Plotted(rows, [])
            continue
        scaled = [row | {"bounds": sources.bounds(row)} for row in rows]
        # The metrics of a single run share a plot, where they are known to share a scale.
        alone = len(grouped(rows, "run")) == 1 and all(row["bounds"] for row in scaled)
        parts, name = grouped(scaled, "bounds" if alone else "metric"), _namer(rows)
        wide, panels = alone or len(parts) == 1, []
        for part in parts if allowance.take(len(parts), max(map(len, parts))) else ():
            title = "" if alone else part[0]["metric"]
            points = [
                plots.point_of(row["metric"] if alone else name(row), row, "score") for row in part
            ]
            described = f"{rows[0]['battery']}, {title or name(part[0])}: scores with 95% intervals"
            svg = plots.intervals(described, points, part[0]["bounds"])
            panels.append(Panel(title, svg, "wide" if wide else "small"))
        yield Plotted(rows, panels)


class HeatMap(NamedTuple):
    """One metric's scores, by domain and run."""

    rows: list[Row]
    bounds: plots.Bounds
    # Each slice is some runs, and each domain's cell for those runs.
    slices: list[tuple[list[Row], dict[str | None, list[Row | None]]]]


def heat_maps(sources: Sources) -> Iterator[list[HeatMap]]:
    """For each instrument, a map for each metric."""
    for rows in grouped(sources.table("scores_by_domain"), "battery", "rules", "instrument"):
        if maps := list(_heat_maps(sources, rows)):
            yield maps


def _heat_maps(sources: Sources, everything: Sequence[Row]) -> Iterator[HeatMap]:
    for rows in grouped(everything, "metric"):
        domains = sorted({row["domain"] for row in rows}, key=lambda name: name or "")
        values = [row["score"] for row in rows if row["score"] is not None]
        if len(domains) < 2 or not values:
            continue
        cells = {(row["run"], row["domain"]): row for row in rows}
        runs = [run[0] for run in grouped(rows, "run")]
        parts = [runs[at : at + HEAT_COLUMNS] for at in range(0, len(runs), HEAT_COLUMNS)]
        slices = [
            (part, {name: [cells.get((run["run"], name)) for run in part] for name in domains})
            for part in parts
        ]
        yield HeatMap(rows, sources.bounds(rows[0]) or (min(values), max(values)), slices)


def effects(sources: Sources) -> Iterator[Plotted]:
    """Plots an experiment's effects, with an axis for each measure."""
    allowance = Allowance()
    for rows in grouped(sources.table("effects"), "run"):
        parts, panels = grouped(rows, "measure"), []
        for part in parts if allowance.take(len(parts), max(map(len, parts))) else ():
            title, points = (
                part[0]["measure"],
                [plots.point_of(r["effect"], r, "value") for r in part],
            )
            described = f"{rows[0]['subject']}, {title}: effects with 95% intervals"
            panels.append(Panel(title, plots.intervals(described, points, zero=True)))
        yield Plotted(rows, panels)


def _drifted(row: Row) -> bool:
    return row["verdict"] == "drift" or bool(row["alarm"])


def drift(sources: Sources) -> Iterator[Plotted]:
    """Plots each series that has more than a lone baseline run, those that drifted first."""
    allowance = Allowance()
    series = grouped(sources.table("drift"), "subject", "battery", "metric")
    for rows in sorted(series, key=lambda own: not any(map(_drifted, own))):
        if len(rows) > 1 or rows[0]["delta"] is not None:
            title = "{subject} on {battery}, {metric}: each run's score".format_map(rows[0])
            drawn = [Panel("", plots.history(title, rows), "full")] if allowance.take(1) else []
            yield Plotted(rows, drawn)


def first_series(series: Sequence[Plotted]) -> tuple[list[Plotted], list[Plotted]]:
    """Those for the body, which have more than a baseline, and those for the appendix."""
    compared = (each for each in series if any(row["verdict"] != "baseline" for row in each.rows))
    first = list(islice(compared, 3))
    return first, [each for each in series if not any(each is other for other in first)]
