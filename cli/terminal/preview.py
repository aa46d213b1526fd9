"""A dry run's first request and its range of cost, in words."""

from collections.abc import Iterator, Sequence
from math import fsum

from evalledger.runners.engine.preview import DENSE, SPARSE, UNCAPPED, Estimate, Preview


def describe(preview: Preview, *, agent: bool) -> Iterator[str]:
    """Gives the lines that show a study's first request, and what it would cost."""
    yield f"\nThe first request, to {preview.subject} for the item {preview.item}:"
    yield preview.body.decode(errors="replace")
    yield ""
    yield from _cost(preview.estimates, agent)


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cost(estimates: Sequence[Estimate], agent: bool) -> Iterator[str]:
    priced = [each for each in estimates if each.low is not None]
    unpriced = ", ".join(each.model for each in estimates if each.low is None)
    if not priced:
        yield f"Cost: unknown, with no `prices` on {unpriced}."
        return
    low, high = fsum(each.low or 0 for each in priced), fsum(each.high or 0 for each in priced)
    without = f", without {unpriced}, for which there are no `prices`" if unpriced else ""
    yield f"Cost: about {_amount(low)} to {_amount(high)}{without}."
    yield (
        f"* assumes {DENSE} to {SPARSE} bytes a token, replies from 1 token to the cap, no caching "
        "and no retries"
    )
    if uncapped := ", ".join(each.model for each in estimates if each.cap is None):
        yield f"* no token cap in `params` of {uncapped}: {UNCAPPED:,} is assumed, and is no limit"
    if agent:
        yield "* the output of tools is not counted"
