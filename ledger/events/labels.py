"""People's labels, and the random draw of items for them. Both are in the run's stream.

A label is no grade, and moves no score.
"""

from pydantic import Field, NonNegativeInt

from evalledger.ledger.events.base import Event, Fact, Name, Score
from evalledger.ledger.events.runs import Ends


class SampleDrawn(Event):
    """The first items of the run's random order are drawn. The record fixes that order."""

    TYPE = "sample.drawn"
    SINCE = 2
    author: Name
    size: int = Field(ge=1, description="How many items people are asked to label.")
    items: int = Field(ge=1, description="How many are drawn, with those that had no answer.")
    metrics: tuple[Name, ...] = Field(min_length=1)


class Label(Fact):
    """A person's score for one attempt at one episode."""

    episode: NonNegativeInt
    attempt: NonNegativeInt
    value: Score


class LabelsRecorded(Event):
    """One person's labels on one metric. Each replaces their earlier one for that episode."""

    TYPE = "labels.recorded"
    SINCE = 2
    author: Name = Field(description="Who labelled.")
    metric: Name
    scale: Ends | None = Field(None, description="The metric's range at the time, if it had one.")
    labels: tuple[Label, ...] = Field(min_length=1)
