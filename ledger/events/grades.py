"""What was found about an episode: grades, checks, self-reports and searches."""

from typing import Annotated, Literal

from pydantic import Field

from evalledger.ledger.events.base import Event, Name, Score
from evalledger.ledger.events.since import Since


class JudgeRecused(Event):
    """A judge's grades do not count for this subject under these rules."""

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
Stops = Annotated[
    dict[Name, int] | None,
    Field(description="The same for each named behaviour whose answer could be read."),
    Since(2),
]
Response = Annotated[
    int | None, Field(description="The one assistant turn that it is about, from 1."), Since(2)
]
Responses = Annotated[
    int | None, Field(description="With `response`: how many the attempt has."), Since(2)
]


class JudgeScored(Event):
    """A judge's valid verdict on an episode."""

    TYPE = "judge.scored"
    attempt: int = 1
    judge: Name
    rubric: int | None = None
    scores: dict[Name, Score]
    gates: Gates = None
    stopped_at: StoppedAt = None
    stops: Stops = None
    response: Response = None
    responses: Responses = None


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
    stops: Stops = None
    response: Response = None
    responses: Responses = None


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
    """Grades that no judge gave: a check's or a scorer's, or a table's without judges.

    A scorer's has the content `answer` (shared): what it read in the reply.
    """

    TYPE = "check.scored"
    attempt: int = 1
    check: Name
    scores: dict[Name, Score]
    grader: Annotated[int | None, Since(2)] = Field(None, description="Its `grader.added`, if any.")
    no_answer: Annotated[bool | None, Since(2)] = Field(
        None, description="For a scorer that reads answers: whether the reply gave no single one."
    )


class ScorerFailed(Event):
    """A scorer gave no grade. Content, for an exception: `message` (shared)."""

    TYPE = "scorer.failed"
    SINCE = 2
    attempt: int = 1
    check: Name
    metric: Name
    grader: int | None = Field(None, description="Its `grader.added`, if any.")
    cause: Literal["exception", "slow_pattern", "no_grade"]


class GradeExplained(Event):
    """Why a source's grader gave its grade, in its own words.

    Content (shared): its `explanation`, the `answer` that it read in the reply, or both.
    """

    TYPE = "grade.explained"
    SINCE = 2
    attempt: int = 1
    grader: Name = Field(description="The judge or the check.")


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
