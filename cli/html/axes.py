"""Where a plot puts its values and labels, in percent of its length.

A plot stretches with its page, and its text does not. So labels are chosen for a few widths, and
plots.css shows those of the largest width that the plot has.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from math import ceil, floor
from typing import Literal, NamedTuple, Self

Bounds = tuple[float, float]

# In digits of the reader's font. No plot is narrower than the first.
WIDTHS = (18, 36, 72, 120)
_GAP = 2
_MOST_STEPS = 6
# Values that agree in this many digits are drawn as one. Places are worked out to a few more.
_DIGITS = 9


class Label(NamedTuple):
    """Text at a place on an axis. It may have several lines."""

    at: float
    text: str
    anchor: Literal["start", "middle", "end"] = "middle"


def spaced(labels: Iterable[Label], width: int) -> list[Label]:
    """Keeps each label that fits in this width, and is clear of those that were kept before it."""
    kept: dict[Label, Bounds] = {}
    for label in labels:
        size, left = max(map(len, label.text.split("\n"))), label.at / 100 * width
        if left < size / 2:
            label = label._replace(anchor="start")
        elif left > width - size / 2:
            label, left = label._replace(anchor="end"), left - size
        else:
            left -= size / 2
        clear = all(left >= end + _GAP or left + size <= at - _GAP for at, end in kept.values())
        if clear and 0 <= left <= width - size:
            kept[label] = left, left + size
    return sorted(kept)


def _decimal(value: float) -> Decimal:
    """Round numbers stay round in decimals, and no difference of two overflows."""
    return Decimal(f"{value:.{_DIGITS + 3}g}")


def _steps(length: Decimal) -> Iterator[Decimal]:
    """The round steps that cut a length into a few parts, smallest first."""
    steps = (Decimal(n).scaleb(length.adjusted() - 1) for n in (2, 5, 10, 20, 50))
    return (step for step in steps if step * _MOST_STEPS >= length)


@dataclass(frozen=True)
class Axis:
    """A range of numbers."""

    low: Decimal
    high: Decimal
    # These are labelled first: the ends of the scale, or else of the axis.
    ends: tuple[Decimal, Decimal]

    @classmethod
    def of(cls, values: Iterable[float | None], scale: Bounds | None = None) -> Self:
        """Spans the scale and the values, since an interval can reach past its scale."""
        known = [_decimal(each) for each in (*values, *(scale or ())) if each is not None]
        low, high = min(known, default=Decimal(0)), max(known, default=Decimal(1))
        if high - low <= abs(low).scaleb(-_DIGITS):
            room = abs(low) / 10 or Decimal(1)
            low, high = low - room, high + room
        elif scale:
            return cls(low, high, (_decimal(scale[0]), _decimal(scale[1])))
        step = next(_steps(high - low))
        low, high = floor(low / step) * step, ceil(high / step) * step
        return cls(low, high, (low, high))

    def at(self, value: float) -> float:
        """Gives a value's place."""
        return self._place(_decimal(value))

    def _place(self, value: Decimal) -> float:
        return round(float((value - self.low) / (self.high - self.low)) * 100, 2)

    def _label(self, value: Decimal) -> Label:
        ordinary = not value or -4 <= max(-self.low, self.high).adjusted() < 7
        return Label(self._place(value), format(value.normalize(), ",f" if ordinary else "e"))

    def _multiples(self, step: Decimal) -> list[Label]:
        counts = range(ceil(self.low / step), floor(self.high / step) + 1)
        return [self._label(count * step) for count in counts]

    def ticks(self) -> list[Label]:
        """Gives a few round values, for an upright axis."""
        return self._multiples(next(_steps(self.high - self.low)))

    def ticks_across(self, width: int) -> list[Label]:
        """Gives the ends, and the finest round values that all fit in this width."""
        choices = map(self._multiples, _steps(self.high - self.low))
        ticks = next((each for each in choices if len(spaced(each, width)) == len(each)), [])
        return spaced([*map(self._label, self.ends), *ticks], width)
