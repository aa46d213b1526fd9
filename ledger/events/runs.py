"""The events of a run's own stream: its plan, its graders and its end."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from evalledger.ledger.events.base import Event, Fact, Name, Outcome, Score
from evalledger.ledger.events.since import Since

RunnerVersion = Annotated[
    int | None,
    Since(2),
    Field(ge=1, description="Of the code that builds requests and reads replies. Absent is 1."),
]
# The lowest and the highest score of a metric.
Ends = tuple[Score, Score]
# What decides who answers a model's calls. It is `unknown` where the last address was erased.
AddressPart = Literal["host", "path", "headers", "variables", "command", "files", "unknown"]
# A pairwise run's one metric: 1 for the answer shown first, 0 for the other, a half for a tie.
PREFERENCE = "preference"
# The limits of an item's weight.
LIGHTEST, HEAVIEST = 1e-6, 1e6


class Party(Fact):
    """A subject or a judge, as one run knew it."""

    name: Name
    api: Name | None = None
    model: Name | None = None
    company: Name | None = None
    edition: int | None = None


class RunPlanned(Event):
    """Opens a run. Content: `setup` or, for an import, `source` (shared)."""

    TYPE = "run.planned"
    subject: Party
    harness: Name | None = None
    temperature: float | None = None
    safety_trained: bool | None = Field(None, description="As declared. It moves no score.")
    battery: Name
    battery_version: Name | None = None
    edition: int | None = Field(None, description="The battery's; an import has none.")
    metrics: tuple[Name, ...]
    scales: Annotated[dict[Name, Ends | None] | None, Since(2)] = Field(
        None, description="The scorers' metrics that the rules' scale is not for, with their own."
    )
    lower_is_better: Annotated[tuple[Name, ...] | None, Since(2)] = Field(
        None, description="The metrics of which an imported source says so."
    )
    full_marks: int | None = Field(None, ge=1, description="Set where scores run from 0 to this.")
    rules: Name
    seed: int = 0
    draw: int | None = Field(None, description="The seed by which items were drawn from a pool.")
    quotas: Annotated[dict[Name, int] | None, Since(2)] = Field(
        None, description="By domain, the fewest items that the draw had to hold."
    )
    factors: dict[Name, tuple[Name, Name]] | None = Field(None, description="With their levels.")
    claims: bool | None = Field(None, description="Set where the subject is asked if it succeeded.")
    reports: tuple[Name, ...] | None = Field(None, description="The fields of its self-reports.")
    report_ranges: Annotated[dict[Name, tuple[float, float]] | None, Since(2)] = Field(
        None, description="The lowest and highest answer, for each such field that has both."
    )
    study: Name | None = None
    launch: Name | None = Field(None, description="Shared by the runs that were planned together.")
    label: Name | None = Field(None, description="The user's or source's name for the run.")
    imported: Name | None = Field(None, description="The kind of source.")
    occurred: AwareDatetime | None = Field(None, description="The source's own date.")
    names: Annotated[tuple[int, ...] | None, Since(2)] = Field(
        None, description="The editions, in the stream `names`, of the names that the run uses."
    )
    runner: RunnerVersion = None
    prompt: Annotated[int | None, Since(2)] = Field(
        None, description="The edition of its template and worked examples, if it has either."
    )
    open: Annotated[bool | None, Since(2)] = Field(
        None, description="Set where episodes are planned as they happen, so coverage is unknown."
    )
    limit: Annotated[int | None, Since(2)] = Field(
        None, ge=1, description="Set where it has only this many of the battery's first items."
    )
    slices: Annotated[tuple[Name, ...] | None, Since(2)] = Field(
        None, description="The fields of its items by which scores can be split."
    )
    registered: Annotated[int | None, Since(2)] = Field(
        None, ge=1, description="Set where `register` planned it: the number of runs in its launch."
    )
    compared: Annotated[tuple[Party, ...] | None, Since(2)] = Field(
        None, description="Set in a pairwise run: the subjects that its votes are between."
    )
    sources: Annotated[tuple[Name, ...] | None, Since(2)] = Field(
        None, description="For each of `compared`, the run whose answers the judges are shown."
    )


class PairedAnswer(Fact):
    """One of the two answers that a vote is between."""

    subject: Name
    episode: int | None = Field(None, ge=0, description="Its number in that subject's source.")
    attempt: int | None = None
    lacks: Outcome | None = Field(None, description="Set where there is no answer to show: why.")


class PlannedEpisode(Fact):
    """One repeat of one item, under one condition."""

    item: Name
    repeat: int = 1
    condition: Name | None = None
    domain: Name | None = None
    edition: int | None = Field(
        None, description="The item's. An import's item with an id has none."
    )
    paraphrase: int | None = Field(None, description="Which of them, from 1, if not the original.")
    probe: bool | None = Field(None, description="Set where refusing is right.")
    cluster: Annotated[Name | None, Since(2)] = Field(
        None, description="A number that the run's items of one passage or repository share."
    )
    weight: Annotated[float | None, Since(2)] = Field(
        None, ge=LIGHTEST, le=HEAVIEST, description="The item's, where that is not 1."
    )
    slices: Annotated[tuple[Name | None, ...] | None, Since(2)] = Field(
        None, description="The item's value for each of the run's `slices`."
    )
    aside: Annotated[bool | None, Since(2)] = Field(
        None, description="Set for a recorded call that is not to the subject. It is in no figure."
    )
    pair: Annotated[tuple[PairedAnswer, PairedAnswer] | None, Since(2)] = Field(
        None,
        description="In a pairwise run: the two answers, in the order in which they are shown.",
    )


class EpisodesPlanned(Event):
    """Part of a run's plan. Episodes are numbered from 0, across these events."""

    TYPE = "episodes.planned"
    episodes: tuple[PlannedEpisode, ...]


class PanelConvened(Event):
    """Who may grade the run, under which rubric. Content: `briefing` (shared)."""

    TYPE = "panel.convened"
    rubric: int | None = None
    metrics: tuple[Name, ...]
    judges: tuple[Party, ...]
    reserve: tuple[Party, ...] = Field((), description="Substitutes that were not called.")
    runner: RunnerVersion = None
    grader: Annotated[int | None, Since(2)] = Field(
        None, description="The `grader.added` that it sits for, if it is not the run's own panel."
    )


class GraderAdded(Event):
    """A scorer or panel that was not planned. Its `seq` is its edition. Content: `grader` (shared).

    Its grades count at once in a metric that is new, and in any other after a restatement.
    """

    TYPE = "grader.added"
    SINCE = 2
    id: Name = Field(description="Random, and the same in every run that gets an equal grader.")
    check: Name
    metrics: tuple[Name, ...]
    scale: Ends | None = None


class ClaimRecorded(Event):
    """A headline figure as an imported source states it. It moves none of our figures."""

    TYPE = "claim.recorded"
    metric: Name
    statistic: Name = Field(description="Such as mean, accuracy, pass@2 or pass^4.")
    value: Score | None = Field(None, description="Absent where the source gives no number.")
    n: int | None = Field(None, description="The episodes that the source says it covers.")
    percent: bool | None = Field(None, description="Set where it is known to be a percentage.")
    decimals: int | None = Field(None, ge=0, le=20, description="The places it was rounded to.")


class Address(Fact):
    """Which of its addresses in a run a model is reached at."""

    name: Name
    number: int = Field(ge=1, description="From 1, which is the plan's. Equal addresses share one.")
    changed: tuple[AddressPart, ...] | None = Field(None, description="Since the model's last.")


class AddressesRecorded(Event):
    """Where the run's calls go from here on, as on a resume. Content: `endpoints` (shared)."""

    TYPE = "addresses.recorded"
    SINCE = 2
    models: tuple[Address, ...]


class RunStopped(Event):
    """The run ended early, and can be resumed. Content: `message` (shared)."""

    TYPE = "run.stopped"
    cause: Name


class RunFinished(Event):
    """Every planned episode is finished. An import counts from here."""

    TYPE = "run.finished"
