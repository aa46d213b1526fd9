"""Whether and when to try again.

No retry library: the decoded reply decides both, and a library would replace only the four
lines of the loop, with more lines of hooks.
"""

import random
import re
from collections.abc import Mapping
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz

from evalledger.runners.providers.types import Reply

HEADERS = ("retry-after", "retry-after-ms", "x-should-retry")
MAX_WAIT_SECONDS = 120.0
_FIRST_BACKOFF_SECONDS = 0.25
_MAX_BACKOFF_SECONDS = 30.0
_NUMBER = re.compile(r"[0-9]{1,30}(\.[0-9]+)?")

_RATE_LIMIT_CODES = ("rate_limit_exceeded", "rate_limit_error")


def is_rate_limit(reply: Reply) -> bool:
    """Whether the provider refused a request for its rate, so that waiting will cure it."""
    error = reply.error or ""
    limited = error.startswith("HTTP 429") or reply.finish in _RATE_LIMIT_CODES
    # No wait lets too large a request through.
    return limited and reply.retry and "request too large" not in error.lower()


def pause(reply: Reply, tries: int) -> float:
    """Seconds to wait after a failed try that had `tries` others before it."""
    if reply.wait is not None:
        return min(reply.wait, MAX_WAIT_SECONDS)
    backoff = min(_FIRST_BACKOFF_SECONDS * 2.0 ** min(tries, 20), _MAX_BACKOFF_SECONDS)
    return backoff * random.uniform(0.75, 1.0)


def as_advised(reply: Reply, headers: Mapping[str, str]) -> Reply:
    """Apply the server's advice to a failure. An answer or a block is never drawn again."""
    if not headers or reply.outcome not in ("error", "malformed"):
        return reply
    advice = headers.get("x-should-retry", "").strip().lower()
    wait = _wait(headers)
    return replace(
        reply,
        retry={"true": True, "false": False}.get(advice, reply.retry),
        wait=reply.wait if wait is None else wait,
    )


def number(text: str) -> float | None:
    """Read a header's plain decimal number, or return None."""
    return float(text.strip()) if _NUMBER.fullmatch(text.strip()) else None


def _wait(headers: Mapping[str, str]) -> float | None:
    if (milliseconds := number(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    after = headers.get("retry-after", "")
    if (seconds := number(after)) is not None:
        return seconds
    # Against the response's own date, so that neither our clock nor a replay changes it.
    try:
        then, now = parsedate_tz(after), parsedate_tz(headers.get("date", ""))
        return max(0.0, float(mktime_tz(then) - mktime_tz(now))) if then and now else None
    except (ValueError, OverflowError, IndexError):
        return None
