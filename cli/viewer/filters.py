"""Which rows an address asks for: by a column's value, by its range, or where it is null."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from math import isfinite, nan

from evalledger.cli.html.environment import exact
from evalledger.cli.viewer.request import PageRequest
from evalledger.ledger.errors import BadInput
from evalledger.projections.tables.columns import Row

# Before a column's name: the least and the most that it may be.
AT_LEAST, AT_MOST = "min_", "max_"
# A mean of 0.2 and 0.4 is not quite 0.3, but must pass for it.
_DIGITS = 9

Test = Callable[[Row], bool]


def matcher(request: PageRequest, names: Iterable[str]) -> Test:
    """Makes a test of whether a row fits what the URL says about these columns."""
    tests = [test for name in set(names) for test in _tests(request, name)]
    return lambda row: all(test(row) for test in tests)


def blanks(request: PageRequest) -> list[str]:
    """Gives the columns that must be null."""
    return request.params["blank"].split(",") if "blank" in request.params else []


def _tests(request: PageRequest, name: str) -> Iterator[Test]:
    if name in blanks(request):
        yield lambda row: row[name] is None
    if (text := request.params.get(name)) is not None:
        yield lambda row: _matches(text, row[name])
    # A null is in no range: an episode without a score is not one with a low score.
    if (least := _bound(request, AT_LEAST + name)) is not None:
        yield lambda row: row[name] is not None and round(row[name], _DIGITS) >= least
    if (most := _bound(request, AT_MOST + name)) is not None:
        yield lambda row: row[name] is not None and round(row[name], _DIGITS) <= most


def _bound(request: PageRequest, parameter: str) -> float | None:
    if (text := request.params.get(parameter)) is None:
        return None
    if not isfinite(bound := _number(text)):
        raise BadInput(f"`{parameter}` must be a number, such as 0.5, and not {text!r}.")
    return bound


def _number(text: str) -> float:
    try:
        return round(float(text), _DIGITS)
    except ValueError:
        return nan


def _matches(text: str, value: str | float | datetime | None) -> bool:
    """As people type it: 5 is 5.0, yes is true, and a date is any time on that day."""
    if value is None or isinstance(value, str):
        return text == value
    if isinstance(value, bool):
        return text.casefold() in (("true", "yes") if value else ("false", "no"))
    if isinstance(value, datetime):
        return exact(value).startswith(text.replace(" ", "T", 1))
    return _number(text) == round(value, _DIGITS)
