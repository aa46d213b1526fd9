"""What all events share: their base class, and the names, scores and codes in their fields."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from evalledger.ledger.events.since import FIRST_FORMAT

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
    """Frozen, validated data with no unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Event(Fact):
    """Something that happened, stored under the stable name `TYPE`."""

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
