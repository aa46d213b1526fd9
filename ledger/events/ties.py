"""What ties a harness's imported log to the calls that the proxy recorded.

These follow an import's `run.finished`, since a log may be imported before it is tied. A call's
number is that of its episode in the recording.
"""

from pydantic import Field, NonNegativeInt

from evalledger.ledger.events.base import Event, Fact, Name


class Tie(Fact):
    """The calls behind one episode of a log."""

    episode: NonNegativeInt
    answers: tuple[NonNegativeInt, ...] = Field((), description="Those that gave its replies.")
    graders: tuple[NonNegativeInt, ...] = Field((), description="Those that graded it.")
    others: tuple[NonNegativeInt, ...] = Field(
        (), description="Its failed calls, helper calls, and tries that the log lacks."
    )
    place: NonNegativeInt | None = Field(
        None, description="Its item's in the dataset, by which a replay orders identical requests."
    )


class EpisodesTied(Event):
    """Some of a run's ties. They are committed with its `run.tied`, and move no score."""

    TYPE = "episodes.tied"
    SINCE = 2
    ties: tuple[Tie, ...]


class RunTied(Event):
    """This import is the log of a recording, and stands for it from here on."""

    TYPE = "run.tied"
    SINCE = 2
    recording: Name = Field(description="The id of the run that holds the calls.")
