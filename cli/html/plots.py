"""Plots of table rows, as inline SVG that takes its colours from the page."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Any, NamedTuple
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib import colormaps, style
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len, set_cell_size

from evalledger.cli.html.environment import date
from evalledger.cli.terminal.output import one_line
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import bounds_beside

Bounds = tuple[float, float]

# Matplotlib draws in stand-in colours, which are then exchanged for the page's variables.
_VARIABLES = {
    f"#01010{n}": name
    for n, name in enumerate(("ink", "muted", "rule", "paper", "series-1", "series-2", "series-3"))
}
INK, MUTED, RULE, PAPER, BLUE, ORANGE, GREEN = _VARIABLES
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": INK,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": INK,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "grid.color": RULE,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
}
_SPAN: dict[str, Any] = {"color": ORANGE, "alpha": 0.35, "lw": 9, "solid_capstyle": "butt"}
# Sizes are in points. A label's width is estimated, since the reader's font is not known here.
_LINE, _LETTER, _LONGEST_LABEL = 17, 5.6, 30


class Point(NamedTuple):
    """A labelled value and its interval."""

    label: str
    value: float | None
    low: float | None
    high: float | None
    hollow: bool = False
    # Its worst and best, where they differ from it.
    span: Sequence[float] = ()


def _label(text: str) -> str:
    """Shortened in the middle, since names often differ only at the end."""
    # XML cannot hold these two.
    text = one_line(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
    if cell_len(text) <= _LONGEST_LABEL:
        return text
    return f"{set_cell_size(text, _LONGEST_LABEL - 13)}…{text[-12:]}"


@contextmanager
def _canvas(width: float, height: float, left: float, top: float, data: object) -> Iterator[Axes]:
    # The salt keeps ids apart between the plots of a page, and the same from run to run.
    salt = {"svg.hashsalt": sha256(ascii(data).encode()).hexdigest()}
    with style.context(["default", _STYLE | salt]), warnings.catch_warnings():
        # The browser sets the text, in fonts that Matplotlib need not have.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(width / 72, height / 72))
        box = (left / width, 18 / height, 1 - (left + 14) / width, 1 - (18 + top) / height)
        yield figure.add_axes(box)


def _svg(axes: Axes, title: str) -> Markup:
    drawn = io.BytesIO()
    axes.figure.savefig(drawn, format="svg", transparent=True)  # type: ignore[union-attr]
    root = ElementTree.fromstring(drawn.getvalue())
    for parent in root.iter():
        # Its style sheet would apply to the whole page.
        parent[:] = [each for each in parent if not each.tag.endswith(("}metadata", "}style"))]
        parent.tag = parent.tag.rpartition("}")[2]
        parent.attrib = {name.rpartition("}")[2]: value for name, value in parent.attrib.items()}
        if parent.tag == "g":
            parent.attrib.pop("id", None)
        for colour, name in _VARIABLES.items():
            if colour in parent.get("style", ""):
                parent.set("style", parent.attrib["style"].replace(colour, f"var(--{name})"))
    root.attrib |= {"role": "img", "aria-label": one_line(title)}
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def intervals(
    title: str,
    points: Sequence[Point],
    bounds: Bounds | None = None,
    *,
    zero: bool = False,
    width: int = 255,
) -> Markup:
    """Plots each point with its interval. `zero` marks the value of no effect."""
    labels = [_label(point.label) for point in points]
    left = min(8 + _LETTER * max(map(cell_len, labels)), width * 0.7)
    with _canvas(width, 22 + _LINE * len(points), left, 4, (title, points)) as axes:
        for y, point in enumerate(points):
            if point.span:
                axes.plot(point.span, [y, y], **_SPAN)
            if point.low is not None and point.high is not None:
                axes.plot([point.low, point.high], [y, y], color=BLUE, lw=1.6, clip_on=False)
            if point.value is None:
                place = axes.get_yaxis_transform()
                axes.text(0.02, y, "no figure", transform=place, va="center", color=MUTED)
            else:
                face = PAPER if point.hollow else BLUE
                axes.plot(point.value, y, "o", color=BLUE, mfc=face, ms=5.5, clip_on=False)
        if zero:
            axes.axvline(0, color=MUTED, lw=1)
        if bounds:
            # An interval can reach past the scale, and is never cut.
            ends = [e for p in points for e in (p.low, p.value, p.high, *p.span) if e is not None]
            axes.set_xlim(min([bounds[0], *ends]), max([bounds[1], *ends]))
        axes.set_yticks(range(len(points)), labels)
        axes.set_ylim(len(points) - 0.5, -0.5)
        axes.xaxis.set_major_locator(MaxNLocator(5 if width < 300 else 9, steps=[1, 2, 5, 10]))
        axes.grid(axis="x", clip_on=False)
        return _svg(axes, title)


def history(title: str, rows: Sequence[Row]) -> Markup:
    """Plots the rows of `drift` for one series and metric, in order and evenly spaced."""
    with _canvas(620, 170, 40, 18, (title, [row["run"] for row in rows])) as axes:
        for x, row in enumerate(rows):
            _baseline(axes, x, row)
            if x and (row["reset"] or row["change"]):
                _mark(axes, x - 0.5, row, named=len(rows) <= 12)
            if row["alarm"]:
                axes.axvspan(x - 0.5, x + 0.5, color=MUTED, alpha=0.15, lw=0)
            if span := [row[name] for name in bounds_beside(row, "score")]:
                axes.plot([x, x], span, **_SPAN)
            if row["score"] is not None:
                drifted = row["verdict"] == "drift"
                colour = ORANGE if drifted else BLUE
                face = PAPER if row["verdict"] == "baseline" else colour
                axes.plot(x, row["score"], "D" if drifted else "o", color=colour, mfc=face, ms=6)
        ticks = range(0, len(rows), 1 + (len(rows) - 1) // 8)
        axes.set_xticks(ticks, [date(rows[x]["date"]) for x in ticks])
        axes.set_xlim(-0.5, len(rows) - 0.5)
        axes.margins(y=0.12)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.grid(axis="y")
        return _svg(axes, title)


def _baseline(axes: Axes, x: int, row: Row) -> None:
    level, noise, span = row["baseline"], row["noise"], [x - 0.5, x + 0.5]
    if level is not None:
        axes.plot(span, [level, level], color=BLUE, lw=0.8, solid_capstyle="butt")
        if noise is not None:
            axes.fill_between(span, level - noise, level + noise, color=BLUE, alpha=0.2, lw=0)


def _mark(axes: Axes, x: float, row: Row, *, named: bool) -> None:
    word, colour, dashes = ("reset", INK, "--") if row["reset"] else ("change", GREEN, ":")
    axes.axvline(x, color=colour, ls=dashes, lw=1.3)
    if named:
        axes.text(x, 1.03, word, transform=axes.get_xaxis_transform(), ha="center")


def shade(value: float, bounds: Bounds) -> str:
    """The style of a heat map's cell, with whichever of black and white text is easier to read."""
    share = float(Normalize(*bounds, clip=True)(value))
    ink = "#fff" if share > 0.72 else "#000"
    return f"background: {to_hex(colormaps['Blues'](share))}; color: {ink}"
