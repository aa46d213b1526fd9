"""What a grader is, and the one loop through which `run`, `judge` and `replay` grade.

A grader is a frozen model. Its fields are its YAML, its schema and its recorded identity:

    class LengthGrader(Grader):
        type: Literal["length"] = "length"
        limit: int

        @property
        def metric_names(self) -> tuple[str, ...]:
            return ("brief",)

        async def grade(self, attempt: Attempt, calls: Calls) -> Scores | None:
            return {"brief": float(len(attempt.talk.responses[-1]) <= self.limit)}

With a line in `registry.py`, a battery can say `graders: [{type: length, limit: 200}]`.
"""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar

from evalledger.ledger.events import CheckScored, Fact
from evalledger.projections.scoring.context import ScoringContext
from evalledger.runners.episode.calls import Calls
from evalledger.runners.episode.conversation import Conversation
from evalledger.runners.graders.panel import PanelSession
from evalledger.runners.items.item import ResolvedItem

Scores = dict[str, float]


@dataclass(frozen=True)
class Attempt:
    """What a subject did with an item, as graders are given it."""

    item: ResolvedItem
    talk: Conversation
    context: ScoringContext
    # For an agent: runs the checks on what it made, for a metric. None if they give no verdict.
    run_checks: Callable[[str], Awaitable[bool | None]] | None = None
    # The judges to ask, if the run has any.
    session: PanelSession | None = None
    # The episode has ended, so its planned checks are on record and are not made again.
    finished: bool = False
    # The edition of the grader that is at work, if that was added to the run.
    added: int | None = None


class Grader(Fact):
    """Gives an attempt its scores on one or more metrics."""

    type: str

    # Scores run from 0 to this. None leaves the scale to the rules.
    highest: ClassVar[int | None] = 1
    # Whether it grades what the subject said, and so not what the rules take for no answer.
    reads_responses: ClassVar[bool] = True

    @property
    @abstractmethod
    def metric_names(self) -> tuple[str, ...]:
        """The metrics that it scores."""

    @property
    def fields_used(self) -> tuple[str, ...] | None:
        """The names in an item's `values` that it reads. None is any of them."""
        return ()

    def check(self, item: ResolvedItem) -> str | None:
        """Says why it cannot grade this item, if it cannot. Called before anything is spent."""
        return None

    @abstractmethod
    async def grade(self, attempt: Attempt, calls: Calls) -> Scores | None:
        """Returns a score for each of its metrics, or None if it has none of its own to give.

        A replay calls this again and compares, so it may reach the outside only through `calls`.
        """


async def grade(graders: Iterable[Grader], attempt: Attempt, calls: Calls) -> None:
    """Has each grader grade the attempt in turn, and records the scores."""
    for grader in graders:
        if scores := await grader.grade(attempt, calls):
            scored = CheckScored(
                attempt=attempt.talk.attempt, check=grader.type, scores=scores, grader=attempt.added
            )
            calls.stream.record_once(scored)
