"""Numbers, flags and times as people spell them.

A function here raises ValueError with the rest of a sentence that starts with the cell's text.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Literal
from unicodedata import normalize

from dateutil import parser

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy"]

MISSING = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "<na>", "none", "nat"})
TRUTHS = {"yes": True, "true": True, "no": False, "false": False}
VERDICTS = {
    **dict.fromkeys(("pass", "passed", "correct"), True),
    **dict.fromkeys(("fail", "failed", "incorrect"), False),
}
MAX_SPELLING = 400


def _number_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} \xa0\u202f'\u2019][0-9]{{3}})+"
    return re.compile(
        rf"([-+\u2212]?)(?=[{mark}]?[0-9])({whole})?(?:[{mark}]([0-9]*))?([eE][-+]?[0-9]+)?"
    )


_NUMBERS: dict[DecimalMark, re.Pattern[str]] = {
    "point": _number_pattern(".", ","),
    "comma": _number_pattern(",", "."),
}


def number_readings(text: str) -> dict[DecimalMark, float]:
    """The number that the text is under each decimal mark that fits it."""
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if len(text) <= MAX_SPELLING and (match := pattern.fullmatch(text)):
            sign, whole, fraction, exponent = match.groups("")
            digits = whole if whole.isdigit() else re.sub("[^0-9]", "", whole)
            value = float(f"{digits}.{fraction}{exponent}")
            if math.isfinite(value):
                readings[mark] = value if sign in "+" else -value
    return readings


_ZERO_FRACTION = re.compile(r"(-?[0-9]+)[.,]0+")


def without_zero_fraction(name: str) -> str:
    """Turn 1.0 back into 1, as pandas writes an id once its column has a blank."""
    whole = _ZERO_FRACTION.fullmatch(name)
    return whole[1] if whole else name


@lru_cache(maxsize=1000)
def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return without_zero_fraction(" ".join(normalize("NFKC", name).casefold().split()))


def parse_flag(text: str) -> bool:
    """Read yes or no in any of their usual spellings."""
    word = text.lower()
    if word in TRUTHS or word in ("y", "n", "t", "f"):
        return word[0] in "yt"
    if word in VERDICTS:
        return VERDICTS[word]
    if re.fullmatch(r"[01]([.,]0{1,2})?", word):
        return word[0] == "1"
    raise ValueError("is not a flag. Write yes or no, true or false, 1 or 0, or leave it blank.")


_YEAR_FIRST = re.compile(r"(?<![0-9:.])([0-9]{4})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{1,2})(?![0-9])")
_YEAR_LAST = re.compile(
    r"(?<![0-9:.])([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{4}|[0-9]{2})(?![0-9])"
)
_UNMISTAKABLE = re.compile(
    r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|^(19|20)[0-9]{2}[01][0-9]{3}(T|$)",
    re.IGNORECASE,
)
# 15.30, or 15-30-00 as in a file's name. ISO 8601 would read a fraction or an offset there.
_CLOCK = re.compile(r"(?<=[0-9][T ][0-9]{2})([-.])[0-9]{2}(\1[0-9]{2})?(?![0-9:])")
_EPOCH = re.compile(r"1[0-9]{9}(\.[0-9]+)?|(1[0-9]{12})")
# Parsed against both, a date that lacks a part comes out in two ways.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)
_NOT_A_TIME = "is not a full date. Write it as 2026-03-04, or with a time as 2026-03-04 15:30."


def date_readings(text: str) -> dict[DateOrder, date]:
    """The date that a spelling such as 03/04/2026 is under each order that fits it."""
    match = _YEAR_LAST.search(text[:MAX_SPELLING])
    if not match:
        return {}
    first, second, year = int(match[1]), int(match[3]), int(match[4])
    if len(match[4]) == 2:
        year += 2000 if year < 69 else 1900
    readings: dict[DateOrder, date] = {}
    with suppress(ValueError):
        readings["dmy"] = date(year, second, first)
    with suppress(ValueError):
        readings["mdy"] = date(year, first, second)
    return readings


def parse_time(text: str, choose: Callable[[dict[DateOrder, date]], date]) -> datetime:
    """Read a time, with its zone. `choose` settles day and month, which dateutil would guess."""
    if len(text) > MAX_SPELLING:
        raise ValueError(_NOT_A_TIME)
    if epoch := _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(float(text) / (1000 if epoch[2] else 1), UTC)
    if match := _YEAR_FIRST.search(text):
        try:
            day = date(int(match[1]), int(match[3]), int(match[4]))
        except ValueError:
            raise ValueError(_NOT_A_TIME) from None
        text = text.replace(match[0], day.isoformat())
    elif readings := date_readings(text):
        text = _YEAR_LAST.sub(choose(readings).isoformat(), text)
    elif not _UNMISTAKABLE.search(text):
        raise ValueError(_NOT_A_TIME)
    text = _CLOCK.sub(lambda clock: clock[0].replace(clock[1], ":"), text)
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = _spelled_out(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


class _ZoneName(Exception):
    pass


def _offset(name: str | None, seconds: int | None) -> int:
    # An abbreviation can mean several zones, and dateutil would drop it or use this computer's.
    if name and seconds is None:
        raise _ZoneName
    return seconds or 0


def _spelled_out(text: str) -> datetime:
    # dateutil reads GMT+2 the POSIX way, as two hours behind.
    text = re.sub(r"(GMT|UTC) ?(?=[-+][0-9])", "", text)
    try:
        one, other = (parser.parse(text, default=each, tzinfos=_offset) for each in _DEFAULTS)
        if one == other:
            return one.astimezone(UTC) if one.tzinfo else one
    except _ZoneName:
        raise ValueError("names its time zone. Write an offset instead, such as -05:00.") from None
    except (ValueError, ArithmeticError):
        pass
    raise ValueError(_NOT_A_TIME)
