"""Plots of table rows, for the report and the viewer.

They are HTML and SVG with no styles of their own: plots.css gives them the page's colours. Names
are ordinary text, which the browser wraps, so none is ever cut short.
"""

from collections.abc import Callable, Iterator, Sequence
from colorsys import hls_to_rgb
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from markupsafe import Markup

from evalledger.cli.html.axes import WIDTHS, Axis, Label, spaced
from evalledger.cli.html.axes import Bounds as Bounds
from evalledger.cli.html.environment import date, environment, moment
from evalledger.cli.terminal.output import one_line
from evalledger.projections.groups import grouped
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import bounds_beside

# In a narrow plot, names longer than this stand above their lines and not beside them.
_SHORT_NAME = 14


@cache
def _macros(template: str) -> Any:
    return environment().get_template(template).module


class Point(NamedTuple):
    """A labelled value and its interval."""

    label: str
    value: float | None
    low: float | None
    high: float | None
    hollow: bool = False
    # Its worst and best, where they differ from it.
    span: Sequence[float] = ()


def point_of(label: str, row: Row, figure: str) -> Point:
    """Gives the point of a row's figure, which is hollow where coverage is low."""
    span = [row[name] for name in bounds_beside(row, figure)]
    return Point(label, row[figure], row["ci_low"], row["ci_high"], row["low_coverage"], span)


def axis_for(points: Sequence[Point], bounds: Bounds | None, *, zero: bool = False) -> Axis:
    """Gives an axis that holds these points whole."""
    values = [each for p in points for each in (p.low, p.value, p.high, *p.span)]
    known = [value for value in values if value is not None]
    # Without a scale these are most likely shares, and a low one should look low.
    if not bounds and not zero and known and min(known) >= 0 and 0.1 < max(known) <= 1:
        bounds = 0, 1
    return Axis.of([*known, 0 if zero else None], bounds)


def intervals(
    title: str, points: Sequence[Point], bounds: Bounds | None = None, *, zero: bool = False
) -> Markup:
    """Plots each point with its interval. `zero` marks the value of no effect."""
    points = [point._replace(label=one_line(point.label)) for point in points]
    long = any(len(point.label) > _SHORT_NAME for point in points)
    axis = axis_for(points, bounds, zero=zero)
    return Markup(_macros("plots.html").intervals(one_line(title), points, axis, zero, long))


def history(title: str, rows: Sequence[Row], link: Callable[[Row], str] | None = None) -> Markup:
    """Plots the rows of `drift` for one series and metric, in order and evenly spaced.

    Beneath are a legend and the reasons for its resets. `link` gives the address of a row's run.
    """
    pitch, axis = 100 / len(rows), _upright_axis(rows)
    # Each run has a column, which starts at `x`.
    runs = [row | {"x": n * pitch, "middle": (n + 0.5) * pitch} for n, row in enumerate(rows)]
    events = [run for run in runs if run["reset"] or run["change"]]
    alarms = [own for own in _stretches(runs, "alarm") if own[0]["alarm"]]
    dates, marks = _dates(runs), _marks(events, alarms)
    drawn = _macros("history.html").history(
        one_line(title),
        runs,
        axis,
        pitch,
        link,
        events=events,
        alarms=alarms,
        baselines=[
            x for x in _stretches(runs, "baseline", "noise") if x[0]["baseline"] is not None
        ],
        periods=_between_resets(runs),
        dates={width: spaced(dates, width) for width in WIDTHS},
        marks={width: spaced(marks, width) for width in WIDTHS},
    )
    return Markup(drawn)


def _upright_axis(rows: Sequence[Row]) -> Axis:
    """It ends just past the values, since a round end could lie far outside the metric's scale."""
    values = [value for row in rows for value in _extent(row) if value is not None]
    low, high = min(values, default=0), max(values, default=1)
    room = high / 16 - low / 16
    return Axis.of((), (low - room, high + room))


def _extent(row: Row) -> Iterator[float | None]:
    """The margin is always in view, or a change that does not matter would fill the plot."""
    yield from (row[name] for name in ("score", *bounds_beside(row, "score")))
    if row["baseline"] is not None:
        reach = max(2 * (row["noise"] or 0), row["margin"] or 0)
        yield from (row["baseline"] - reach, row["baseline"] + reach)


def _stretches(runs: Sequence[Row], *columns: str) -> list[list[Row]]:
    """Splits runs wherever one of these columns changes."""
    return [list(own) for _, own in groupby(runs, lambda run: [run[name] for name in columns])]


def _between_resets(runs: Sequence[Row]) -> list[list[Row]]:
    starts = [n for n, run in enumerate(runs) if run["reset"] or not n]
    return [list(runs[at:end]) for at, end in zip(starts, [*starts[1:], None], strict=True)]


def _dates(runs: Sequence[Row]) -> list[Label]:
    """Each date once, with the time if a day has several. The last is the first to get room."""
    timed = len({date(run["date"]) for run in runs}) < len({moment(run["date"]) for run in runs})
    texts = (moment(r["date"]).replace(" ", "\n", 1) if timed else date(r["date"]) for r in runs)
    places = grouped(zip(texts, (run["middle"] for run in runs), strict=True))
    *earlier, last = (Label(own[0], text) for text, own in places.items())
    return [last, *earlier]


def _marks(events: Sequence[Row], alarms: Sequence[Sequence[Row]]) -> list[Label]:
    """Where room is short it goes to the last alarm, then to resets, and then to changes."""
    raised = [Label(own[len(own) // 2]["middle"], "alarm") for own in alarms[-1:]]
    numbered = sorted(enumerate(events, 1), key=lambda each: not each[1]["reset"])
    return raised + [Label(run["x"], str(number)) for number, run in numbered]


def shade(value: float, bounds: Bounds) -> str:
    """The style of a heat map's cell, with whichever of black and white text is easier to read."""
    share = min(max(Axis.of((), bounds).at(value) / 100, 0), 1)
    colour = hls_to_rgb(0.58, 0.97 - 0.72 * share, 0.62)
    ink = "#fff" if share > 0.705 else "#000"
    return f"background: #{bytes(round(255 * part) for part in colour).hex()}; color: {ink}"
