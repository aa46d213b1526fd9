"""A span or an event of OpenTelemetry, in plain values."""

from typing import Any, NamedTuple

from evalledger.runners.intake.json import Json


class Record(NamedTuple):
    """A span, or an event in a span or a log."""

    resource: Json
    trace: str
    span: str
    # In nanoseconds since 1970, or 0.
    time: int
    attributes: Json
    # An event's name. A span has none.
    event: str | None = None
    body: Any = None
    parent: str = ""
    # What the status of a failed span says.
    error: str | None = None
