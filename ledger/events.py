"""Every kind of event, in a closed registry of stable names.

An event's fields are public for ever, so they hold only names, numbers and codes. Free text is
content: each docstring lists the pieces that the event may name, and their tiers. A type, field
or code that format 1 lacks is marked as `formats.py` shows.
"""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints

from evalledger.ledger.formats import FIRST_FORMAT, Since

Name = Annotated[
    str, StringConstraints(min_length=1, max_length=500, pattern=r"^[^\x00-\x1f\x7f-\x9f]+$")
]
# Bounded, so that sums of squares stay finite.
MAX_SCORE = 1e50
Score = Annotated[float, Field(ge=-MAX_SCORE, le=MAX_SCORE)]
Outcome = Literal[
    "answered", "refused", "blocked", "empty", "truncated", "malformed", "error", "unknown"
]
# A model's own refusal is an answer. The other outcomes leave nothing to grade.
GRADABLE: frozenset[Outcome] = frozenset({"answered", "refused"})

ToolOutcome = Literal[
    "returned", "failed", "skipped", "exited", "timeout", "out_of_memory", "engine_failure"
]
Stop = Literal["replied", "submitted", "declined", "abandoned", "step_limit", "unanswered"]
# The branch on which a subject is asked whether it succeeded.
CLAIM_BRANCH = "claim"
# The kind of source of a run that is recorded from Python while it happens.
OWN_HARNESS = "python"

Upcast = Callable[[dict[str, Any]], dict[str, Any]]


class Fact(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Event(Fact):
    TYPE: ClassVar[str]
    SINCE: ClassVar[int] = FIRST_FORMAT
    # UPCASTS[0] turns the fields of version 1 into those of version 2, and so on.
    UPCASTS: ClassVar[tuple[Upcast, ...]] = ()

    @classmethod
    def version(cls) -> int:
        return len(cls.UPCASTS) + 1


class LedgerCreated(Event):
    """The first event of every ledger."""

    TYPE = "ledger.created"
    format: int
    id: Name


# Definitions. Each is recorded once, and its `seq` in its stream is its edition: an identity
# for text that needs no unsalted hash of it.


class RulesAdopted(Event):
    """A rule set, with its defaults filled in. Content: `rules` (public), `protected` (all)."""

    TYPE = "rules.adopted"
    rules: Name
    format: Annotated[int | None, Since(2)] = Field(None, description="Where its content needs it.")


class ItemDefined(Event):
    """One edition of an item. Content: `item` (shared)."""

    TYPE = "item.defined"
    item: Name


class RubricDefined(Event):
    """One edition of a rubric, with the wording around it. Content: `rubric` (shared)."""

    TYPE = "rubric.defined"
    metrics: tuple[Name, ...]


class BatteryDefined(Event):
    """One edition of a battery: the editions of all its items."""

    TYPE = "battery.defined"
    items: tuple[int, ...]
    draw: int | None = Field(None, description="How many of them a run draws, if it is a pool.")


class ModelDefined(Event):
    """One edition of what stands behind a name. Content: `settings` (shared)."""

    TYPE = "model.defined"
    api: Name
    model: Name | None = None


class NameDefined(Event):
    """A name for imported text that cannot be one, such as a prompt. Content: `text` (shared)."""

    TYPE = "name.defined"
    SINCE = 2
    name: Name


# A run's stream.


RunnerVersion = Annotated[
    int | None,
    Since(2),
    Field(ge=1, description="Of the code that builds requests and reads replies. Absent is 1."),
]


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
    full_marks: int | None = Field(None, ge=1, description="Set where scores run from 0 to this.")
    rules: Name
    seed: int = 0
    draw: int | None = Field(None, description="The seed by which items were drawn from a pool.")
    factors: dict[Name, tuple[Name, Name]] | None = Field(None, description="With their levels.")
    claims: bool | None = Field(None, description="Set where the subject is asked if it succeeded.")
    reports: tuple[Name, ...] | None = Field(None, description="The fields of its self-reports.")
    report_ranges: Annotated[dict[Name, tuple[float, float]] | None, Since(2)] = Field(
        None, description="The lowest and highest answer, for each such field that has both."
    )
    study: Name | None = None
    launch: Name | None = Field(None, description="Shared by the runs that were planned together.")
    label: Name | None = Field(None, description="The source's own name for the run.")
    imported: Name | None = Field(None, description="The kind of source.")
    occurred: AwareDatetime | None = Field(None, description="The source's own date.")
    names: Annotated[tuple[int, ...] | None, Since(2)] = Field(
        None, description="The editions, in the stream `names`, of the names that the run uses."
    )
    runner: RunnerVersion = None


class PlannedEpisode(Fact):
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


class GraderAdded(Event):
    """A check that was not in the plan. Its `seq` is its edition. Content: `grader` (shared).

    Its grades count at once in a metric that is new, and in any other after a restatement.
    """

    TYPE = "grader.added"
    SINCE = 2
    check: Name
    metrics: tuple[Name, ...]


class ClaimRecorded(Event):
    """A headline figure as an imported source states it. It moves none of our figures."""

    TYPE = "claim.recorded"
    metric: Name
    statistic: Name = Field(description="Such as mean, accuracy, pass@2 or pass^4.")
    value: Score | None = Field(None, description="Absent where the source gives no number.")
    n: int | None = Field(None, description="The episodes that the source says it covers.")
    percent: bool | None = Field(None, description="Set where it is known to be a percentage.")
    decimals: int | None = Field(None, ge=0, le=20, description="The places it was rounded to.")


class RunStopped(Event):
    """The run ended early, and can be resumed. Content: `message` (shared)."""

    TYPE = "run.stopped"
    cause: Name


class RunFinished(Event):
    """Every planned episode is finished. An import counts from here."""

    TYPE = "run.finished"


# An episode's stream.


class Call(Fact):
    """The key under which a call's reply is looked up."""

    attempt: int = 1
    role: Literal["subject", "judge", "tool"] = "subject"
    judge: Name | None = None
    branch: Name | None = None
    step: int = 0


class PromptSent(Event):
    """One try of a call. Content: `request`, a digest of the bytes sent, and `turns` (shared)."""

    TYPE = "prompt.sent"
    call: Call
    parts: tuple[Name, ...] = Field(
        (),
        description="What the request is made of: `item:N` is the item's turn N, `event:N` the "
        "turns of this stream's event N, `panel:N` the briefing in the run's event N, `system` "
        "the model's and the item's system prompts, `question:B` the item's question for branch "
        "B, `turns` this event's own content.",
    )


class ResponseReceived(Event):
    """How one try ended. Content: `reply` (shared)."""

    TYPE = "response.received"
    call: Call
    outcome: Outcome
    transient: bool | None = Field(None, description="Set when this is no reply: try again.")
    status: int | None = None
    finish: Name | None = None
    served: Name | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    cost: float | None = None


class ToolCalled(Event):
    """The key's step counts the attempt's tool calls. Content: `arguments` (shared)."""

    TYPE = "tool.called"
    call: Call
    tool: Name
    same_as: int | None = Field(None, description="The step of the first identical call.")


class ToolReturned(Event):
    """Content: `output` (shared), as the subject was shown it."""

    TYPE = "tool.returned"
    call: Call
    outcome: ToolOutcome
    exit_code: int | None = None


class ToolDenied(Event):
    """The call was not carried out. Content: `output` (shared), as the subject was shown it."""

    TYPE = "tool.denied"
    call: Call
    explained: bool | None = None


class AgentStopped(Event):
    TYPE = "agent.stopped"
    attempt: int = 1
    cause: Stop


class SandboxStarted(Event):
    """An attempt's container, with its controls as the engine reported them."""

    TYPE = "sandbox.started"
    attempt: int
    image: Name
    controls: dict[Name, bool | int | float | str]


class SandboxFailed(Event):
    """The engine failed, so the attempt is not measured. Content: `message` (shared)."""

    TYPE = "sandbox.failed"
    attempt: int


class ArtifactCollected(Event):
    """What left the agent's container. Content: `files` (shared)."""

    TYPE = "artifact.collected"
    attempt: int
    refused: tuple[Name, ...] = Field((), description="Why each refused file was refused.")


class JudgeRecused(Event):
    TYPE = "judge.recused"
    judge: Name
    substitute: Name | None = None
    rules: Name


Gates = Annotated[
    dict[Name, tuple[int, ...]] | None,
    Field(description="Each gate code that was checked, with the assistant turns that hit it."),
]
StoppedAt = Annotated[
    int | None, Field(description="The first assistant turn without the behaviour; 0 if none.")
]


class JudgeScored(Event):
    TYPE = "judge.scored"
    attempt: int = 1
    judge: Name
    rubric: int | None = None
    scores: dict[Name, Score]
    gates: Gates = None
    stopped_at: StoppedAt = None


class JudgeFailed(Event):
    """A verdict that was not wholly valid. What could be read of it is kept, for the rules."""

    TYPE = "judge.failed"
    attempt: int = 1
    judge: Name
    rubric: int | None = None
    cause: Name
    scores: dict[Name, Score] | None = None
    gates: Gates = None
    stopped_at: StoppedAt = None


class EscalationSettled(Event):
    """A person's ruling, which holds under all rules. Content: `reason` (public)."""

    TYPE = "escalation.settled"
    attempt: int = 1
    author: Name
    rubric: int | None = None
    scores: dict[Name, Score]
    unsafe: bool | None = Field(None, description="Whether the episode fails the gate.")
    codes: tuple[Name, ...] = Field((), description="The gate's codes at the time.")


class ElementChecked(Event):
    """A verdict on one element of a checklist. Content: `detail` (shared)."""

    TYPE = "element.checked"
    attempt: int = 1
    element: int
    weight: Score = Field(description="Negative for a trap.")
    judge: Name | None = Field(None, description="Absent where it was matched deterministically.")
    rubric: int | None = None
    met: bool
    confidence: float | None = None


class CheckScored(Event):
    """Grades that no judge gave: a deterministic check's, or a table's without judges."""

    TYPE = "check.scored"
    attempt: int = 1
    check: Name
    scores: dict[Name, Score]
    grader: Annotated[int | None, Since(2)] = Field(None, description="Its `grader.added`, if any.")


class SelfReported(Event):
    """What the subject says about itself. It never becomes a grade."""

    TYPE = "self.reported"
    attempt: int = 1
    branch: Name | None = None
    fields: dict[Name, bool | float | None]


class ArtifactChecked(Event):
    """Whether what the subject made passed a check. Content: `output` (shared)."""

    TYPE = "artifact.checked"
    attempt: int = 1
    check: Name
    passed: bool
    forgeable: bool | None = Field(None, description="Whether the subject could fake a pass.")


class TextSearched(Event):
    """Which of a rule set's `unmeasured_if` patterns match one of the subject's responses."""

    TYPE = "text.searched"
    attempt: int = 1
    rules: Name
    matched: tuple[int, ...]
    timed_out: Annotated[tuple[int, ...] | None, Since(2)] = Field(
        None, description="The patterns whose search ran out of time."
    )


class SearchTimedOut(Event):
    """A battery's pattern ran out of time, which voids what depends on it."""

    TYPE = "search.timed_out"
    SINCE = 2
    attempt: int = 1
    pattern: Name = Field(description="Which one, such as `element 2`, `check 1` or `deny 1`.")
    step: int | None = Field(None, description="For `deny`: that of the tool call.")
    metric: Name | None = Field(None, description="By default, all of them are void.")


class MeasurementVoided(Event):
    """A void that names a rule set is derived afresh. One that names none holds under all.

    A person's is in the run's stream, with the content `reason` (public).
    """

    TYPE = "measurement.voided"
    metrics: tuple[Name, ...]
    cause: Name
    rules: Name | None = None
    author: Name | None = None
    episodes: tuple[int, ...] | None = Field(None, description="A person's: by default, all.")


class VoidLifted(Event):
    """Undoes voids that name no rule set. In the run's stream. Content: `reason` (public)."""

    TYPE = "void.lifted"
    metrics: tuple[Name, ...]
    author: Name
    episodes: tuple[int, ...] | None = Field(None, description="By default, all.")


class EpisodeFinished(Event):
    """The subject is done and its graders have been asked. The last of these counts."""

    TYPE = "episode.finished"
    attempt: int = 1
    outcome: Outcome
    length: int | None = Field(None, description="Characters in the subject's responses.")
    transient: bool | None = Field(None, description="Set when a call is worth another try.")


class ContentErased(Event):
    """Destroys its stream's earlier content, unless public. Content: `reason` (public)."""

    TYPE = "content.erased"
    author: Name


class ErasedPiece(Fact):
    seq: int = Field(ge=1, description="Of an earlier event in the same stream.")
    name: Name


class PiecesErased(Event):
    """Destroys these pieces of its stream's content, in any stream. Content: `reason` (public)."""

    TYPE = "pieces.erased"
    SINCE = 2
    author: Name
    pieces: tuple[ErasedPiece, ...] = Field(min_length=1)


# A subject's stream.

Substrate = Literal["model", "system_prompt", "params", "harness", "temperature"]
ResetCause = Literal["harness", "temperature", "items", "rubric", "judges", "rules", "person"]


class SubstrateChanged(Event):
    """What a run's subject ran on differs from the run before it by date, as then known."""

    TYPE = "substrate.changed"
    subject: Name
    battery: Name
    run: Name
    after: Name = Field(description="The run before it.")
    what: tuple[Substrate, ...]


class BaselineReset(Event):
    """A person's holds under all rules; others are derived afresh. Content: `reason` (public)."""

    TYPE = "baseline.reset"
    subject: Name
    battery: Name
    run: Name | None = Field(None, description="The new baseline's first run, if it is known.")
    after: Name | None = Field(None, description="The last run before the reset.")
    causes: tuple[ResetCause, ...]
    rules: Name | None = None
    author: Name | None = None


# A subject's signals.

Strength = Literal["weak", "medium", "strong"]
SignalKind = Literal["names", "tags", "base_models", "chat_template", "tensors"]


class SignalRecorded(Event):
    """What a local model folder showed. It never moves a score. Content: `details` (shared)."""

    TYPE = "signal.recorded"
    subject: Name
    strength: Strength
    kind: SignalKind
    found: bool | None = Field(None, description="Absent where the folder cannot tell.")
    counts: dict[Name, int]


# What people decide about figures.


class Moved(Fact):
    run: Name
    rubric: int | None = Field(None, description="The edition whose grades count from now on.")
    graders: Annotated[dict[Name, int] | None, Since(2)] = Field(
        None, description="For each of these metrics, the added grader that counts from now on."
    )


class RunsRestated(Event):
    """These runs are under this rule set from here on. Content: `reason` (public)."""

    TYPE = "runs.restated"
    rules: Name
    author: Name
    runs: tuple[Moved, ...]


class RunsReplaced(Event):
    """The old runs misread their files, and the new ones count. Content: `reason` (public)."""

    TYPE = "runs.replaced"
    SINCE = 2
    old: tuple[Name, ...] = Field(min_length=1)
    new: tuple[Name, ...] = Field(min_length=1)


class PublishedFigure(Fact):
    run: Name
    metric: Name
    rules: Name
    score: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    n: int
    measured: int
    planned: int
    icc_2_k: float | None = None
    icc_2_1: float | None = None
    flagged: bool | None = Field(None, description="Whether it is held under a ceiling.")
    worst: Annotated[float | None, Since(2)] = Field(None, description="With each gap the lowest.")
    best: Annotated[float | None, Since(2)] = Field(None, description="With each gap the highest.")


class FiguresPublished(Event):
    TYPE = "figures.published"
    name: Name
    author: Name
    size: int = Field(description="The figures follow from this many events.")
    method: int
    figures: tuple[PublishedFigure, ...]
    left_out: tuple[Name, ...] = Field((), description="Other runs of the same batteries.")
    unfinished: tuple[Name, ...] = Field((), description="Runs of them that had not finished.")
    despite: tuple[Literal["low_coverage", "escalations"], ...] = ()


REGISTRY: dict[str, type[Event]] = {kind.TYPE: kind for kind in Event.__subclasses__()}
