"""The template environment of every page. Recorded text is always text, never markup."""

from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evalledger.cli.html.axes import WIDTHS
from evalledger.cli.terminal.output import plain
from evalledger.projections.tables import layout
from evalledger.projections.tables.void_reasons import full_reason

MISSING = "\N{EN DASH}"

# A badge's colour. Its word always says the same, so nothing rests on colour alone.
_TONES = {
    "good": "measured complete finished stable improved verified passed counted no_worse clean",
    "warn": "unmeasured not_measured escalated pending inconclusive reset scripted qualified "
    "unchecked",
    "bad": "void voided regressed drift failed capped flagged blocked worse alarm fault",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}


def number(value: Any) -> str:
    """Any cell, rounded as in the terminal."""
    if value is None:
        return MISSING
    if isinstance(value, str):
        return plain(value)
    return f"{value:,}" if type(value) is int else layout.cell(value)


def percent(share: float | None) -> str:
    """Formats a share as a percentage."""
    return layout.percent(share) or MISSING


def date(moment: datetime | None) -> str:
    """Formats a time as its day in UTC."""
    return MISSING if moment is None else f"{moment.astimezone(UTC):%Y-%m-%d}"


def moment(value: datetime | None) -> str:
    """Formats a time to the minute, in UTC."""
    return MISSING if value is None else f"{layout.cell(value)} UTC"


def exact(value: Any) -> str:
    """A value for a program to read from `data-value`: unrounded, and empty where undefined."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    return "" if value is None else str(value)


def tone(status: Any) -> str:
    """Picks the colour of a status's badge."""
    return _TONE_OF.get(str(status).replace(" ", "_"), "plain")


def _printable(value: Any) -> Any:
    """Spells out control characters and lone surrogates in all that a template prints."""
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def environment() -> Environment:
    """Makes the Jinja environment, with our filters."""
    pages = Environment(
        loader=PackageLoader("evalledger.cli.html"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals["WIDTHS"] = WIDTHS
    pages.filters.update(
        number=number,
        percent=percent,
        date=date,
        moment=moment,
        exact=exact,
        tone=tone,
        describe_relaxed=layout.describe_relaxed,
        bounds_beside=layout.bounds_beside,
        full_reason=full_reason,
    )
    return pages
